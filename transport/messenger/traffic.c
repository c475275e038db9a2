/* Frames between the session and the open link, and that link's timers. */
#include "transport/messenger/connection.h"

/* So that one busy connection leaves the worker to the others. */
#define FRAMES_PER_FLUSH 64
/* How long an acknowledgement waits for a frame to ride on. */
#define ACK_DELAY MILLISECONDS
/* In one ms_keepalive_interval. */
#define TICK_STEPS 16

static void note_messages(struct rmsg_connection *connection, uint64_t now)
{
	connection->last_message = now;
	loop_note_traffic(connection->loop);
}

void traffic_receive(struct rmsg_connection *connection, struct wire_reader *frame)
{
	struct session *session = &connection->session;
	uint64_t now = loop_now(connection->loop);
	struct session_news news = { 0 };

	liveness_heard(&connection->liveness, now);
	session_receive(session, frame, &news);
	if (unlikely(news.violation)) {
		link_fail(&connection->active->link, RMSG_CAUSE_PROTOCOL,
			  "the peer broke the protocol: %s", news.violation);
		return;
	}
	if (news.progress)
		connection->dialler.backoff = (struct backoff){ 0 };
	if (unlikely(news.echo))
		review_round_trip(connection, now - news.echo);
	if (unlikely(news.goodbye)) {
		connection_goodbye(connection, news.goodbye, false);
		return;
	}
	if (news.messages) {
		connection->last_received = now;
		note_messages(connection, now);
	}
	if (news.drained && session->ack_due && !connection->interactive)
		session->due |= SESSION_DUE_ACKS;
	if (unlikely(session->hold_due || connection->allowance.taken ||
		     connection->allowance.behind))
		delivery_pursue(connection, news.drained);
	traffic_schedule(connection);
}

void traffic_delivered(struct rmsg_connection *connection)
{
	struct session *session = &connection->session;
	uint64_t now = loop_now(connection->loop);

	liveness_heard(&connection->liveness, now);
	connection->dialler.backoff = (struct backoff){ 0 };
	connection->last_received = now;
	note_messages(connection, now);
	if (session->ack_due && !session->held_bytes && !connection->interactive)
		session->due |= SESSION_DUE_ACKS;
	delivery_pursue(connection, false);
	traffic_schedule(connection);
}

/* Returns whether it stopped only to let others run. */
static bool send_frames(struct rmsg_connection *connection, struct session_news *news)
{
	struct channel *channel = connection->active;
	struct rmsg_link *link = &channel->link;
	struct wire_writer frame;

	for (int i = 0; i < FRAMES_PER_FLUSH; i++) {
		unsigned int flags;
		uint8_t *buffer;

		if (link->ended || news->goodbye || !session_has_output(&connection->session))
			return false;
		buffer = link->ops->lend(link);
		if (!buffer)
			return false;
		wire_begin(&frame, buffer, channel->capacity);
		flags = session_fill(&connection->session, &frame, news);
		if (!wire_is_empty(&frame))
			channel_commit(channel, &frame, flags, channel->checks);
	}
	return true;
}

static void part(struct rmsg_connection *connection)
{
	struct rmsg_link *link = &connection->active->link;

	link->ops->flush(link);
	if (link->ended || !link->ops->holds_frames || !link->ops->holds_frames(link))
		connection_goodbye(connection, connection->active->parting, true);
}

static void on_flush(struct task *task)
{
	struct rmsg_connection *connection = container_of(task, struct rmsg_connection, flush);
	struct channel *channel = connection->active;
	struct session_news news = { 0 };
	struct loop *loop = connection->loop;

	if (unlikely(!channel)) {
		connection_seek_link(connection);
		return;
	}
	if (unlikely(channel->parting)) {
		part(connection);
		return;
	}
	if (unlikely(channel->greeting || channel->link.ended) && !channel_flush_greeting(channel))
		return;
	if (unlikely(connection->closing) && !letters_queued_bytes(connection))
		session_send_goodbye(&connection->session, RMSG_CAUSE_PEER_CLOSED);
	if (send_frames(connection, &news))
		traffic_schedule(connection);
	channel->link.linger = news.goodbye;
	channel->link.ops->flush(&channel->link);
	if (news.messages) {
		connection->interactive |= loop_now(loop) - connection->last_received < ACK_DELAY;
		note_messages(connection, loop_now(loop));
	}
	channel->parting = news.goodbye;
	if (unlikely(news.goodbye))
		part(connection);
	else if (connection->session.ack_due && !connection->ack.armed)
		loop_timer_after(loop, &connection->ack, ACK_DELAY);
}

