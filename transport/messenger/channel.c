#include "transport/messenger/channel.h"

#include <stdlib.h>

#include "common/text.h"
#include "transport/messenger/connection.h"
#include "transport/secure/seal.h"

static struct channel *channel_of(struct rmsg_link *link)
{
	return container_of(link, struct channel, link);
}

static bool injects_failure(struct rmsg_link *link)
{
	uint32_t one_in = settings_peek(link->loop->runtime->settings.inject_failures);

	if (likely(!one_in) || loop_random(link->loop) % one_in)
		return false;
	link_fail(link, RMSG_CAUSE_INJECTED, "ms_inject_socket_failures = %u", one_in);
	return true;
}

static inline void commit(struct rmsg_link *link, size_t len)
{
	if (injects_failure(link))
		return;
	count_up(&link->loop->counters, frames_sent, 1);
	count_up(&link->loop->counters, bytes_sent, len);
	link->ops->commit(link, len);
}

/* Out of line, or every frame would pay for the registers that this needs. */
__attribute__((noinline)) static void commit_sealed(struct channel *channel,
						    struct wire_writer *frame, unsigned int flags)
{
	size_t len = wire_end(frame, flags, 0);

	if (seal_frame(channel->seal, frame->start, len))
		commit(&channel->link, len + SEAL_TAG_SIZE);
	else
		link_fail(&channel->link, RMSG_CAUSE_NO_RESOURCES,
			  "OpenSSL cannot encrypt a frame");
}

void channel_commit(struct channel *channel, struct wire_writer *frame, unsigned int flags,
		    unsigned int checks)
{
	if (unlikely(checks & WIRE_CHECK_SEAL))
		commit_sealed(channel, frame, flags);
	else
		commit(&channel->link, wire_end(frame, flags, checks));
}

/* The two ends have yet to agree on checksums, so a greeting has both. */
bool channel_flush_greeting(struct channel *channel)
{
	struct rmsg_link *link = &channel->link;
	struct wire_writer frame;
	uint8_t *buffer;

	if (!channel->greeting || link->ended)
		return !link->ended;
	buffer = link->ops->lend(link);
	if (buffer) {
		wire_begin(&frame, buffer, link->max_frame);
		wire_put_record(&frame, channel->greeting_kind, 0, (uint32_t)channel->greeting_len,
				channel->greeting_value);
		memcpy(wire_put_payload(&frame, channel->greeting_len), channel->greeting,
		       channel->greeting_len);
		channel_commit(channel, &frame, 0, WIRE_CHECK_ALL);
		free(channel->greeting);
		channel->greeting = NULL;
	}
	link->linger = buffer && channel->state == CHANNEL_REJECTED;
	link->ops->flush(link);
	if (link->linger)
		channel_close(channel);
	return buffer && !link->ended;
}

void channel_send_record(struct channel *channel, enum wire_kind kind, uint64_t value,
			 const uint8_t *payload, size_t len)
{
	channel->greeting_kind = kind;
	channel->greeting_value = value;
	channel->greeting_len = len;
	channel->greeting = malloc(MAX(len, 1));
	if (channel->greeting)
		memcpy(channel->greeting, payload, len);
	else
		link_fail_errno(&channel->link, RMSG_CAUSE_NO_RESOURCES, "greeting", -ENOMEM);
	channel_flush_greeting(channel);
}

/* `greeting` is the kind, and then `len` bytes. */
static void send_greeting(struct channel *channel, const uint8_t *greeting, size_t len)
{
	if (channel->proof)
		prove_send(channel, greeting, 1 + len);
	else
		channel_send_record(channel, greeting[0], 0, greeting + 1, len);
}

/* Data that is read straight from memory would pass the cipher by. */
static uint64_t own_features(const struct channel *channel)
{
	if (channel->seal)
		return WIRE_FEATURE_SECURE;
	return channel->link.can_read ? WIRE_FEATURE_OFFERS : 0;
}

