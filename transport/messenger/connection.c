/* A connection's life: what each policy does when a link or a session ends. */
#include "transport/messenger/connection.h"

#define INBOX_PER_TURN 4096

static void drop_link(struct rmsg_connection *connection)
{
	struct loop *loop = connection->loop;

	if (!connection->active)
		return;
	channel_close(connection->active);
	traffic_stop(connection);
	session_unlink(&connection->session);
	connection->active = NULL;
	if (!connection->closing)
		loop_timer_after(loop, &connection->abandon,
				 loop->runtime->settings.session_timeout);
}

static void end_session(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	drop_link(connection);
	/* A hello in flight names the old session. */
	if (connection->candidate && connection->candidate->state != CHANNEL_CONNECTING)
		dial_cancel(connection);
	loop_timer_cancel(connection->loop, &connection->expiry);
	letters_take_inbox(connection, SIZE_MAX);
	connection->last_end = cause;
	connection->session_number++;
	session_reset(&connection->session, cause, messenger_cookie(connection->messenger));
	requests_fail(connection, cause);
}

static void drop_table_reference(struct retired *retired)
{
	rmsg_connection_release(container_of(retired, struct rmsg_connection, retired));
}

void connection_end(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct loop *loop = connection->loop;

	connection->ended = true;
	atomic_fetch_or(&connection->flags, FLAG_DOWN);
	peers_remove(&connection->messenger->peers, connection);
	connection->thread = 0;
	gate_close(&connection->gate);
	dial_cancel(connection);
	end_session(connection, cause);
	requests_finish(&connection->requests);
	loop_timer_cancel(loop, &connection->abandon);
	task_cancel(&connection->flush);
	cds_list_del(&connection->entry);
	count_down(&loop->counters, connections, 1);
	report_state(connection);
	report_catch_up(connection);
	report_line(connection, cause == RMSG_CAUSE_SHUTDOWN ? RMSG_LOG_DEBUG : RMSG_LOG_NOTICE,
		    "closed: %s", rmsg_cause_name(cause));
	dispatch(connection->messenger, closed, connection, cause);
	connection->retired.free = drop_table_reference;
	loop_retire(loop, &connection->retired);
}

