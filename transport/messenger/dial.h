/* What dial.c and move.c call in each other. */
#ifndef TRANSPORT_MESSENGER_DIAL_H
#define TRANSPORT_MESSENGER_DIAL_H

#include "transport/messenger/connection.h"

/* The open link is in good order, so only a better one is wanted. */
static inline bool dial_is_settled(const struct rmsg_connection *connection)
{
	return connection->active && !connection->active->link.fading;
}

static inline void dial_plan(struct rmsg_connection *connection, uint64_t delay)
{
	loop_timer_after(connection->loop, &connection->dialler.retry, delay);
}

/* The round has found no link, or none better. */
void dial_end_round(struct rmsg_connection *connection);
/* Doubles the wait before the next look for a better path. */
void move_lengthen_wait(struct rmsg_connection *connection);

#endif
