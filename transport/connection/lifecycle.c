#include "transport/connection/lifecycle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "transport/base/state.h"
#include "transport/connection/goodbye.h"
#include "transport/connection/rx.h"
#include "transport/connection/tx.h"

#define INBOX_PER_TURN 4096

#define CONNECTION_NO_LINK (STATE_BIT(CONNECTION_CONNECTING) | STATE_BIT(CONNECTION_STANDBY))
#define CONNECTION_LINK_GONE (CONNECTION_NO_LINK | STATE_BIT(CONNECTION_CLOSED))

static const struct state_info connection_states[] = {
	[CONNECTION_NEW] = { "new", CONNECTION_NO_LINK },
	[CONNECTION_CONNECTING] = { "connecting",
				    CONNECTION_LINK_GONE | STATE_BIT(CONNECTION_OPEN) },
	[CONNECTION_STANDBY] = { "standby", CONNECTION_LINK_GONE | STATE_BIT(CONNECTION_OPEN) },
	[CONNECTION_OPEN] = { "open", CONNECTION_LINK_GONE | STATE_BIT(CONNECTION_CLOSING) },
	[CONNECTION_CLOSING] = { "closing", CONNECTION_LINK_GONE },
	[CONNECTION_CLOSED] = { "closed", 0 },
};

static void lifecycle_set_state(struct rmsg_connection *connection, enum connection_state state)
{
	if (connection->state == state)
		return;
	assert_transition(connection_states, connection->state, state);
	assert(!connection->active == (state != CONNECTION_OPEN && state != CONNECTION_CLOSING));
	report_line(connection, RMSG_LOG_DEBUG, "connection: %s -> %s",
		    connection_states[connection->state].name, connection_states[state].name);
	connection->state = state;
}

static void lifecycle_arm_unused(struct rmsg_connection *connection)
{
	loop_timer_after(connection->loop, &connection->lifecycle.unused,
			 connection_settings(connection)->ms_session_timeout);
}

/* Losing a link, a session or the connection. */

/* Closes the open link, if there is one, and then enters `state`. */
static void lifecycle_drop_link(struct rmsg_connection *connection, enum connection_state state)
{
	struct loop *loop = connection->loop;

	if (!connection->active)
		return;
	if (connection->state == CONNECTION_OPEN && connection->lifecycle.goodbye)
		goodbye_send(connection, connection->lifecycle.goodbye);
	else
		link_close(&connection->active->link);
	connection->lifecycle.goodbye = RMSG_CAUSE_NONE;
	loop_timer_cancel(loop, &connection->delayed_ack);
	loop_timer_cancel(loop, &connection->key_grace);
	keepalive_stop(connection);
	session_unlink(&connection->session);
	connection->active = NULL;
	flow_unlink(connection);
	task_cancel(&connection->flush);
	/*
	 * Any path will do now, so a probe that was planned for later must not delay the next
	 * round.
	 */
	if (!dialer_is_in_round(&connection->dialer))
		dialer_cancel(connection);
	lifecycle_set_state(connection, state);
	if (!connection->lifecycle.close_requested)
		lifecycle_arm_unused(connection);
}

/* Completes the session's sends and requests, and begins a new session. */
static void lifecycle_end_session(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	lifecycle_drop_link(connection, CONNECTION_CONNECTING);
	/* A hello in flight names the old session. */
	if (connection->dialer.state == DIALER_HANDSHAKING)
		dialer_cancel(connection);
	loop_timer_cancel(connection->loop, &connection->lifecycle.session_expiry);
	send_queue_take_inbox(connection, SIZE_MAX);
	connection->sends.stale_cause = cause;
	connection->session_number++;
	session_reset(&connection->session, cause, connection->local->cookie++);
	connection->flow.in_debt = 0;
	requests_fail(connection, cause);
	evict_reset(connection);
	send_room_wake_threads(connection);
}

