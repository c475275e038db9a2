#include "pingpong/client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "pingpong/protocol.h"

/*
 * A stream reads no clock per message. It learns of progress from the completion of one send in
 * each MARK_BYTES, where every message weighs MARK_OVERHEAD more than its size: so one in 256 at
 * least.
 */
#define MARK_BYTES (1U << 20)
#define MARK_OVERHEAD 4096U

struct counts client_counts(const struct client *client)
{
	const struct counts *remote = &client->phase.remote;
	struct counts counts = client->phase.echoes.counts;

	if (client->plan.stream)
		return *remote;
	counts.duplicated = MAX(counts.duplicated, remote->duplicated);
	counts.reordered = MAX(counts.reordered, remote->reordered);
	counts.corrupt = MAX(counts.corrupt, remote->corrupt);
	return counts;
}

uint64_t client_lost(const struct client *client)
{
	return client->phase.sent - MIN(client_counts(client).received, client->phase.sent);
}

uint64_t client_faults(const struct client *client)
{
	struct counts counts = client_counts(client);

	return client_lost(client) + counts.duplicated + counts.reordered + counts.corrupt;
}

static void finish(struct client *client)
{
	client->state = CLIENT_DONE;
	atomic_store(&client->done, true);
	rmsg_connection_close(client->connection);
	eventfd_write(client->news, 1);
}

static void send_failed(struct client *client, int err)
{
	/* `writable` or `closed` follows. */
	if (err == -EAGAIN || err == -ENOTCONN)
		return;
	snprintf(client->error, sizeof(client->error), "cannot send: %s", strerror(-err));
	finish(client);
}

static inline void note_progress(struct client *client, uint64_t now)
{
	uint64_t pause = now - atomic_load_explicit(&client->progress, memory_order_relaxed);

	if (pause > client->phase.max_pause)
		client->phase.max_pause = pause;
	atomic_store_explicit(&client->progress, now, memory_order_relaxed);
}

static void start_session(struct client *client)
{
	const struct plan *plan = &client->plan;
	const uint64_t words[START_WORDS] = {
		[START_RUN] = client->phase.id,	    [START_FIRST] = client->phase.sent,
		[START_MIN_SIZE] = plan->sizes.min, [START_MAX_SIZE] = plan->sizes.max,
		[START_STREAM] = plan->stream,	    [START_VERIFY] = plan->verify,
	};
	int err =
		words_send(client->connection, PP_START, ++client->generation, words, START_WORDS);

	client->state = CLIENT_STARTING;
	if (err)
		send_failed(client, err);
}

static void ask_for_report(struct client *client)
{
	int err = words_send(client->connection, PP_FINISH, client->generation, NULL, 0);

	if (err)
		send_failed(client, err);
	else
		client->state = CLIENT_FINISHING;
}

static inline bool send_next(struct client *client)
{
	struct rmsg_outgoing *message = &client->message;
	uint64_t seq = client->phase.sent;
	int err;

	message->tid = seq;
	message->data_len = size_of_message(&client->plan.sizes, seq);
	if (client->plan.verify)
		message->data = client->pattern + pattern_offset(seq);
	err = rmsg_send(client->connection, message);
	if (err) {
		send_failed(client, err);
		return false;
	}
	client->phase.sent++;
	return true;
}

static inline void pump_echoes(struct client *client, uint64_t now)
{
	struct phase *phase = &client->phase;

	while (phase->sent < phase->limit && phase->sent - phase->settled < client->plan.depth) {
		client->stamps[phase->sent & client->stamp_mask] = now;
		if (!send_next(client))
			return;
	}
	if (phase->settled >= phase->limit)
		ask_for_report(client);
}

static void on_mark(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct client *client = arg;

	(void)cause;
	if (outcome == RMSG_ACKNOWLEDGED && client->state != CLIENT_DONE)
		note_progress(client, monotonic_ns());
}

static void pump_stream(struct client *client)
{
	while (client->phase.sent < client->phase.limit) {
		bool mark = client->unmarked >= MARK_BYTES;

		client->message.sent = mark ? on_mark : NULL;
		if (!send_next(client))
			return;
		client->unmarked =
			(mark ? 0 : client->unmarked) + client->message.data_len + MARK_OVERHEAD;
	}
	ask_for_report(client);
}

static void pump(struct client *client)
{
	if (client->state != CLIENT_SENDING)
		return;
	if (client->plan.stream)
		pump_stream(client);
	else
		pump_echoes(client, monotonic_ns());
}

static void begin_phase(struct client *client, bool warming)
{
	uint64_t id = client->phase.id + 1;

	memset(&client->phase, 0, sizeof(client->phase));
	client->phase.id = id;
	client->phase.limit = warming ? client->plan.warmup : client->plan.count;
	client->warming = warming;
	start_session(client);
}

void client_begin(void *arg, struct rmsg_connection *connection)
{
	struct client *client = arg;

	client->connection = connection;
	client->message = (struct rmsg_outgoing){ .size = sizeof(client->message),
						  .type = PP_DATA,
						  .data = client->pattern,
						  .region = client->region,
						  .sent_arg = client };
	begin_phase(client, client->plan.warmup > 0);
}

