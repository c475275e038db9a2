/* Received messages on their way to the dispatcher: the pause and the dispatch throttle. */
#include "transport/messenger/connection.h"

/* How soon a paused connection gives up room in the throttle that another is waiting for. */
#define YIELD_DELAY (5 * MILLISECONDS)

static bool is_stopped(const struct rmsg_connection *connection)
{
	return atomic_load_explicit(&connection->flags, memory_order_relaxed) &
	       (FLAG_PAUSED | FLAGS_PUSHED_BACK | FLAG_DOWN);
}

static void give_back(struct rmsg_connection *connection)
{
	struct allowance *allowance = &connection->allowance;

	throttle_give(connection->messenger->throttle, allowance->taken);
	allowance->taken = 0;
}

static void plan_to_yield(struct rmsg_connection *connection)
{
	if (!connection->yield.armed)
		loop_timer_after(connection->loop, &connection->yield, YIELD_DELAY);
}

/* A short pause that holds nobody up keeps its messages, so that they need not be sent again. */
static void on_yield(struct timer *timer)
{
	struct rmsg_connection *connection = container_of(timer, struct rmsg_connection, yield);
	uint64_t patience = connection_settings(connection)->keepalive_interval / 2;

	if (!connection->paused_since || !session_holds_messages(&connection->session))
		return;
	if (connection->messenger->throttle->waiting ||
	    loop_now(connection->loop) - connection->paused_since >= patience) {
		session_drop_held(&connection->session);
		traffic_schedule(connection);
	} else {
		plan_to_yield(connection);
	}
}

static bool spend_allowance(struct rmsg_connection *connection, const struct wire_header *header)
{
	struct allowance *allowance = &connection->allowance;

	if (likely(!allowance->taken) || allowance->lane != header->lane)
		return false;
	if (allowance->taken < message_cost(header)) {
		give_back(connection);
		return false;
	}
	allowance->taken -= message_cost(header);
	return true;
}

static bool take_room(struct rmsg_connection *connection, const struct wire_header *header)
{
	return spend_allowance(connection, header) ||
	       throttle_try_take(connection->messenger->throttle, message_cost(header));
}

static inline void hand_over(struct rmsg_connection *connection, struct rmsg_message *message)
{
	struct rmsg_messenger *messenger = connection->messenger;

	message->account = messenger->throttle;
	counter_add(&connection->received, 1);
	count_up(connection->session.counters, messages_received, 1);
	if (unlikely(message->header.role == WIRE_REPLY))
		requests_answer(connection, message);
	else
		dispatch(messenger, message, connection, message);
}

/* For a message that is lent in place, while the application holds others or room is set aside. */
__attribute__((noinline)) static bool deliver_counted(struct rmsg_connection *connection,
						      struct rmsg_message *message)
{
	struct throttle *throttle = connection->messenger->throttle;

	message->prepaid = take_room(connection, &message->header);
	message->overdrawn = !message->prepaid && !throttle_is_keeping_up(throttle);
	if (message->overdrawn && (priority_of_lane(message->header.lane) < RMSG_PRIORITY_HIGH ||
				   !throttle_has_overdraft(throttle)))
		return false;
	hand_over(connection, message);
	if (message->prepaid)
		throttle_give(throttle, message_cost(&message->header));
	return true;
}

static bool deliver(struct session *session, struct rmsg_message *message)
{
	struct rmsg_connection *connection = connection_of_session(session);

	if (unlikely(is_stopped(connection)))
		return false;
	/* One with memory of its own has been counted already. */
	if (unlikely(!throttle_is_keeping_up(connection->messenger->throttle) ||
		     connection->allowance.taken) &&
	    !message->allocated)
		return deliver_counted(connection, message);
	hand_over(connection, message);
	return true;
}

/* Returns whether the dispatcher chose a place. */
static bool ask_for_place(struct rmsg_connection *connection, const struct wire_header *header,
			  struct rmsg_placement *placed)
{
	*placed = (struct rmsg_placement){ .size = sizeof(*placed),
					   .type = header->type,
					   .priority = priority_of_lane(header->lane),
					   .tid = header->tid,
					   .data_len = header->len[2] };
	if (header->role == WIRE_REPLY &&
	    !requests_expect(connection, header->tid, &placed->request_arg))
		return false;
	if (header->len[2] && !(connection->flags & FLAG_DOWN))
		dispatch(connection->messenger, place, connection, placed);
	if (!placed->data)
		return false;
	if (placed->region && placed->region->pool == connection->loop->runtime->regions &&
	    region_holds(placed->region, placed->data, header->len[2]))
		return true;
	report_line(connection, RMSG_LOG_ERROR,
		    "`place` chose %u bytes outside its region, or in another context's; a buffer "
		    "from the pool is used instead",
		    header->len[2]);
	if (placed->released)
		placed->released(placed->released_arg);
	return false;
}