static void lifecycle_drop_table_reference(struct retired *retired)
{
	rmsg_connection_release(container_of(retired, struct rmsg_connection, lifecycle.retired));
}

void lifecycle_close(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct lifecycle *lifecycle = &connection->lifecycle;
	struct loop *loop = connection->loop;

	atomic_fetch_or(&connection->flags, FLAG_DOWN);
	peers_remove(&connection->local->peers, connection);
	in_use_close(&connection->in_use);
	dialer_finish(connection);
	duplicates_finish(connection);
	lifecycle_drop_link(connection, CONNECTION_CLOSED);
	lifecycle_set_state(connection, CONNECTION_CLOSED);
	lifecycle_end_session(connection, cause);
	requests_finish(&connection->requests);
	send_room_close(&connection->sends.room);
	flow_finish(connection);
	loop_timer_cancel(loop, &lifecycle->unused);
	task_cancel(&connection->seek_link);
	cds_list_del(&lifecycle->entry);
	count_down(&loop->counters, connections, 1);
	report_closed(connection, cause);
	lifecycle->retired.free = lifecycle_drop_table_reference;
	loop_retire(loop, &lifecycle->retired);
}

void lifecycle_shut_down(struct rmsg_connection *connection)
{
	if (connection->state == CONNECTION_OPEN && !connection->to_self &&
	    !(connection->flags & FLAG_DOWN))
		connection->lifecycle.goodbye =
			connection->local->draining ? RMSG_CAUSE_DRAINED : RMSG_CAUSE_SHUTDOWN;
	lifecycle_close(connection, RMSG_CAUSE_SHUTDOWN);
}

/* The peer of a connection that this end dialed only responds, so it need not be told. */
bool lifecycle_drain(struct rmsg_connection *connection)
{
	struct session *session = &connection->session;

	if (connection->active && connection->key.role != ROLE_CLIENT &&
	    session->own_drain != DRAIN_CONFIRMED) {
		session_announce_drain(session);
		connection_schedule(connection);
		return false;
	}
	return !send_queue_bytes(&connection->sends) &&
	       !requests_are_waiting(&connection->requests) && !session->unanswered &&
	       !session_has_undelivered(session);
}

/*
 * For a connection without a link: dials or stands by, and limits how long its sends will wait.
 * With `may_stand_by` it dials only if it has something to send. A server never dials.
 */
