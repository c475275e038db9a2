/* Messages: every one that is sent is recorded, and each delivery and completion is judged. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/run/run.h"

#define PIECES_MAX 5
/* The bytes of message N start N strides into one fixed random text. */
#define STRIDE 13

static size_t tid_of(const struct record *record)
{
	return (size_t)(record - run.records);
}

static uint8_t text[MESSAGE_MAX + RECORDS_MAX * STRIDE];

static const uint8_t *content(const struct record *record)
{
	static uint32_t state;

	for (size_t i = state ? sizeof(text) : 0; i < sizeof(text); i++) {
		state = state * 1664525 + 1013904223;
		text[i] = (uint8_t)(state >> 24);
	}
	return text + tid_of(record) * STRIDE;
}

static const uint8_t *data_in_text(const struct record *record)
{
	return content(record) + record->lens[0] + record->lens[1];
}

static uint32_t total_of(const struct record *record)
{
	return record->lens[0] + record->lens[1] + record->lens[2];
}

uint32_t ledger_random_size(void)
{
	uint64_t kind = sim_between(0, 19);
	uint64_t size = sim_between(0, 200);

	if (kind == 0)
		size = 0;
	else if (kind == 1)
		size = sim_between(0, run.largest);
	else if (kind < 5)
		/* Just under a power of two lie the edges of inline sends, packets and frames. */
		size = (UINT64_C(256) << sim_between(0, 8)) - size;
	else if (kind < 8)
		size = sim_between(0, 20000);
	return (uint32_t)MIN(size, run.largest);
}

/* The loan is over, so whatever still reads these bytes delivers rubbish. */
static void take_back(struct record *record)
{
	if (!record->bytes)
		return;
	explicit_bzero(record->bytes, total_of(record));
	explicit_bzero(record->pieces, PIECES_MAX * sizeof(struct iovec));
	free(record->bytes);
	free(record->pieces);
	record->bytes = NULL;
}

/* Messages overlap in the text, so a window may be another's over the very same bytes. */
static bool has_twin_in_flight(const struct record *record)
{
	for (const struct record *other = run.records; other < run.records + run.record_count;
	     other++)
		if (other != record && !other->completed && other->lens[2] == record->lens[2] &&
		    data_in_text(other) == data_in_text(record))
			return true;
	return false;
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct record *record = arg;
	struct handle *handle = record->from;

	sim_trace("c%u completes m%zu: outcome %d, %s", handle->id, tid_of(record), outcome,
		  rmsg_cause_name(cause));
	require(!record->completed, "m%zu completed twice", tid_of(record));
	handle_check_callback(handle, "sent");
	if (outcome == RMSG_ACKNOWLEDGED)
		require(record->to && cause == RMSG_CAUSE_NONE,
			"m%zu was acknowledged, but not delivered", tid_of(record));
	else if (cause == RMSG_CAUSE_TOO_LARGE)
		require(total_of(record) > SMALL_MESSAGE_LIMIT, "m%zu is not too large",
			tid_of(record));
	else
		handle_check_end(handle, cause);
	require(outcome != RMSG_NEVER_SENT || !record->to, "m%zu was delivered, yet never sent",
		tid_of(record));
	require(!sim_is_exposed(data_in_text(record), record->lens[2]) ||
			has_twin_in_flight(record),
		"m%zu completed, and the peer can still read it", tid_of(record));
	record->completed = true;
	record->outcome = outcome;
	record->cause = cause;
	record->completed_in_step = sim_stats()->steps;
	take_back(record);
	handle->open_sends--;
	run.open_sends--;
	totals->acknowledged += outcome == RMSG_ACKNOWLEDGED;
	totals->failed += outcome != RMSG_ACKNOWLEDGED;
	handle_indulge(handle);
}

static bool has_region(struct handle *handle)
{
	if (!handle->region && !handle->closed && !handle->daemon->stopping)
		rmsg_region_register(handle->daemon->context, text, sizeof(text), NULL, NULL,
				     &handle->region);
	return handle->region;
}