void connection_seek_link(struct rmsg_connection *connection)
{
	const struct settings *settings = connection_settings(connection);
	/* Only a link can show that the peer which owes a reply has restarted. */
	bool has_sends = session_has_sends(&connection->session) ||
			 requests_are_waiting(&connection->requests);

	if (connection->closing && !letters_queued_bytes(connection)) {
		connection_end(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	/* A lossy session outlives its link only while it is being moved. */
	if (!connection->expiry.armed &&
	    (has_sends || (!connection->lossless && connection->session.peer_cookie)))
		loop_timer_after(connection->loop, &connection->expiry,
				 connection->lossless ? settings->session_timeout :
							settings->ready_timeout);
	connection->standby =
		connection->key.role == ROLE_SERVER || (connection->standby && !has_sends);
	report_state(connection);
	if (connection->standby)
		dial_cancel(connection);
	else
		dial_later(connection);
}

/* A lossless peer dials only when it has something to send; the other end may be the one that has.
 */
static void carry_on(struct rmsg_connection *connection)
{
	connection->standby |= connection->key.role == ROLE_PEER;
	connection_seek_link(connection);
}

static void announce_reset(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	bool routine = cause == RMSG_CAUSE_IDLE || cause == RMSG_CAUSE_PEER_CLOSED;

	count_up(&connection->loop->counters, session_resets, 1);
	if (connection->lossless && !routine)
		report_line(connection, RMSG_LOG_WARNING,
			    cause == RMSG_CAUSE_EXPIRED ?
				    "session ended: no link within ms_session_timeout" :
				    "session ended: the peer restarted, or dropped it");
	if (connection->flags & FLAG_DOWN)
		return;
	if (connection->lossless && cause == RMSG_CAUSE_PEER_RESET)
		dispatch(connection->messenger, remote_reset, connection);
	else
		dispatch(connection->messenger, reset, connection, cause);
}

void connection_restart_session(struct rmsg_connection *connection)
{
	end_session(connection, RMSG_CAUSE_PEER_RESET);
	announce_reset(connection, RMSG_CAUSE_PEER_RESET);
}

void connection_lose_session(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	bool began = connection->session.peer_cookie;

	if (connection->key.role == ROLE_SERVER)
		atomic_fetch_or(&connection->flags, FLAG_CLOSING);
	end_session(connection, cause);
	report_state(connection);
	if (began)
		announce_reset(connection, cause);
	if (connection->key.role == ROLE_SERVER)
		connection_end(connection, cause);
	else
		carry_on(connection);
}

void connection_link_failed(struct rmsg_connection *connection)
{
	/* The channel stays in memory until a later task. */
	const struct rmsg_link *link = &connection->active->link;
	bool greeting = connection->candidate && connection->candidate->state == CHANNEL_GREETING;
	bool moving = link->fading || greeting;

	drop_link(connection);
	/* Any wait for a better path is over: now any will do. */
	if (!connection->dialler.in_round)
		dial_cancel(connection);
	/* The peer closes the old link as it welcomes the new, and that news may come first. */
	if (!greeting || link->cause != RMSG_CAUSE_LINK_FAILED) {
		count_up(&connection->loop->counters, link_faults, 1);
		report_fault(connection, "link failed", link->cause, link->detail);
	}
	if (connection->lossless || moving || connection->to_self)
		carry_on(connection);
	else
		connection_lose_session(connection, link->cause);
}

void connection_goodbye(struct rmsg_connection *connection, enum rmsg_cause cause, bool ours)
{
	if (ours && cause != RMSG_CAUSE_IDLE) {
		connection_end(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	/* A server's connection is about to end, and that has a line. */
	report_line(connection,
		    connection->key.role == ROLE_SERVER ? RMSG_LOG_DEBUG : RMSG_LOG_NOTICE,
		    "link closed: %s", rmsg_cause_name(cause));
	dial_cancel(connection);
	connection->standby = true;
	if (cause == RMSG_CAUSE_IDLE && connection->lossless) {
		drop_link(connection);
		carry_on(connection);
	} else {
		connection_lose_session(connection, cause);
	}
}

void connection_open(struct rmsg_connection *connection, struct channel *channel,
		     const struct wire_hello *peer)
{
	unsigned int firsts = (connection->ever_open ? 0U : RMSG_FIRST_OF_CONNECTION) |
			      (connection->session.peer_cookie ? 0U : RMSG_FIRST_OF_SESSION);

	drop_link(connection);
	if (connection->candidate == channel)
		connection->candidate = NULL;
	connection->active = channel;
	connection->standby = false;
	channel->connection = connection;
	channel_open(channel, peer->checks);
	loop_timer_cancel(connection->loop, &connection->expiry);
	if (!connection->closing)
		loop_timer_cancel(connection->loop, &connection->abandon);
	count_up(&connection->loop->counters, links_opened, 1);
	session_join(&connection->session, peer);
	traffic_start(connection);
	report_open(connection, peer, firsts);
	move_link_opened(connection);
}

static void on_expiry(struct timer *timer)
{
	struct rmsg_connection *connection = container_of(timer, struct rmsg_connection, expiry);

	/* Or the next session could spend its time in this one's backoff, and so on for ever. */
	connection->dialler.backoff = (struct backoff){ 0 };
	connection_lose_session(connection, RMSG_CAUSE_EXPIRED);
}

/* A lossless peer that stands by may be healthy, and count on its session when it next sends. */
static bool is_forgotten(const struct rmsg_connection *connection)
{
	return connection->references == 1 && !letters_queued_bytes(connection) &&
	       !(connection->key.role == ROLE_PEER && connection->session.peer_cookie);
}

static void on_abandon(struct timer *timer)
{
	struct rmsg_connection *connection = container_of(timer, struct rmsg_connection, abandon);

	if (connection->key.role == ROLE_SERVER && !connection->closing)
		connection_lose_session(connection, RMSG_CAUSE_EXPIRED);
	else if (connection->closing || is_forgotten(connection))
		connection_end(connection, RMSG_CAUSE_EXPIRED);
	else
		loop_timer_after(connection->loop, timer,
				 connection_settings(connection)->session_timeout);
}

void connection_start(struct rmsg_connection *connection)
{
	struct rmsg_messenger *messenger = connection->messenger;
	struct loop *loop = connection->loop;

	if (connection->started)
		return;
	connection->started = true;
	connection->thread = platform_thread();
	connection->expiry.fire = on_expiry;
	connection->abandon.fire = on_abandon;
	dial_init(connection);
	traffic_init(connection);
	delivery_init(connection);
	cds_list_add_tail(&connection->entry, &messenger->shards[loop->index].connections);
	count_up(&loop->counters, connections, 1);
	peers_grow(&messenger->peers, loop);
	loop_timer_after(loop, &connection->abandon, loop->runtime->settings.session_timeout);
	traffic_schedule(connection);
}

static void follow_flags(struct rmsg_connection *connection)
{
	if (connection->flags & FLAG_CLOSING && !connection->closing) {
		connection->closing = true;
		loop_timer_after(connection->loop, &connection->abandon,
				 connection_settings(connection)->session_timeout);
	}
	delivery_follow_pause(connection);
	traffic_schedule(connection);
}

static void obey(struct rmsg_connection *connection, unsigned int signals)
{
	connection_start(connection);
	if (connection->flags & FLAG_DOWN) {
		connection_end(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	if (signals & SIGNAL_INBOX)
		letters_take_inbox(connection, INBOX_PER_TURN);
	if (signals & SIGNAL_REQUESTS)
		requests_arm(connection);
	if (signals & SIGNAL_FLAGS)
		follow_flags(connection);
	if (signals & SIGNAL_GRANTED)
		delivery_granted(connection);
	if (signals & SIGNAL_QUEUE_FULL)
		letters_check_room(connection);
	if (signals & SIGNAL_RETIME)
		review_timers(connection);
	if (signals & SIGNAL_MEASURE)
		review_begin_measuring(connection);
	if (signals & SIGNAL_REDIAL && !connection->active && connection->key.role != ROLE_SERVER) {
		connection->standby = false;
		report_state(connection);
		dial_now(connection);
	}
}

void connection_on_signals(struct post *post)
{
	struct rmsg_connection *connection = container_of(post, struct rmsg_connection, signalled);
	unsigned int signals = atomic_exchange(&connection->signals, 0);

	if (!connection->ended)
		obey(connection, signals);
	rmsg_connection_release(connection);
}
