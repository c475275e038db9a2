/* Received messages that have memory of their own. */
#ifndef TRANSPORT_MESSENGER_MESSAGE_H
#define TRANSPORT_MESSENGER_MESSAGE_H

#include "transport/messenger/throttle.h"
#include "transport/session/session.h"

static inline uint64_t message_cost(const struct wire_header *header)
{
	return session_cost(wire_header_total(header));
}

/* Takes over message_cost() bytes of the throttle, and gives them back even if it returns NULL. */
struct rmsg_message *message_create(struct throttle *throttle, const struct wire_header *header);
/* Drops the library's own reference. */
void message_drop(struct rmsg_message *message);

static inline unsigned int lane_of_priority(enum rmsg_priority priority)
{
	return (unsigned int)(priority - RMSG_PRIORITY_LOW);
}

#endif
