/* What the session's files call in each other. Those that return text return a violation, or NULL.
 */
#ifndef TRANSPORT_SESSION_LANES_H
#define TRANSPORT_SESSION_LANES_H

#include "common/util.h"
#include "transport/session/session.h"

static inline uint8_t lane_bit(unsigned int index)
{
	return (uint8_t)(1U << index);
}

static inline bool outbound_can_send(const struct out_lane *lane)
{
	if (!lane->cursor || lane->held)
		return false;
	/* After a rewind, the offers that are open lie ahead, and no acknowledgement would free
	 * one. */
	return lane->offset || (lane->in_flight < lane->window &&
				(lane->offers < WIRE_OFFERS_PER_LANE || lane->next < lane->begun));
}

void outbound_init(struct session *session, unsigned int index);
/* Completes a lane's sends, after the lane itself has been started afresh. */
void outbound_fail(struct session *session, const struct out_lane *old, enum rmsg_cause cause);
void outbound_rewind(struct session *session, unsigned int index, uint64_t number, uint64_t window);
/* The link is going: closes what it had opened to the peer. */
void outbound_withdraw(struct session *session, unsigned int index);
/* Returns whether it wrote anything. */
bool outbound_fill(struct session *session, unsigned int index, struct wire_writer *frame);
const char *outbound_ack(struct session *session, unsigned int index, uint64_t count);
const char *outbound_resume(struct session *session, const struct wire_record *record);

/* Forgets all that has not been delivered. */
void inbound_clear(struct session *session, unsigned int index);
const char *inbound_message(struct session *session, const struct wire_record *record);
const char *inbound_fragment(struct session *session, const struct wire_record *record);

#endif
