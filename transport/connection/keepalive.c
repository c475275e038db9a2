#include "transport/connection/connection.h"

/* Ticks fall on a grid with this many steps in one ms_keepalive_interval. */
#define TICK_STEPS 16
/* If the peer is unexpectedly silent for this long, the link checks its path. */
#define SILENCE_LIMIT (300 * MILLISECONDS)

void keepalive_watch(struct keepalive *keepalive, struct loop *loop)
{
	keepalive->unwatched = keepalive->busy = false;
	loop_timer_after(loop, &keepalive->silence, SILENCE_LIMIT);
}

/*
 * Silence is unexpected if the peer owes an answer, or if it ends a stream of messages. In the
 * second case the peer may have more to send, and no way to say that its packets are lost. Only the
 * end that dialed needs to know that, because only that end can replace the link.
 */
static void keepalive_on_silence(struct timer *timer)
{
	struct rmsg_connection *connection =
		container_of(timer, struct rmsg_connection, keepalive.silence);
	struct keepalive *keepalive = &connection->keepalive;
	struct rmsg_link *link = &connection->active->link;
	uint64_t now = loop_now(connection->loop);

	keepalive->busy |= now - keepalive->last_message < SILENCE_LIMIT / 2;
	keepalive->unwatched = !(keepalive->busy && connection->active->dialed) &&
			       !keepalive->liveness.asked &&
			       !send_queue_bytes(&connection->sends) &&
			       !requests_are_waiting(&connection->requests);
	if (keepalive->unwatched)
		return;
	if (now - keepalive->liveness.heard < SILENCE_LIMIT) {
		keepalive->busy = now - keepalive->last_message < SILENCE_LIMIT;
		loop_timer_at(connection->loop, timer, keepalive->liveness.heard + SILENCE_LIMIT);
		return;
	}
	keepalive->unwatched = true;
	link->ops->check_path(link);
}

void keepalive_answered(struct rmsg_connection *connection, uint64_t sent_at)
{
	struct keepalive *keepalive = &connection->keepalive;
	uint64_t now = loop_now(connection->loop);
	/* The time comes back from the peer, so it may be wrong. */
	uint64_t round_trip = now - MIN(sent_at, now);

	connection->report.round_trip = round_trip;
	connection->report.measuring = false;
	latency_add(&connection->loop->latencies.keepalive_round_trip, round_trip);
	duplicates_on_keepalive_ack(connection, sent_at);
	/* This spares an idle link a second wake-up for each keepalive. */
	if (!keepalive->silence.armed || now - keepalive->last_message < SILENCE_LIMIT)
		return;
	loop_timer_cancel(connection->loop, &keepalive->silence);
	keepalive->unwatched = true;
}

/* A stateful server cannot dial, so a lossless client keeps the link open for it. */
static bool keepalive_is_idle(struct rmsg_connection *connection, uint64_t now)
{
	uint64_t timeout = connection_settings(connection)->ms_connection_idle_timeout;

	if (connection->to_self || connection->mode == WIRE_MODE_LOSSLESS)
		return false;
	return timeout && now - connection->keepalive.last_message >= timeout &&
	       !connection->lifecycle.close_requested && !send_queue_bytes(&connection->sends) &&
	       !session_has_undelivered(&connection->session);
}

static uint64_t keepalive_tick_step(const struct settings *settings)
{
	return MAX(settings->ms_keepalive_interval / TICK_STEPS, 1);
}

/*
 * A tick comes up to one step early, so that a messenger's links share their wake-ups. Each
 * messenger's grid has its own offset, so that only one end of a quiet link sends the keepalives.
 */
static void keepalive_plan_tick(struct rmsg_connection *connection)
{
	uint64_t step = keepalive_tick_step(connection_settings(connection));
	uint64_t next = connection->keepalive.liveness.next;

	loop_timer_at(connection->loop, &connection->keepalive.tick,
		      next - (next + connection->local->nonce % step) % step);
}

static void keepalive_on_tick(struct timer *timer)
{
	struct rmsg_connection *connection =
		container_of(timer, struct rmsg_connection, keepalive.tick);
	const struct settings *settings = connection_settings(connection);
	struct liveness *liveness = &connection->keepalive.liveness;
	uint64_t now = loop_now(connection->loop);
	bool early = now < liveness->next && liveness->next - now < keepalive_tick_step(settings);
	enum liveness_action action;

	/* A peer that has been sent a keepalive gets the full time to answer. */
	if (early && liveness->asked) {
		loop_timer_at(connection->loop, timer, liveness->next);
		return;
	}
	action = liveness_check(liveness, early ? liveness->next : now,
				settings->ms_keepalive_interval, settings->ms_keepalive_timeout);
	if (action == LIVENESS_GIVE_UP) {
		link_fail(&connection->active->link, RMSG_CAUSE_SILENT,
			  "nothing from the peer for %.3g s (ms_keepalive_timeout is %g s)",
			  in_seconds(now - liveness->heard),
			  in_seconds(settings->ms_keepalive_timeout));
		return;
	}
	if (action == LIVENESS_ASK)
		session_send_keepalive(&connection->session, now);
	if (action == LIVENESS_ASK && connection->keepalive.unwatched)
		keepalive_watch(&connection->keepalive, connection->loop);
	if (keepalive_is_idle(connection, now))
		session_send_goodbye(&connection->session, RMSG_CAUSE_IDLE);
	evict_review(connection);
	session_trim_windows(&connection->session);
	report_sample_credits(connection);
	report_omitted_lines(connection);
	connection_schedule(connection);
	keepalive_plan_tick(connection);
}

void keepalive_start(struct rmsg_connection *connection, bool replaces_link)
{
	struct keepalive *keepalive = &connection->keepalive;
	uint64_t now = loop_now(connection->loop);

	if (!replaces_link)
		keepalive->last_message = now;
	keepalive->tick.fire = keepalive_on_tick;
	keepalive->silence.fire = keepalive_on_silence;
	keepalive->unwatched = connection->active->link.ops->check_path;
	report_sample_credits(connection);
	liveness_start(&keepalive->liveness, now,
		       connection_settings(connection)->ms_keepalive_interval);
	keepalive_plan_tick(connection);
}

void keepalive_stop(struct rmsg_connection *connection)
{
	loop_timer_cancel(connection->loop, &connection->keepalive.tick);
	loop_timer_cancel(connection->loop, &connection->keepalive.silence);
	connection->keepalive.unwatched = false;
}

void keepalive_measure(struct rmsg_connection *connection)
{
	report_sample_credits(connection);
	if (!connection->active) {
		connection->report.measuring = false;
		return;
	}
	session_send_keepalive(&connection->session, loop_now(connection->loop));
	connection_schedule(connection);
}
