/* Received messages that have memory of their own. */
#ifndef TRANSPORT_MESSENGER_MESSAGE_H
#define TRANSPORT_MESSENGER_MESSAGE_H

#include <rmsg/messenger.h>

#include "transport/link/link.h"
#include "transport/messenger/throttle.h"
#include "transport/session/session.h"

struct stored_message {
	struct rmsg_message message;
	atomic_size_t references;
	/* Holds the data, or is NULL if that follows the front and middle. */
	struct rmsg_region *region;
	/* This struct lies in the region's annex. */
	bool in_annex;
	/* Of data that the application placed. */
	rmsg_call_fn released;
	void *released_arg;
	/* While a link reads the data: for whom, and what its checksum should be. */
	struct link_read read;
	struct rmsg_connection *reader;
	uint32_t crc;
	uint8_t bytes[];
};

static inline struct stored_message *stored_of(const struct rmsg_message *message)
{
	return container_of(message, struct stored_message, message);
}

static inline uint64_t message_cost(const struct wire_header *header)
{
	return session_cost(wire_header_total(header));
}

/*
 * Takes over message_cost() bytes of the throttle, and gives them back even if it returns NULL. The
 * data goes where `placed` says, which may be NULL; else in a buffer from `pool`, unless that is
 * NULL.
 */
struct rmsg_message *message_create(struct throttle *throttle, const struct wire_header *header,
				    struct region_pool *pool, const struct rmsg_placement *placed);
void message_hold(struct rmsg_message *message);
/* Drops one of the library's own references. */
void message_drop(struct rmsg_message *message);

static inline unsigned int lane_of_priority(enum rmsg_priority priority)
{
	return (unsigned int)(priority - RMSG_PRIORITY_LOW);
}

static inline enum rmsg_priority priority_of_lane(unsigned int lane)
{
	return (enum rmsg_priority)((int)lane + RMSG_PRIORITY_LOW);
}

#endif
