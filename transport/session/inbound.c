/* A lane's receiving half. */
#include "transport/session/lanes.h"

static uint64_t cost_of(const struct wire_header *header)
{
	return session_cost(wire_header_total(header));
}

static inline bool deliver(struct session *session, struct rmsg_message *message)
{
	unsigned int index = message->header.lane;
	uint64_t cost = cost_of(&message->header);

	if (!session->hooks->deliver(session, message))
		return false;
	session->in[index].delivered++;
	session->ack_due |= lane_bit(index);
	session->unacked_bytes += cost;
	if (session->unacked_bytes >= session->ack_every)
		session->due |= SESSION_DUE_ACKS;
	return true;
}

static struct rmsg_message *take_first(struct session *session, struct in_lane *lane)
{
	struct rmsg_message *message = lane->first;

	lane->first = message->next;
	lane->reads -= message->reading;
	session->held_bytes -= cost_of(&message->header);
	return message;
}

static void deliver_waiting(struct session *session, struct in_lane *lane)
{
	while (lane->first && !lane->first->reading && deliver(session, lane->first))
		session->hooks->release(session, take_first(session, lane));
}

void session_deliver_held(struct session *session)
{
	for (unsigned int index = WIRE_LANES; index--;)
		deliver_waiting(session, &session->in[index]);
}

void session_fetched(struct session *session, struct rmsg_message *message)
{
	struct in_lane *lane = &session->in[message->header.lane];

	message->reading = false;
	lane->reads--;
	deliver_waiting(session, lane);
}

static void drop_undelivered(struct session *session, struct in_lane *lane)
{
	while (lane->first)
		session->hooks->release(session, take_first(session, lane));
	if (lane->partial)
		session->hooks->release(session, lane->partial);
	lane->partial = NULL;
	lane->expected = lane->delivered;
}

void inbound_clear(struct session *session, unsigned int index)
{
	struct in_lane *lane = &session->in[index];

	drop_undelivered(session, lane);
	*lane = (struct in_lane){ .delivered = lane->delivered, .expected = lane->delivered };
}

static void decline(struct session *session, unsigned int index, uint64_t cost)
{
	struct in_lane *lane = &session->in[index];

	lane->declined = lane->skipping = true;
	lane->wanted = cost;
	session->hold_due |= lane_bit(index);
	session->resume_due &= (uint8_t)~lane_bit(index);
	count_up(session->counters, messages_declined, 1);
}

static void drop_lane(struct session *session, unsigned int index)
{
	struct in_lane *lane = &session->in[index];
	const struct rmsg_message *oldest = lane->first ? lane->first : lane->partial;

	if (oldest) {
		decline(session, index, cost_of(&oldest->header));
		drop_undelivered(session, lane);
	}
}

void session_drop_held(struct session *session)
{
	for (unsigned int index = 0; index < WIRE_LANES; index++)
		drop_lane(session, index);
}

/* A sender that was busy with its more urgent lanes is not to blame. */
bool session_note_stall(struct session *session, unsigned int index, uint64_t bytes)
{
	struct in_lane *lane = &session->in[index];

	if (session->arrived_bytes > bytes / SESSION_PACE)
		return false;
	lane->stalls = lane->stalled == lane->delivered ? lane->stalls + 1 : 1;
	lane->stalled = lane->delivered;
	return lane->stalls >= SESSION_STALLS_MAX;
}

bool session_check_stalls(struct session *session, bool drop)
{
	bool too_often = false;

	for (unsigned int index = 0; index < WIRE_LANES; index++) {
		struct in_lane *lane = &session->in[index];
		uint64_t total = lane->partial ? wire_header_total(&lane->partial->header) : 0;

		if (drop && total && lane->looked_at &&
		    lane->offset - lane->offset_then <= total / SESSION_PACE) {
			drop_lane(session, index);
			too_often |= session_note_stall(session, index, total);
		}
		lane->looked_at = true;
		lane->offset_then = lane->offset;
	}
	session->arrived_bytes = 0;
	return too_often;
}

int session_declined_lane(const struct session *session)
{
	for (int index = WIRE_LANES; index--;)
		if (session->in[index].wanted && !session->in[index].first)
			return index;
	return -1;
}

void session_resume(struct session *session, unsigned int index, uint32_t window)
{
	session->in[index].wanted = 0;
	session->in[index].resume_window = window;
	session->hold_due &= (uint8_t)~lane_bit(index);
	session->resume_due |= lane_bit(index);
}