static void split_data(struct record *record, struct rmsg_outgoing *message)
{
	uint8_t *at = record->bytes + record->lens[0] + record->lens[1];
	size_t left = record->lens[2];

	if (run.registers && !sim_one_in(4) && has_region(record->from)) {
		message->data = data_in_text(record);
		message->data_len = left;
		message->region = record->from->region;
		return;
	}
	if (sim_one_in(2)) {
		message->data = at;
		message->data_len = left;
		return;
	}
	message->data_iov = record->pieces;
	message->data_iovcnt = sim_between(1, PIECES_MAX);
	for (size_t i = 0; i < message->data_iovcnt; i++) {
		size_t len = i + 1 == message->data_iovcnt ? left :
			     sim_one_in(4)		   ? 0 :
							     sim_between(0, left);

		record->pieces[i] = (struct iovec){ at, len };
		at += len;
		left -= len;
	}
}

static struct rmsg_outgoing compose(struct record *record, uint32_t size)
{
	uint32_t head = run.registers ? MIN(size / 2, 4000) : size;
	uint32_t front = sim_one_in(3) ? 0 : (uint32_t)sim_between(0, head);
	uint32_t middle = sim_one_in(3) ? (uint32_t)sim_between(0, head - front) : 0;
	uint8_t *bytes = memcpy(sim_alloc(size), content(record), size);
	struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = (uint16_t)~tid_of(record),
		.flags = sim_one_in(4) ? RMSG_SEND_COPY : 0,
		.priority = (int)record->lane + RMSG_PRIORITY_LOW,
		.tid = tid_of(record),
		.front = bytes,
		.front_len = front,
		.middle = bytes + front,
		.middle_len = middle,
		.sent = on_sent,
		.sent_arg = record,
	};

	record->lens[0] = front;
	record->lens[1] = middle;
	record->lens[2] = size - front - middle;
	record->bytes = bytes;
	record->pieces = sim_alloc(PIECES_MAX * sizeof(struct iovec));
	split_data(record, &message);
	return message;
}

static void check_refusal(struct handle *handle, int code, unsigned int lane, uint32_t size)
{
	sim_trace("c%u refuses a send: %d", handle->id, code);
	require(code == -ENOTCONN || (code == -EAGAIN && handle->open_sends) ||
			(code == -ENOMEM && run.disturbed) ||
			(code == -EMSGSIZE && size > SMALL_MESSAGE_LIMIT),
		"rmsg_send on c%u gave %d", handle->id, code);
	handle->awaits_writable |= (unsigned int)(code == -EAGAIN) << lane;
	handle->refuses |= code == -ENOTCONN;
}

struct record *ledger_send(struct handle *handle, unsigned int lane, uint32_t size)
{
	struct record *record = &run.records[run.record_count];
	struct rmsg_outgoing message;
	int code;

	require(run.record_count < RECORDS_MAX, "the run sends too many messages");
	*record = (struct record){ .from = handle,
				   .previous = handle->last_sent[lane],
				   .lane = lane };
	message = compose(record, size);
	if (!handle->peer->is_osd && run.record_count % 2)
		message.flags |= RMSG_SEND_PUSH_BACK;
	run.calling = true;
	code = rmsg_send(handle->connection, &message);
	run.calling = false;
	if (code || message.flags & RMSG_SEND_COPY)
		take_back(record);
	if (code) {
		check_refusal(handle, code, record->lane, size);
		return NULL;
	}
	sim_trace("c%u sends m%zu: lane %u, %u bytes", handle->id, tid_of(record), lane, size);
	require(!handle->closed && !handle->marked_down && !handle->closing,
		"c%u took a send after its end", handle->id);
	handle->last_sent[lane] = record;
	handle->open_sends++;
	run.open_sends++;
	run.record_count++;
	return record;
}

static struct record *check_intact(const struct rmsg_message *message)
{
	static const void *(*const segments[])(const struct rmsg_message *, size_t *) = {
		rmsg_message_front, rmsg_message_middle, rmsg_message_data
	};
	size_t tid = rmsg_message_tid(message);
	struct record *record;
	const uint8_t *expected;