void channel_introduce(const struct channel *channel, struct wire_hello *hello)
{
	const struct rmsg_messenger *messenger = channel->messenger;
	const struct settings *settings = &messenger->site.runtime->settings;

	*hello = (struct wire_hello){
		.version_min = WIRE_VERSION_MIN,
		.version_max = WIRE_VERSION_MAX,
		.checks = (uint8_t)((settings->crc_header ? WIRE_CHECK_HEADER : 0) |
				    (settings->crc_data ? WIRE_CHECK_DATA : 0)),
		.features = own_features(channel),
		.nonce = messenger->nonce,
	};
	text_copy(hello->name, sizeof(hello->name), messenger->name);
	text_copy(hello->addresses, sizeof(hello->addresses), messenger->addresses);
}

void channel_send_hello(struct channel *channel, enum wire_kind kind,
			const struct wire_hello *hello)
{
	uint8_t greeting[1 + WIRE_GREETING_MAX] = { (uint8_t)kind };

	send_greeting(channel, greeting, wire_hello_write(greeting + 1, hello));
}

void channel_send_reject(struct channel *channel, const struct wire_reject *reject)
{
	uint8_t greeting[1 + WIRE_GREETING_MAX] = { WIRE_REJECT };

	channel->state = CHANNEL_REJECTED;
	send_greeting(channel, greeting, wire_reject_write(greeting + 1, reject));
}

static void fail_as_malformed(struct channel *channel)
{
	link_fail(&channel->link, RMSG_CAUSE_PROTOCOL, "the peer's handshake is malformed");
}

void channel_take_greeting(struct channel *channel, enum wire_kind kind, const uint8_t *payload,
			   size_t len)
{
	enum wire_kind expected = channel->dialled ? WIRE_WELCOME : WIRE_HELLO;
	struct wire_reject reject;
	struct wire_hello hello;

	if (kind == expected && !wire_hello_read(&hello, payload, len))
		(channel->dialled ? greet_welcomed : accept_hello)(channel, &hello);
	else if (kind == WIRE_REJECT && channel->dialled &&
		 !wire_reject_read(&reject, payload, len))
		greet_rejected(channel, &reject);
	else
		fail_as_malformed(channel);
}

static void take_handshake(struct channel *channel, struct wire_reader *frame)
{
	bool in_turn = !channel->greeting &&
		       (channel->state == CHANNEL_PROVING || channel->state == CHANNEL_GREETING);
	struct wire_record record;
	struct wire_record extra;

	if (!in_turn || wire_next(frame, &record) <= 0 || wire_next(frame, &extra) ||
	    record.kind < WIRE_HELLO)
		fail_as_malformed(channel);
	else if (channel_security(channel))
		prove_take(channel, &record);
	else if (record.kind == WIRE_PROOF && !channel->dialled)
		accept_refuse(channel, RMSG_CAUSE_AUTH_FAILED,
			      "the dialler requires a key, and the listener has none; give both "
			      "ends the same ms_psk_file");
	else
		channel_take_greeting(channel, record.kind, record.payload, record.arg);
}

static void on_received(struct rmsg_link *link, uint8_t *bytes, size_t len)
{
	struct channel *channel = channel_of(link);
	struct wire_reader frame;

	if (injects_failure(link))
		return;
	count_up(&link->loop->counters, frames_received, 1);
	count_up(&link->loop->counters, bytes_received, len);
	if (unlikely(wire_open(&frame, bytes, len, channel->checks))) {
		count_up(&link->loop->counters, crc_errors, 1);
		link_fail(link, RMSG_CAUSE_CORRUPT,
			  "a frame failed its CRC32C; suspect memory, an adapter or a switch");
	} else if (likely(channel->state == CHANNEL_OPEN)) {
		traffic_receive(channel->connection, &frame);
	} else {
		take_handshake(channel, &frame);
	}
}