static void enqueue(struct session *session, struct in_lane *lane, struct rmsg_message *message)
{
	message->next = NULL;
	if (lane->first)
		lane->last->next = message;
	else
		lane->first = message;
	lane->last = message;
	session->held_bytes += cost_of(&message->header);
}

static void fill(struct session *session, struct in_lane *lane, const struct wire_record *record)
{
	struct rmsg_message *message = lane->partial;
	uint32_t head = message->header.len[0] + message->header.len[1];
	uint32_t part = lane->offset < head ? MIN(record->arg, head - lane->offset) : 0;

	if (part)
		memcpy(message->bytes + lane->offset, record->payload, part);
	if (part < record->arg)
		memcpy(message->data + (lane->offset + part - head), record->payload + part,
		       record->arg - part);
	lane->offset += record->arg;
	if (record->kind == WIRE_OFFER) {
		lane->partial = NULL;
		lane->reads++;
		message->reading = true;
		enqueue(session, lane, message);
		session->hooks->fetch(session, message, &record->remote);
	} else if (lane->offset == wire_header_total(&message->header)) {
		lane->partial = NULL;
		enqueue(session, lane, message);
		deliver_waiting(session, lane);
	}
}

static bool deliver_in_place(struct session *session, const struct wire_record *record)
{
	uint8_t *bytes = (uint8_t *)record->payload;
	struct rmsg_message message = { .header = record->header,
					.bytes = bytes,
					.data = bytes + record->header.len[0] +
						record->header.len[1] };

	return deliver(session, &message);
}

static bool is_valid_offer(const struct session *session, const struct wire_record *record)
{
	const struct wire_header *header = &record->header;

	return session->offers && header->len[2] &&
	       record->arg == (uint64_t)header->len[0] + header->len[1] &&
	       session->in[header->lane].reads < WIRE_OFFERS_PER_LANE;
}

/* Anything but the next message in order: a duplicate, or one behind a message that was declined.
 */
static const char *pass_over(struct session *session, struct in_lane *lane, int32_t ahead)
{
	if (ahead > 0 && !lane->declined)
		return "it skipped a message";
	if (ahead < 0)
		count_up(session->counters, messages_duplicate, 1);
	lane->skipping = true;
	return NULL;
}

const char *inbound_message(struct session *session, const struct wire_record *record)
{
	struct in_lane *lane = &session->in[record->header.lane];
	int32_t ahead = (int32_t)((uint32_t)record->value - (uint32_t)lane->expected);
	uint64_t total = wire_header_total(&record->header);
	bool whole = record->arg == total;

	if (unlikely(total > session->limits.max_message))
		return "it sent a message over ms_max_message_size";
	if (unlikely(record->arg > total || lane->partial))
		return "it sent a message whose fragments do not add up";
	if (unlikely(ahead))
		return pass_over(session, lane, ahead);
	if (unlikely(record->kind == WIRE_OFFER) && !is_valid_offer(session, record))
		return "it made an offer that it may not";
	if (unlikely(lane->wanted))
		return "it sent a message again without being asked";
	lane->declined = lane->skipping = false;
	if (likely(whole && !lane->first && deliver_in_place(session, record))) {
		lane->expected++;
		return NULL;
	}
	lane->partial =
		session->hooks->allocate(session, &record->header, record->kind == WIRE_OFFER);
	if (!lane->partial) {
		decline(session, record->header.lane, session_cost(total));
		return NULL;
	}
	lane->expected++;
	lane->offset = 0;
	lane->looked_at = false;
	fill(session, lane, record);
	return NULL;
}

const char *inbound_fragment(struct session *session, const struct wire_record *record)
{
	struct in_lane *lane = &session->in[record->header.lane];

	if (!lane->partial)
		return lane->skipping ? NULL : "it sent a fragment of no message";
	if (record->arg > wire_header_total(&lane->partial->header) - lane->offset)
		return "it sent a fragment beyond the end of its message";
	fill(session, lane, record);
	return NULL;
}

bool session_has_undelivered(const struct session *session)
{
	for (unsigned int index = 0; index < WIRE_LANES; index++) {
		const struct in_lane *lane = &session->in[index];

		if (lane->declined || lane->expected != lane->delivered)
			return true;
	}
	return false;
}

bool session_holds_messages(const struct session *session)
{
	for (unsigned int index = 0; index < WIRE_LANES; index++)
		if (session->in[index].expected != session->in[index].delivered)
			return true;
	return false;
}
