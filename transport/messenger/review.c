/* What an operator asks of a connection: to follow changed settings, and to measure itself. */
#include "transport/messenger/connection.h"

/* Timers that were set under the old times would otherwise run their course. */
void review_timers(struct rmsg_connection *connection)
{
	struct timer *retry = &connection->dialler.retry;
	struct loop *loop = connection->loop;
	uint64_t latest = loop_now(loop) + connection_settings(connection)->max_backoff;

	if (connection->tick.armed)
		loop_timer_after(loop, &connection->tick, 0);
	if (!connection->active && retry->armed && retry->deadline > latest)
		loop_timer_at(loop, retry, latest);
}

void review_credits(struct rmsg_connection *connection)
{
	const struct rmsg_link *link = connection->active ? &connection->active->link : NULL;
	bool has_credits = link && link->send_credits;

	connection->send_credits = has_credits ? *link->send_credits : 0;
	connection->receive_credits = has_credits ? *link->receive_credits : 0;
}

/* A busy link sends no keepalives of its own, so its round trip would be unknown. */
void review_begin_measuring(struct rmsg_connection *connection)
{
	review_credits(connection);
	if (!connection->active) {
		connection->measuring = false;
		return;
	}
	session_send_keepalive(&connection->session, loop_now(connection->loop));
	traffic_schedule(connection);
}

void review_round_trip(struct rmsg_connection *connection, uint64_t round_trip)
{
	connection->round_trip = round_trip;
	connection->measuring = false;
}