void client_wind_up(void *arg, struct rmsg_connection *connection)
{
	struct client *client = arg;

	(void)connection;
	client->plan.count = 0;
	client->phase.limit = client->phase.sent;
	pump(client);
}

static inline void take_echo(struct client *client, const struct rmsg_message *message)
{
	uint64_t now = monotonic_ns(), seq = rmsg_message_tid(message);
	struct phase *phase = &client->phase;
	size_t len;
	const void *data = rmsg_message_data(message, &len);

	if (seq >= phase->sent) {
		phase->echoes.counts.corrupt++;
		return;
	}
	if (tally_take(&phase->echoes, seq, len) && seq >= phase->settled) {
		histogram_add(&phase->round_trips, now - client->stamps[seq & client->stamp_mask]);
		phase->settled = seq + 1;
	}
	phase->ended = now;
	note_progress(client, now);
	if (client->plan.verify &&
	    !pattern_matches(client->pattern, &client->plan.sizes, seq, data, len))
		phase->echoes.counts.corrupt++;
	if (client->state == CLIENT_SENDING)
		pump_echoes(client, now);
}

static void take_ready(struct client *client, const uint64_t *words)
{
	struct phase *phase = &client->phase;

	if (words[READY_MAX_SIZE] < client->plan.sizes.max) {
		snprintf(client->error, sizeof(client->error),
			 "--size reaches %u, over the server's ms_max_message_size of %llu; lower "
			 "the first or raise the second",
			 client->plan.sizes.max, (unsigned long long)words[READY_MAX_SIZE]);
		finish(client);
		return;
	}
	if (!phase->began) {
		phase->began = monotonic_ns();
		atomic_store(&client->progress, phase->began);
		if (!client->warming) {
			atomic_store(&client->measuring_since, phase->began);
			eventfd_write(client->news, 1);
		}
	}
	client->state = CLIENT_SENDING;
	pump(client);
}

static void take_report(struct client *client, const uint64_t *words)
{
	struct phase *phase = &client->phase;

	phase->remote = (struct counts){ words[REPORT_RECEIVED], words[REPORT_BYTES],
					 words[REPORT_DUPLICATED], words[REPORT_REORDERED],
					 words[REPORT_CORRUPT] };
	phase->reported = true;
	if (client->plan.stream) {
		phase->ended = monotonic_ns();
		note_progress(client, phase->ended);
	}
	if (!client->warming) {
		finish(client);
		return;
	}
	client->warmup_errors = client_faults(client);
	begin_phase(client, false);
}

static void take_answer(struct client *client, const struct rmsg_message *message, uint16_t type)
{
	uint64_t words[REPORT_WORDS];

	if (rmsg_message_tid(message) != client->generation)
		return;
	if (client->state == CLIENT_STARTING && type == PP_READY &&
	    !words_read(message, words, READY_WORDS)) {
		take_ready(client, words);
	} else if (client->state == CLIENT_FINISHING && type == PP_BUSY) {
		client->state = CLIENT_SENDING;
		pump(client);
	} else if (client->state == CLIENT_FINISHING && type == PP_REPORT &&
		   !words_read(message, words, REPORT_WORDS)) {
		take_report(client, words);
	}
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	uint16_t type = rmsg_message_type(message);

	(void)connection;
	if (type == PP_DATA)
		take_echo(arg, message);
	else
		take_answer(arg, message, type);
}

static bool is_running(const struct client *client)
{
	return client->connection && client->state != CLIENT_DONE;
}

/* What was in flight is lost, and the server must be told of the run again. */
static void on_remote_reset(void *arg, struct rmsg_connection *connection)
{
	struct client *client = arg;

	(void)connection;
	if (!is_running(client))
		return;
	client->resets += client->phase.began > 0;
	client->phase.settled = client->phase.sent;
	start_session(client);
}

static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	(void)cause;
	on_remote_reset(arg, connection);
}

/* A lossy START may have expired while it waited for a link. */
static void carry_on(struct client *client)
{
	if (is_running(client) && client->state == CLIENT_STARTING)
		start_session(client);
	else
		pump(client);
}

static void on_connect(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)connection;
	(void)firsts;
	carry_on(arg);
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	(void)connection;
	(void)priority;
	carry_on(arg);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct client *client = arg;

	(void)connection;
	if (client->state != CLIENT_DONE && cause != RMSG_CAUSE_SHUTDOWN)
		snprintf(client->error, sizeof(client->error), "the connection closed: %s",
			 rmsg_cause_name(cause));
	client->state = CLIENT_DONE;
	atomic_store(&client->closed, true);
	eventfd_write(client->news, 1);
}

const struct rmsg_dispatcher client_dispatcher = {
	.size = sizeof(client_dispatcher),
	.message = on_message,
	.connect = on_connect,
	.reset = on_reset,
	.remote_reset = on_remote_reset,
	.writable = on_writable,
	.closed = on_closed,
};