static struct rmsg_message *allocate(struct session *session, const struct wire_header *header,
				     bool offered)
{
	struct rmsg_connection *connection = connection_of_session(session);
	struct throttle *throttle = connection->messenger->throttle;
	bool pooled = offered || header->len[2] >= REGION_ALIGNMENT;
	uint64_t cost = message_cost(header);
	struct rmsg_placement placed;
	struct rmsg_message *message;

	if (is_stopped(connection) && session->held_bytes + cost > SESSION_HOLD_BYTES)
		return NULL;
	if (!take_room(connection, header))
		return NULL;
	if (unlikely(connection->paused_since))
		plan_to_yield(connection);
	message =
		message_create(throttle, header, pooled ? connection->loop->runtime->regions : NULL,
			       ask_for_place(connection, header, &placed) ? &placed : NULL);
	/* Asking again at once would spin. A new link comes after a backoff. */
	if (!message)
		link_fail_errno(&connection->active->link, RMSG_CAUSE_NO_RESOURCES,
				"receiving a message", -ENOMEM);
	return message;
}

/* A link that is reading the data has its own reference, until the device has let go. */
static void release(struct session *session, struct rmsg_message *message)
{
	(void)session;
	if (message->reading)
		stored_of(message)->read.abandoned = true;
	message_drop(message);
}

const struct session_hooks delivery_hooks = {
	.deliver = deliver,
	.allocate = allocate,
	.fetch = remote_fetch,
	.expose = remote_expose,
	.withdraw = remote_withdraw,
	.release = release,
	.complete = letters_complete,
};

static void wake(struct throttle_waiter *waiter)
{
	connection_try_signal(container_of(waiter, struct rmsg_connection, allowance.waiter),
			      SIGNAL_GRANTED);
}

void delivery_init(struct rmsg_connection *connection)
{
	connection->allowance.waiter.wake = wake;
	connection->yield.fire = on_yield;
}

void delivery_withdraw(struct rmsg_connection *connection)
{
	struct allowance *allowance = &connection->allowance;

	if (allowance->waiting)
		allowance->taken +=
			throttle_collect(connection->messenger->throttle, &allowance->waiter, true);
	allowance->waiting = false;
	give_back(connection);
	loop_timer_cancel(connection->loop, &connection->yield);
}

void delivery_pursue(struct rmsg_connection *connection, bool drained)
{
	struct allowance *allowance = &connection->allowance;
	const struct in_lane *in = connection->session.in;
	int lane = session_declined_lane(&connection->session);

	allowance->behind = lane >= 0;
	/* The lane has sent all that it has, or has been declined again. */
	if (allowance->taken &&
	    (in[allowance->lane].wanted || (drained && !in[allowance->lane].declined)))
		give_back(connection);
	if (lane < 0 || allowance->waiting || allowance->taken || is_stopped(connection))
		return;
	allowance->waiting = true;
	allowance->lane = (unsigned int)lane;
	throttle_wait(connection->messenger->throttle, &allowance->waiter, in[lane].wanted);
}

void delivery_granted(struct rmsg_connection *connection)
{
	struct allowance *allowance = &connection->allowance;
	uint64_t granted = allowance->waiting ? throttle_collect(connection->messenger->throttle,
								 &allowance->waiter, false) :
						0;

	if (!granted)
		return;
	allowance->waiting = false;
	allowance->taken = granted;
	allowance->since = loop_now(connection->loop);
	/* The window starts small, since whatever it lets through may be declined again. */
	session_resume(&connection->session, allowance->lane, SESSION_HOLD_BYTES);
	traffic_schedule(connection);
}

void delivery_follow_pause(struct rmsg_connection *connection)
{
	struct session *session = &connection->session;

	if (!is_stopped(connection)) {
		connection->paused_since = 0;
		session_deliver_held(session);
		if (session->ack_due && !session->held_bytes)
			session->due |= SESSION_DUE_ACKS;
	}
	if (!is_stopped(connection)) {
		delivery_pursue(connection, false);
		return;
	}
	delivery_withdraw(connection);
	if (!connection->paused_since)
		connection->paused_since = loop_now(connection->loop);
	if (session_holds_messages(session))
		plan_to_yield(connection);
}

/* Room that a connection holds and does not use is given up, so that its neighbours can have it. */
void delivery_tick(struct rmsg_connection *connection)
{
	uint64_t patience = connection_settings(connection)->keepalive_interval;
	const struct allowance *allowance = &connection->allowance;
	struct session *session = &connection->session;
	bool others_wait = connection->messenger->throttle->waiting;
	uint64_t now = loop_now(connection->loop);
	bool too_often = false;

	if (allowance->taken && now - allowance->since >= 2 * patience) {
		too_often = others_wait && session->in[allowance->lane].declined &&
			    session_note_stall(session, allowance->lane, allowance->taken);
		give_back(connection);
	}
	if (now - connection->stalls_checked_at >= patience) {
		connection->stalls_checked_at = now;
		too_often |= session_check_stalls(session, others_wait);
	}
	if (too_often)
		link_fail(
			&connection->active->link, RMSG_CAUSE_SILENT,
			"the peer's message has stalled %d times while others waited for its room "
			"in ms_dispatch_throttle_bytes",
			SESSION_STALLS_MAX);
	delivery_pursue(connection, false);
}