	require(tid < run.record_count, "m%zu arrived, but nobody sent it", tid);
	record = &run.records[tid];
	expected = content(record);
	require(rmsg_message_type(message) == (uint16_t)~tid &&
			rmsg_message_priority(message) == (int)record->lane + RMSG_PRIORITY_LOW,
		"m%zu has the wrong type or priority", tid);
	for (size_t i = 0; i < ARRAY_SIZE(segments); expected += record->lens[i++]) {
		size_t len;
		const void *bytes = segments[i](message, &len);

		require(bytes && len == record->lens[i] && !memcmp(bytes, expected, len),
			"segment %zu of m%zu is corrupt", i, tid);
	}
	return record;
}

/* A session that ends fails all its sends in one step, before any of the next can leave. */
static void check_no_gap(const struct record *record)
{
	const struct record *before = record->previous;

	while (before && before->cause == RMSG_CAUSE_TOO_LARGE)
		before = before->previous;
	if (!before || before->to)
		return;
	require(before->completed && (!record->completed ||
				      before->completed_in_step != record->completed_in_step),
		"m%zu was delivered, but not m%zu before it in the same session", tid_of(record),
		tid_of(before));
}

void ledger_receive(struct handle *handle, const struct rmsg_message *message)
{
	struct record *record = check_intact(message);
	struct record **last = &record->from->last_delivered[record->lane];
	size_t tid = tid_of(record);

	sim_trace("c%u delivers m%zu", handle->id, tid);
	require(!record->to, "m%zu was delivered twice", tid);
	require(record->from->peer == handle->daemon->node &&
			handle->peer == record->from->daemon->node,
		"m%zu came on the wrong connection, c%u", tid, handle->id);
	require(!record->completed || record->outcome == RMSG_OUTCOME_UNKNOWN,
		"m%zu was never sent, yet is delivered", tid);
	require(!*last || *last < record || (*last)->to != handle, "m%zu was delivered after m%zu",
		tid, tid_of(*last));
	check_no_gap(record);
	record->to = handle;
	*last = record;
}

static void release_region(void *region)
{
	rmsg_region_release(region);
}

/* If `released` does not come exactly once, the region leaks or is freed twice. */
void ledger_place(void *arg, struct rmsg_connection *connection, struct rmsg_placement *placement)
{
	const struct daemon *daemon = arg;
	size_t offset = sim_between(0, 100);

	(void)connection;
	require(placement->tid < run.record_count &&
			placement->data_len == run.records[placement->tid].lens[2],
		"a place is wanted for a message that nobody sent");
	if (!run.registers || !sim_one_in(3) ||
	    rmsg_region_alloc(daemon->context, offset + placement->data_len, &placement->region))
		return;
	placement->data = (uint8_t *)rmsg_region_bytes(placement->region, NULL) + offset;
	placement->released = release_region;
	placement->released_arg = placement->region;
}

void ledger_keep(struct daemon *daemon, const struct rmsg_message *message)
{
	struct rmsg_message *kept;
	int code;

	if (run.kept_count == KEPT_MAX)
		return;
	code = rmsg_message_retain(message, &kept);
	require(!code || (code == -ENOMEM && run.disturbed), "rmsg_message_retain gave %d", code);
	if (code)
		return;
	sim_trace("retains m%zu", (size_t)rmsg_message_tid(kept));
	run.kept[run.kept_count++] = (struct kept){ kept, daemon };
}

void ledger_release_one(void)
{
	size_t index = sim_between(0, run.kept_count - 1);
	struct kept kept = run.kept[index];

	run.kept[index] = run.kept[--run.kept_count];
	enter(kept.daemon);
	sim_trace("releases m%zu", tid_of(check_intact(kept.message)));
	if (sim_one_in(8))
		ledger_keep(kept.daemon, kept.message);
	rmsg_message_release(kept.message);
	sim_leave();
}