static void lifecycle_seek_link(struct rmsg_connection *connection, bool may_stand_by)
{
	const struct settings *settings = connection_settings(connection);
	struct timer *expiry = &connection->lifecycle.session_expiry;
	bool lossless = connection_is_lossless(connection);
	/*
	 * A request that awaits its reply needs a link too, to learn whether the peer has
	 * restarted.
	 */
	bool has_sends = session_has_sends(&connection->session) ||
			 requests_are_waiting(&connection->requests);
	bool stand_by = connection->key.role == ROLE_SERVER ||
			((may_stand_by || connection->state == CONNECTION_STANDBY) && !has_sends);

	if (connection->lifecycle.close_requested && !send_queue_bytes(&connection->sends)) {
		lifecycle_close(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	/*
	 * A lossy session outlives its link only while it migrates to another. The sends of a
	 * single attempt wait for the end of its round, so that they get the round's cause.
	 */
	if (!expiry->armed && !connection->target.once &&
	    (has_sends || (!lossless && connection->session.peer_cookie)))
		loop_timer_after(connection->loop, expiry,
				 lossless ? settings->ms_session_timeout :
					    settings->ms_connection_ready_timeout);
	lifecycle_set_state(connection, stand_by ? CONNECTION_STANDBY : CONNECTION_CONNECTING);
	report_state(connection);
	evict_review(connection);
	if (stand_by)
		dialer_cancel(connection);
	else
		dialer_start(connection);
}

/* Either of two lossless peers may dial, so one with nothing to send leaves that to the other. */
static void lifecycle_reconnect(struct rmsg_connection *connection)
{
	lifecycle_seek_link(connection, connection->key.role == ROLE_PEER);
}

/*
 * Ends the session and tells the dispatcher. The connection goes on, unless it is a server's or a
 * new connection has taken its place.
 */
static void lifecycle_lose_session(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	/* Even if the session never had a link, its sends are missing before those of the next. */
	bool reports = connection->session.peer_cookie ||
		       (connection_is_lossless(connection) && connection->key.role != ROLE_SERVER);
	bool closes = connection->key.role == ROLE_SERVER || connection->evict.displaced;

	if (closes)
		atomic_fetch_or(&connection->flags, FLAG_CLOSING);
	lifecycle_end_session(connection, cause);
	report_state(connection);
	if (reports)
		report_reset(connection, cause);
	if (closes)
		lifecycle_close(connection, cause);
	else
		lifecycle_reconnect(connection);
}

static void lifecycle_report_undeliverable(struct rmsg_connection *connection,
					   enum rmsg_cause cause, bool ours)
{
	const struct session *session = &connection->session;
	char text[LINK_DETAIL_MAX];

	if (cause == RMSG_CAUSE_UNCLAIMED)
		snprintf(text, sizeof(text),
			 "%s has no `message` callback to take a message that was sent to it",
			 ours ? "this messenger" : "the peer");
	else if (ours)
		snprintf(
			text, sizeof(text),
			"a message of %u bytes is over the peer's ms_max_message_size of %u; raise "
			"that option at the peer, or send less",
			session->oversize, session->peer_max_message);
	else
		snprintf(text, sizeof(text),
			 "the peer had a message to send that is over this end's "
			 "ms_max_message_size of %u",
			 session->limits.max_message);
	report_error(connection, "session ended", cause, text);
}

/*
 * The peer's messenger has stopped. An end that dials goes on as if the peer had died and been
 * restarted, so that it soon learns whether anything still listens there.
 */
static void lifecycle_on_peer_shutdown(struct rmsg_connection *connection)
{
	bool is_server = connection->key.role == ROLE_SERVER;

	report_line(connection, is_server ? RMSG_LOG_DEBUG : RMSG_LOG_NOTICE,
		    "link closed: the peer has shut down");
	lifecycle_lose_session(connection, connection_is_lossless(connection) && !is_server ?
						   RMSG_CAUSE_PEER_RESET :
						   RMSG_CAUSE_PEER_CLOSED);
}

/* A goodbye has been received on the open link, or, if `ours`, sent. */
static void lifecycle_goodbye(struct rmsg_connection *connection, enum rmsg_cause cause, bool ours)
{
	dialer_cancel(connection);
	if (cause == RMSG_CAUSE_TOO_LARGE || cause == RMSG_CAUSE_UNCLAIMED) {
		lifecycle_report_undeliverable(connection, cause, ours);
		lifecycle_lose_session(connection, cause);
		return;
	}
	if (cause == RMSG_CAUSE_SHUTDOWN) {
		lifecycle_on_peer_shutdown(connection);
		return;
	}
	if (cause == RMSG_CAUSE_DRAINED)
		dialer_hold_off(connection);
	if (ours && cause != RMSG_CAUSE_IDLE) {
		lifecycle_close(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	/* A server's connection is about to close, and logs a line of its own for that. */
	report_line(connection,
		    connection->key.role == ROLE_SERVER ? RMSG_LOG_DEBUG : RMSG_LOG_NOTICE,
		    "link closed: %s", rmsg_cause_name(cause));
	lifecycle_drop_link(connection, CONNECTION_STANDBY);
	if (cause == RMSG_CAUSE_IDLE && connection_is_lossless(connection))
		lifecycle_reconnect(connection);
	else
		lifecycle_lose_session(connection, cause);
}

/* The open link's events. */

static void lifecycle_on_frame(struct rmsg_link *link, uint8_t *bytes, size_t len)
{
	struct protocol *protocol = protocol_of(link);
	struct wire_reader frame;
	enum rmsg_cause goodbye;

	if (unlikely(!protocol_read_frame(protocol, &frame, bytes, len)))
		return;
	goodbye = rx_frame(protocol->connection, &frame);
	if (unlikely(goodbye))
		lifecycle_goodbye(protocol->connection, goodbye, false);
}

/* An encrypted frame must be whole before anything in it can be read. */
static bool lifecycle_expects_fragment(struct rmsg_link *link)
{
	const struct protocol *protocol = protocol_of(link);

	return !protocol->aead &&
	       session_most_missing(&protocol->connection->session) >= LINK_IN_PLACE_MIN;
}

static uint8_t *lifecycle_place(struct rmsg_link *link, const struct wire_record *fragment)
{
	const struct protocol *protocol = protocol_of(link);

	return protocol->aead ? NULL : session_place(&protocol->connection->session, fragment);
}

static void lifecycle_on_writable(struct rmsg_link *link)
{
	session_retry_sends(&protocol_of(link)->connection->session);
	connection_schedule(protocol_of(link)->connection);
}

/* Only the end that dialed a link looks for its replacement. */
static void lifecycle_on_path_change(struct rmsg_link *link)
{
	if (protocol_of(link)->dialed)
		dialer_path_changed(protocol_of(link)->connection);
}

/* The link stays in memory until a later task, so it can still be read after it is closed. */
static void lifecycle_on_link_failed(struct rmsg_link *link)
{
	struct rmsg_connection *connection = protocol_of(link)->connection;
	bool being_replaced = dialer_awaits_welcome(&connection->dialer);

	report_record_link_end(connection, link);
	lifecycle_drop_link(connection, CONNECTION_CONNECTING);
	/*
	 * The peer closes the old link when it welcomes the new one, and the close may arrive
	 * first.
	 */
	if (!being_replaced || link->cause != RMSG_CAUSE_LINK_FAILED) {
		count_up(&connection->loop->counters, link_faults, 1);
		report_fault(connection, "link failed", link->cause, link->detail);
	}
	/* Standing by would close the new link, which the peer may already have opened. */
	if (being_replaced)
		lifecycle_seek_link(connection, false);
	else if (connection_is_lossless(connection) || link->migrating || connection->to_self)
		lifecycle_reconnect(connection);
	else
		lifecycle_lose_session(connection, link->cause);
}

static const struct link_events lifecycle_link_events = {
	.received = lifecycle_on_frame,
	.expects_fragment = lifecycle_expects_fragment,
	.place = lifecycle_place,
	.writable = lifecycle_on_writable,
	.reconsider = lifecycle_on_path_change,
	.failed = lifecycle_on_link_failed,
	.free = handshake_free,
};

static void lifecycle_on_flush(struct task *task)
{
	struct rmsg_connection *connection = container_of(task, struct rmsg_connection, flush);

	if (likely(connection->state == CONNECTION_OPEN)) {
		connection->lifecycle.goodbye = tx_flush(connection);
		if (likely(!connection->lifecycle.goodbye))
			return;
		lifecycle_set_state(connection, CONNECTION_CLOSING);
	}
	if (tx_drain(connection))
		lifecycle_goodbye(connection, connection->lifecycle.goodbye, true);
}

/* Opening a link. */

static uint32_t lifecycle_announced_crc(const struct wire_hello *peer)
{
	return crc32c(0, peer->addresses, strlen(peer->addresses));
}

/* Makes the link the open one, in place of any other. `peer` is the peer's hello or welcome. */
static void lifecycle_open(struct rmsg_connection *connection, struct handshake *handshake,
			   const struct wire_hello *peer)
{
	const struct rmsg_link *link = &handshake->protocol.link;
	struct lifecycle *lifecycle = &connection->lifecycle;
	unsigned int firsts = (lifecycle->ever_open ? 0U : RMSG_FIRST_OF_CONNECTION) |
			      (connection->session.peer_cookie ? 0U : RMSG_FIRST_OF_SESSION);
	bool replaces_link = connection->active;

	lifecycle_drop_link(connection, CONNECTION_CONNECTING);
	task_cancel(&connection->seek_link);
	connection->active = &handshake->protocol;
	connection->active->connection = connection;
	lifecycle->ever_open = true;
	lifecycle->announced_crc = lifecycle_announced_crc(peer);
	connection->target.once = false;
	lifecycle_set_state(connection, CONNECTION_OPEN);
	handshake_finish(handshake, peer, &lifecycle_link_events);
	loop_timer_cancel(connection->loop, &lifecycle->session_expiry);
	if (!lifecycle->close_requested)
		loop_timer_cancel(connection->loop, &lifecycle->unused);
	count_up(&connection->loop->counters, links_opened, 1);
	connection->session.can_bind = link->has_windows;
	connection->session.can_gather =
		link->can_gather && link->ops->begin_gather && !handshake->protocol.aead;
	session_join(&connection->session, peer);
	evict_link_opened(connection);
	keepalive_start(connection, replaces_link);
	connection_schedule(connection);
	tcp_reason_link_opened(connection);
	duplicates_link_opened(connection, peer);
	report_open(connection, peer, firsts);
	dialer_link_opened(connection);
}

static void lifecycle_on_welcome(struct rmsg_connection *connection, struct handshake *handshake,
				 const struct wire_hello *welcome)
{
	lifecycle_open(connection, handshake, welcome);
	if (connection->only_tests)
		lifecycle_close(connection, RMSG_CAUSE_CLOSED);
}

/*
 * Learns where to dial a lossless peer back. A wildcard stands for the address that it came from.
 * Known addresses are kept, unless the peer has restarted or announces other addresses than before.
 */
static void lifecycle_learn_addresses(struct rmsg_connection *connection,
				      const struct rmsg_link *link, const struct wire_hello *hello)
{
	struct dial_target *target = &connection->target;
	bool moved = connection->lifecycle.ever_open &&
		     (connection->report.status.peer_nonce != hello->nonce ||
		      connection->lifecycle.announced_crc != lifecycle_announced_crc(hello));
	char list[RMSG_ADDRESSES_MAX] = "";
	char text[IP_ENDPOINT_TEXT_MAX];
	const char *rest = hello->addresses;
	struct ip_host_port given;
	size_t len = 0;

	while (len + 1 + sizeof(text) <= sizeof(list) && ip_next_host_port(&rest, &given) > 0) {
		struct ip_endpoint endpoint = { .port = given.port };

		/* The peer's name for an interface means nothing on this host. */
		given.host[strcspn(given.host, "%")] = '\0';
		if (ip_parse(given.host, &endpoint.addr))
			continue;
		if (ip_is_any(&endpoint.addr) &&
		    ip_is_v4(&endpoint.addr) == ip_is_v4(&link->peer.addr))
			endpoint.addr = link->peer.addr;
		else if (ip_is_link_local(&endpoint.addr))
			endpoint.addr.scope = link->peer.addr.scope;
		if (!ip_is_any(&endpoint.addr) || !link->peer.port)
			len += (size_t)snprintf(list + len, sizeof(list) - len, "%s%s",
						len ? "," : "",
						ip_format_endpoint(&endpoint, text));
	}
	pthread_mutex_lock(&connection->lock);
	if (len && (!*target->addresses || moved))
		text_copy(target->addresses, sizeof(target->addresses), list);
	pthread_mutex_unlock(&connection->lock);
}

static void lifecycle_welcome(struct rmsg_connection *connection, struct handshake *handshake,
			      const struct wire_hello *hello)
{
	struct wire_hello agreed = *hello;
	struct wire_hello welcome;

	handshake_fill_welcome(handshake, hello, &welcome);
	agreed.features = welcome.features;
	agreed.checks = welcome.checks;
	if (connection->key.role == ROLE_PEER)
		lifecycle_learn_addresses(connection, &handshake->protocol.link, hello);
	lifecycle_open(connection, handshake, &agreed);
	session_welcome(&connection->session, &welcome);
	handshake_send_hello(handshake, &welcome);
}

/* When two hellos cross, both ends keep the link that was dialed by the lesser name. */
static bool lifecycle_own_hello_wins(const struct rmsg_connection *connection,
				     const struct wire_hello *hello)
{
	return dialer_awaits_welcome(&connection->dialer) &&
	       !connection->dialer.candidate->protocol.link.ended &&
	       strcmp(connection->local->name, hello->name) < 0;
}

static bool lifecycle_wants_another_instance(struct rmsg_connection *connection, uint64_t nonce)
{
	bool another;

	pthread_mutex_lock(&connection->lock);
	another = connection->target.nonce && connection->target.nonce != nonce;
	pthread_mutex_unlock(&connection->lock);
	return another;
}

static void lifecycle_start(struct rmsg_connection *connection)
{
	struct loop *loop = connection->loop;

	if (connection->state != CONNECTION_NEW)
		return;
	lifecycle_set_state(connection, connection->lifecycle.created_by_peer ?
						CONNECTION_STANDBY :
						CONNECTION_CONNECTING);
	cds_list_add_tail(&connection->lifecycle.entry,
			  &connection->local->shards[loop->index].connections);
	count_up(&loop->counters, connections, 1);
	peers_grow(&connection->local->peers, loop);
	lifecycle_arm_unused(connection);
	connection_schedule(connection);
}

bool lifecycle_accept(struct rmsg_connection *connection, struct handshake *handshake,
		      const struct wire_hello *hello)
{
	struct session *session = &connection->session;
	enum session_verdict verdict = session_classify_hello(session, hello);

	lifecycle_start(connection);
	if (lifecycle_wants_another_instance(connection, hello->nonce)) {
		handshake_refuse(handshake, RMSG_CAUSE_REJECTED,
				 "%s is connected to another instance of %s",
				 connection->local->name, hello->name);
		return true;
	}
	if (verdict == SESSION_UNKNOWN) {
		handshake_send_reject(handshake,
				      &(struct wire_reject){ .refusal = WIRE_REFUSAL_UNKNOWN });
		return true;
	}
	if (verdict == SESSION_STALE || lifecycle_own_hello_wins(connection, hello)) {
		handshake_send_reject(handshake,
				      &(struct wire_reject){ .refusal = WIRE_REFUSAL_OVERTAKEN,
							     .generation = session->generation });
		return true;
	}
	if (verdict == SESSION_RESTART &&
	    (!connection_is_lossless(connection) || connection->lifecycle.close_requested)) {
		atomic_fetch_or(&connection->flags, FLAG_CLOSING);
		lifecycle_lose_session(connection, RMSG_CAUSE_PEER_RESET);
		if (connection->state != CONNECTION_CLOSED)
			lifecycle_close(connection, RMSG_CAUSE_PEER_RESET);
		return false;
	}
	if (verdict == SESSION_RESTART) {
		lifecycle_end_session(connection, RMSG_CAUSE_PEER_RESET);
		report_reset(connection, RMSG_CAUSE_PEER_RESET);
	}
	if (session_can_join(session, hello)) {
		lifecycle_welcome(connection, handshake, hello);
	} else {
		handshake_refuse(handshake, RMSG_CAUSE_PROTOCOL,
				 "%s claims messages that were never sent: it reports %" PRIu64
				 ", %" PRIu64 ", %" PRIu64 " and %" PRIu64
				 " delivered on its four lanes",
				 hello->name, hello->delivered[0], hello->delivered[1],
				 hello->delivered[2], hello->delivered[3]);
		connection_schedule(connection);
	}
	return true;
}

/* Timers, tasks and signals. */

static void lifecycle_on_seek_link(struct task *task)
{
	lifecycle_seek_link(container_of(task, struct rmsg_connection, seek_link), false);
}

static void lifecycle_on_session_unknown(struct rmsg_connection *connection)
{
	lifecycle_lose_session(connection, RMSG_CAUSE_PEER_RESET);
}

static void lifecycle_on_session_expiry(struct timer *timer)
{
	struct rmsg_connection *connection =
		container_of(timer, struct rmsg_connection, lifecycle.session_expiry);

	/* If the backoff were kept, the next session could expire before it first dials. */
	dialer_reset_backoff(&connection->dialer);
	lifecycle_lose_session(connection, RMSG_CAUSE_EXPIRED);
}

/* A lossless peer in standby may just be idle, and needs this end's session to send again. */
static bool lifecycle_is_unused(const struct rmsg_connection *connection)
{
	return connection->references == 1 && !send_queue_bytes(&connection->sends) &&
	       !(connection->key.role == ROLE_PEER && connection->session.peer_cookie);
}

/*
 * A peer that has had no link for this long has given up on any message that it was sending. A
 * paused connection may still have whole messages to deliver.
 */
static void lifecycle_keep_unused(struct rmsg_connection *connection)
{
	if (!connection_is_paused(connection))
		for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
			session_drop_undelivered(&connection->session, lane);
	lifecycle_arm_unused(connection);
}

static void lifecycle_on_unused(struct timer *timer)
{
	struct rmsg_connection *connection =
		container_of(timer, struct rmsg_connection, lifecycle.unused);

	if (connection->key.role == ROLE_SERVER && !connection->lifecycle.close_requested)
		lifecycle_lose_session(connection, RMSG_CAUSE_EXPIRED);
	else if (connection->lifecycle.close_requested || lifecycle_is_unused(connection))
		lifecycle_close(connection, RMSG_CAUSE_EXPIRED);
	else
		lifecycle_keep_unused(connection);
}

static void lifecycle_follow_flags(struct rmsg_connection *connection)
{
	if (connection->flags & FLAG_CLOSING && !connection->lifecycle.close_requested) {
		connection->lifecycle.close_requested = true;
		send_room_wake_threads(connection);
		lifecycle_arm_unused(connection);
	}
}

static void lifecycle_evict(struct rmsg_connection *connection)
{
	struct send_room *room = &connection->sends.room;

	if (evict_confirm(connection))
		lifecycle_lose_session(connection, RMSG_CAUSE_EVICTED);
	send_budget_evicted(room->budget, &room->member);
}

static void lifecycle_handle_signals(struct rmsg_connection *connection, unsigned int signals)
{
	lifecycle_start(connection);
	if (connection->flags & FLAG_DOWN) {
		lifecycle_close(connection, RMSG_CAUSE_CLOSED);
		return;
	}
	if (signals & SIGNAL_EVICT)
		lifecycle_evict(connection);
	if (connection->state == CONNECTION_CLOSED)
		return;
	if (signals & SIGNAL_INBOX)
		send_queue_take_inbox(connection, INBOX_PER_TURN);
	if (signals & SIGNAL_CANCEL)
		requests_end_cancelled(connection);
	if (signals & SIGNAL_FLAGS)
		lifecycle_follow_flags(connection);
	if (signals & SIGNAL_RESUME)
		connection->flow.deferred = 0;
	if (signals & (SIGNAL_FLAGS | SIGNAL_GRANTED)) {
		flow_update(connection);
		connection_schedule(connection);
	}
	if (signals & SIGNAL_QUEUE_FULL)
		send_room_on_signal(connection);
	if (signals & SIGNAL_SETTINGS && connection->keepalive.tick.armed)
		loop_timer_after(connection->loop, &connection->keepalive.tick, 0);
	if (signals & SIGNAL_SETTINGS)
		dialer_settings_changed(connection);
	if (signals & SIGNAL_MEASURE)
		keepalive_measure(connection);
	if (signals & SIGNAL_NAME_SEEN)
		duplicates_review(connection);
	if (signals & SIGNAL_REDIAL && !connection->active && connection->key.role != ROLE_SERVER) {
		lifecycle_set_state(connection, CONNECTION_CONNECTING);
		report_state(connection);
		dialer_start_now(connection);
	}
}

/* Any thread may call this. The worker closes the connection when it sees FLAG_DOWN. */
void rmsg_connection_mark_down(struct rmsg_connection *connection)
{
	if (connection_enter(connection))
		return;
	atomic_fetch_or(&connection->flags, FLAG_DOWN);
	peers_remove(&connection->local->peers, connection);
	connection_signal(connection, SIGNAL_FLAGS);
	in_use_leave(&connection->in_use);
}

static void lifecycle_on_signals(struct post *post)
{
	struct rmsg_connection *connection = container_of(post, struct rmsg_connection, signalled);
	unsigned int signals = atomic_exchange(&connection->signals, 0);

	if (connection->state != CONNECTION_CLOSED)
		lifecycle_handle_signals(connection, signals);
	rmsg_connection_release(connection);
}

static const struct dialer_ops lifecycle_dialer_ops = {
	.welcomed = lifecycle_on_welcome,
	.session_unknown = lifecycle_on_session_unknown,
	.gave_up = lifecycle_close,
};

static const struct session_hooks lifecycle_session_hooks = {
	.deliver = rx_deliver,
	.admit = rx_admit,
	.fetch = rx_start_read,
	.release = rx_release,
	.fail = rx_fail_link,
	.bind_window = tx_bind_window,
	.invalidate_window = tx_invalidate_window,
	.begin_gather = tx_begin_gather,
	.has_gathered = tx_has_gathered,
	.complete = send_queue_complete,
};

struct rmsg_connection *lifecycle_create(struct local_end *local, const struct peer_key *key,
					 enum wire_mode mode, struct loop *loop)
{
	const struct settings *settings = &loop->runtime->settings;
	const struct session_limits limits = { .window = settings->ms_window_bytes,
					       .pool = &local->windows,
					       .ack_delay = settings->ms_ack_delay,
					       .admit_reads_front = local->dispatcher.place,
					       .max_message = settings->ms_max_message_size,
					       .unpacked = !settings->ms_pack_messages };
	struct rmsg_connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return NULL;
	*connection = (struct rmsg_connection){
		.local = local,
		.loop = loop,
		.loop_owner = loop_owner_retain(loop->owner),
		.key = *key,
		.mode = mode,
		.references = 1,
		.session_number = 1,
		.signalled.run = lifecycle_on_signals,
		.flush.run = lifecycle_on_flush,
		.seek_link.run = lifecycle_on_seek_link,
		.delayed_ack.fire = tx_on_delayed_ack,
		.lifecycle = { .session_expiry.fire = lifecycle_on_session_expiry,
			       .unused.fire = lifecycle_on_unused },
		.sends.pool = local->shards[loop->index].send_pool,
		.report.status = { .lossless = mode != WIRE_MODE_LOSSY,
				   .security = loop->runtime->security },
	};
	if (!flow_init(connection)) {
		loop_owner_release(connection->loop_owner);
		free(connection);
		return NULL;
	}
	text_copy(connection->report.status.peer_name, RMSG_NAME_MAX, key->name);
	pthread_mutex_init(&connection->lock, NULL);
	rcu_queue_init(&connection->sends.inbox);
	send_room_init(&connection->sends.room, connection->sends.pool->budget);
	requests_init(&connection->requests);
	dialer_init(&connection->dialer, &lifecycle_dialer_ops, settings->ms_failback_interval);
	session_init(&connection->session, &lifecycle_session_hooks, &loop->counters, limits,
		     local->cookie++);
	return connection;
}
