#include "transport/messenger/channel.h"

#include <stdlib.h>

#include "common/text.h"
#include "transport/messenger/connection.h"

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

void channel_commit(struct channel *channel, struct wire_writer *frame, unsigned int flags,
		    unsigned int checks)
{
	struct rmsg_link *link = &channel->link;
	size_t len = wire_end(frame, flags, checks);

	if (injects_failure(link))
		return;
	count_up(&link->loop->counters, frames_sent, 1);
	count_up(&link->loop->counters, bytes_sent, len);
	link->ops->commit(link, len);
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
				0);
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

static bool make_greeting(struct channel *channel, enum wire_kind kind)
{
	channel->greeting_kind = kind;
	channel->greeting = malloc(WIRE_GREETING_MAX);
	if (!channel->greeting)
		link_fail_errno(&channel->link, RMSG_CAUSE_NO_RESOURCES, "greeting", -ENOMEM);
	return channel->greeting;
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
		.features = channel->link.can_read ? WIRE_FEATURE_OFFERS : 0,
		.nonce = messenger->nonce,
	};
	text_copy(hello->name, sizeof(hello->name), messenger->name);
	text_copy(hello->addresses, sizeof(hello->addresses), messenger->addresses);
}

void channel_send_hello(struct channel *channel, enum wire_kind kind,
			const struct wire_hello *hello)
{
	if (make_greeting(channel, kind))
		channel->greeting_len = wire_hello_write(channel->greeting, hello);
	channel_flush_greeting(channel);
}

void channel_send_reject(struct channel *channel, const struct wire_reject *reject)
{
	channel->state = CHANNEL_REJECTED;
	if (make_greeting(channel, WIRE_REJECT))
		channel->greeting_len = wire_reject_write(channel->greeting, reject);
	channel_flush_greeting(channel);
}

static void take_greeting(struct channel *channel, struct wire_reader *frame)
{
	enum wire_kind expected = channel->dialled ? WIRE_WELCOME : WIRE_HELLO;
	struct wire_record record;
	struct wire_record extra;
	struct wire_reject reject;
	struct wire_hello hello;
	bool alone = wire_next(frame, &record) > 0 && !wire_next(frame, &extra) &&
		     channel->state == CHANNEL_GREETING && !channel->greeting;

	if (alone && record.kind == expected &&
	    !wire_hello_read(&hello, record.payload, record.arg))
		(channel->dialled ? greet_welcomed : accept_hello)(channel, &hello);
	else if (alone && record.kind == WIRE_REJECT && channel->dialled &&
		 !wire_reject_read(&reject, record.payload, record.arg))
		greet_rejected(channel, &reject);
	else
		link_fail(&channel->link, RMSG_CAUSE_PROTOCOL, "the peer's handshake is malformed");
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
		take_greeting(channel, &frame);
	}
}

static void on_up(struct rmsg_link *link)
{
	struct channel *channel = channel_of(link);

	channel->state = CHANNEL_GREETING;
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
		dial_reconsider(channel->connection);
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
	free(channel_of(link)->greeting);
	free(channel_of(link));
}

static void on_deadline(struct timer *timer)
{
	struct rmsg_link *link = &container_of(timer, struct channel, deadline)->link;

	link_fail(link, link->cause, "%s (ms_connection_ready_timeout is %g s)", link->detail,
		  in_seconds(link->loop->runtime->settings.ready_timeout));
}

struct channel *channel_create(struct rmsg_messenger *messenger, const struct link_ops *ops,
			       struct loop *loop)
{
	static const struct link_events events = {
		.up = on_up,
		.received = on_received,
		.writable = on_writable,
		.reconsider = on_reconsider,
		.failed = on_failed,
		.free = on_free,
	};
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	link_init(&channel->link, ops, &events, &messenger->site, loop);
	channel->messenger = messenger;
	channel->checks = WIRE_CHECK_ALL;
	channel->deadline.fire = on_deadline;
	return channel;
}

void channel_start(struct channel *channel)
{
	struct loop *loop = channel->link.loop;

	loop_timer_after(loop, &channel->deadline, loop->runtime->settings.ready_timeout);
}

static void end_handshake(struct channel *channel)
{
	loop_timer_cancel(channel->link.loop, &channel->deadline);
	if (!channel->stranger)
		return;
	channel->stranger = false;
	cds_list_del(&channel->entry);
	site_end_handshake(channel->link.site);
}

void channel_open(struct channel *channel, uint8_t checks)
{
	end_handshake(channel);
	channel->state = CHANNEL_OPEN;
	channel->checks = checks;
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