/* Decrypts it in place. Nothing has read the frame before, and nothing does if this fails. */
static void on_received_sealed(struct rmsg_link *link, uint8_t *bytes, size_t len)
{
	if (len > SEAL_TAG_SIZE && seal_open(channel_of(link)->seal, bytes, len - SEAL_TAG_SIZE)) {
		count_up(&link->loop->counters, bytes_received, SEAL_TAG_SIZE);
		on_received(link, bytes, len - SEAL_TAG_SIZE);
		return;
	}
	count_up(&link->loop->counters, crc_errors, 1);
	link_fail(link, RMSG_CAUSE_CORRUPT,
		  "a frame failed its AES-GCM check: it was damaged or forged on the way");
}

static void on_up(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	channel->state = channel_security(channel) ? CHANNEL_PROVING : CHANNEL_GREETING;
	link_expect(link, RMSG_CAUSE_UNREACHABLE,
		    "the link came up, but the peer sent no greeting");
	if (channel->dialled)
		greet_link_up(channel);
}

static void on_writable(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	if (channel->state == CHANNEL_OPEN)
		traffic_schedule(channel->connection);
	else
		channel_flush_greeting(channel);
}

static void on_reconsider(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	if (channel->state == CHANNEL_OPEN)
		move_reconsider(channel->connection);
	else if (channel->dialled)
		dial_now(channel->connection);
}

static void on_failed(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	if (channel->state == CHANNEL_OPEN)
		connection_link_failed(channel->connection);
	else if (channel->dialled)
		dial_attempt_failed(channel->connection);
	else
		accept_failed(channel);
}

static void on_free(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	prove_forget(channel);
	seal_destroy(channel->seal);
	free(channel->greeting);
	free(channel);
}

static void on_deadline(struct timer *timer)
{
	struct rmsg_link *link = &container_of(timer, struct channel, deadline)->link;

	link_fail(link, link->cause, "%s (ms_connection_ready_timeout is %g s)", link->detail,
		  in_seconds(link->loop->runtime->settings.ready_timeout));
}

#define EVENTS(on_frame)                                                          \
	{                                                                         \
		.up = on_up, .received = (on_frame), .writable = on_writable,     \
		.reconsider = on_reconsider, .failed = on_failed, .free = on_free \
	}

static const struct link_events plain_events = EVENTS(on_received);
static const struct link_events sealed_events = EVENTS(on_received_sealed);

struct channel *channel_create(struct rmsg_messenger *messenger, const struct link_ops *ops,
			       struct loop *loop)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	link_init(&channel->link, ops, &plain_events, &messenger->site, loop);
	channel->messenger = messenger;
	channel->checks = WIRE_CHECK_ALL;
	channel->deadline.fire = on_deadline;
	return channel;
}

void channel_start(struct channel *channel)
{
	struct loop *loop = channel->link.loop;

	loop_timer_after(loop, &channel->deadline, loop->runtime->settings.ready_timeout);
	if (channel->stranger)
		link_be_patient(&channel->link);
}

static void end_handshake(struct channel *channel)
{
	loop_timer_cancel(channel->link.loop, &channel->deadline);
	if (!channel->stranger)
		return;
	channel->stranger = false;
	patience_stop(&channel->link.patience);
	cds_list_del(&channel->entry);
	site_end_handshake(channel->link.site);
}

void channel_open(struct channel *channel, uint8_t checks)
{
	end_handshake(channel);
	channel->state = CHANNEL_OPEN;
	channel->checks = checks;
	channel->capacity = channel->link.max_frame;
	if (channel->seal) {
		channel->checks = WIRE_CHECK_SEAL;
		channel->capacity -= SEAL_TAG_SIZE;
		channel->link.events = &sealed_events;
	}
	/* The listener has its welcome still to send. */
	if (channel->dialled)
		prove_forget(channel);
	if (channel->link.ops->opened && !channel->link.ended)
		channel->link.ops->opened(&channel->link);
}

void channel_close(struct channel *channel)
{
	if (!channel)
		return;
	end_handshake(channel);
	channel->connection = NULL;
	link_close(&channel->link);
}