static void on_ack_delay(struct timer *timer)
{
	struct rmsg_connection *connection = container_of(timer, struct rmsg_connection, ack);

	if (!connection->session.ack_due)
		return;
	connection->interactive = false;
	connection->session.due |= SESSION_DUE_ACKS;
	traffic_schedule(connection);
}

/* A stateful server cannot dial, so its client keeps the link for it. */
static bool is_idle(struct rmsg_connection *connection, uint64_t now)
{
	uint64_t timeout = connection_settings(connection)->idle_timeout;

	if (connection->to_self || (connection->lossless && connection->key.role != ROLE_PEER))
		return false;
	return timeout && now - connection->last_message >= timeout && !connection->closing &&
	       !letters_queued_bytes(connection) && !session_has_undelivered(&connection->session);
}

static uint64_t tick_step(const struct settings *settings)
{
	return MAX(settings->keepalive_interval / TICK_STEPS, 1);
}

/*
 * Ticks come up to a step early, so that a messenger's links share their wake-ups. Each messenger's
 * steps fall elsewhere, so that only one end of a quiet link asks.
 */
static void plan_tick(struct rmsg_connection *connection)
{
	uint64_t step = tick_step(connection_settings(connection));
	uint64_t next = connection->liveness.next;

	loop_timer_at(connection->loop, &connection->tick,
		      next - (next + connection->messenger->nonce % step) % step);
}

static void on_tick(struct timer *timer)
{
	struct rmsg_connection *connection = container_of(timer, struct rmsg_connection, tick);
	const struct settings *settings = connection_settings(connection);
	uint64_t now = loop_now(connection->loop);
	uint64_t next = connection->liveness.next;
	bool early = now < next && next - now < tick_step(settings);

	/* A peer that has been asked gets all of its time. */
	if (early && connection->liveness.asked) {
		loop_timer_at(connection->loop, timer, next);
		return;
	}
	switch (liveness_check(&connection->liveness, early ? next : now,
			       settings->keepalive_interval, settings->keepalive_timeout)) {
	case LIVENESS_GIVE_UP:
		link_fail(&connection->active->link, RMSG_CAUSE_SILENT,
			  "nothing from the peer for %.3g s (ms_keepalive_timeout is %g s)",
			  in_seconds(now - connection->liveness.heard),
			  in_seconds(settings->keepalive_timeout));
		return;
	case LIVENESS_ASK:
		session_send_keepalive(&connection->session, now);
		break;
	case LIVENESS_WAIT:
		break;
	}
	if (is_idle(connection, now))
		session_send_goodbye(&connection->session, RMSG_CAUSE_IDLE);
	delivery_tick(connection);
	review_credits(connection);
	report_catch_up(connection);
	traffic_schedule(connection);
	plan_tick(connection);
}

void traffic_init(struct rmsg_connection *connection)
{
	connection->flush.run = on_flush;
	connection->ack.fire = on_ack_delay;
	connection->tick.fire = on_tick;
}

void traffic_start(struct rmsg_connection *connection)
{
	uint64_t now = loop_now(connection->loop);

	connection->last_message = now;
	review_credits(connection);
	liveness_start(&connection->liveness, now,
		       connection_settings(connection)->keepalive_interval);
	plan_tick(connection);
	traffic_schedule(connection);
}

void traffic_stop(struct rmsg_connection *connection)
{
	loop_timer_cancel(connection->loop, &connection->tick);
	loop_timer_cancel(connection->loop, &connection->ack);
	delivery_withdraw(connection);
}
