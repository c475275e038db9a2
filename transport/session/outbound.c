/* A lane's sending half. */
#include "transport/session/lanes.h"

void outbound_init(struct session *session, unsigned int index)
{
	struct out_lane *lane = &session->out[index];

	*lane = (struct out_lane){ .tail = &lane->head, .window = session->limits.window };
	session->unsent &= (uint8_t)~lane_bit(index);
}

bool session_has_sends(const struct session *session)
{
	for (unsigned int index = 0; index < WIRE_LANES; index++)
		if (session->out[index].head)
			return true;
	return false;
}

void outbound_fail(struct session *session, const struct out_lane *old, enum rmsg_cause cause)
{
	uint64_t number = old->acked;
	struct send *next;

	for (struct send *send = old->head; send; send = next) {
		next = send->next;
		session->hooks->complete(
			session, send,
			number++ < old->begun ? RMSG_OUTCOME_UNKNOWN : RMSG_NEVER_SENT, cause);
	}
}

static void move_cursor(struct session *session, unsigned int index, struct send *send)
{
	struct out_lane *lane = &session->out[index];

	lane->cursor = send;
	lane->offset = 0;
	lane->piece = lane->piece_offset = 0;
	if (send)
		session->unsent |= lane_bit(index);
	else
		session->unsent &= (uint8_t)~lane_bit(index);
}

void outbound_rewind(struct session *session, unsigned int index, uint64_t number, uint64_t window)
{
	struct out_lane *lane = &session->out[index];
	struct send *send = lane->head;

	lane->in_flight = 0;
	for (lane->next = lane->acked; lane->next < number; lane->next++) {
		lane->in_flight += session_cost(send->total);
		send = send->next;
	}
	move_cursor(session, index, send);
	lane->window = window;
	lane->held = false;
}

static void withdraw(struct session *session, struct out_lane *lane, struct send *send)
{
	session->hooks->withdraw(session, send);
	send->exposure = 0;
	lane->offers--;
}

void outbound_withdraw(struct session *session, unsigned int index)
{
	struct out_lane *lane = &session->out[index];

	for (struct send *send = lane->head; lane->offers; send = send->next)
		if (send->exposure)
			withdraw(session, lane, send);
}

/* Copies the next `len` bytes of the message under the cursor. */
static void gather(struct out_lane *lane, uint8_t *to, size_t len)
{
	const struct send *send = lane->cursor;
	size_t front = send->header.len[0];
	size_t middle = send->header.len[1];
	size_t at = lane->offset;

	while (len) {
		const uint8_t *from;
		size_t part;

		if (at < front) {
			from = send->front + at;
			part = MIN(len, front - at);
		} else if (at < front + middle) {
			from = send->middle + (at - front);
			part = MIN(len, front + middle - at);
		} else {
			const struct iovec *piece = &send->pieces[lane->piece];

			if (lane->piece_offset == piece->iov_len) {
				lane->piece++;
				lane->piece_offset = 0;
				continue;
			}
			from = (const uint8_t *)piece->iov_base + lane->piece_offset;
			part = MIN(len, piece->iov_len - lane->piece_offset);
			lane->piece_offset += part;
		}
		memcpy(to, from, part);
		to += part;
		at += part;
		len -= part;
	}
	lane->offset = (uint32_t)at;
}

/* A send that has not begun has no number yet, so taking it out leaves no gap. */
static void take_out(struct session *session, struct send *send, enum rmsg_cause cause)
{
	struct out_lane *lane = &session->out[send->header.lane];
	struct send **link = &lane->head;

	while (*link != send)
		link = &(*link)->next;
	*link = send->next;
	if (!send->next)
		lane->tail = link;
	if (send == lane->cursor)
		move_cursor(session, send->header.lane, send->next);
	session->hooks->complete(session, send, RMSG_NEVER_SENT, cause);
}

bool session_recall(struct session *session, unsigned int index,
		    bool (*matches)(const struct send *send, const void *key), const void *key,
		    enum rmsg_cause cause)
{
	const struct out_lane *lane = &session->out[index];
	uint64_t number = lane->next;

	for (struct send *send = lane->cursor; send; send = send->next) {
		if (number++ >= lane->begun && matches(send, key)) {
			take_out(session, send, cause);
			return true;
		}
	}
	return false;
}

/*
 * A message that one frame can hold is never split, so that the receiver can lend it in place. A
 * larger one begins wherever there is room.
 */
static bool can_begin(const struct wire_writer *frame, uint32_t total)
{
	size_t capacity = frame->room + (size_t)(frame->payload - frame->start) +
			  (size_t)(frame->record - frame->table);
	size_t control = (size_t)WIRE_LANES * WIRE_RECORD_SIZE;

	return wire_fits(frame, total) ||
	       (total > capacity - WIRE_MESSAGE_SIZE - control && wire_fits(frame, 1));
}

static void note_start(struct session *session, struct out_lane *lane)
{
	if (likely(lane->next == lane->begun))
		lane->begun++;
	else
		count_up(session->counters, messages_replayed, 1);
}

static bool put_start(struct session *session, struct out_lane *lane, struct wire_writer *frame)
{
	const struct send *send = lane->cursor;
	uint32_t here;

	if (!can_begin(frame, send->total))
		return false;
	here = (uint32_t)MIN(send->total, frame->room - WIRE_MESSAGE_SIZE);
	wire_put_message(frame, &send->header, lane->next, here);
	note_start(session, lane);
	if (likely(here && send->header.len[2] == send->total && send->pieces->iov_len >= here)) {
		/* Data alone, from its first piece: the usual case needs no walk. */
		memcpy(wire_put_payload(frame, here), send->pieces->iov_base, here);
		lane->piece_offset = lane->offset = here;
	} else {
		gather(lane, wire_put_payload(frame, here), here);
	}
	return true;
}

/* On success the whole message counts as sent, though only its front and middle are. */
static enum wire_exposure put_offer(struct session *session, struct out_lane *lane,
				    struct wire_writer *frame)
{
	struct send *send = lane->cursor;
	uint32_t here = send->total - send->header.len[2];
	bool was_open = send->exposure;
	enum wire_exposure exposure;
	struct wire_remote remote;

	/* A replay may be acknowledged unread, and closing its window then would cost the link. */
	if (!session->offers || here > SESSION_OFFER_HEAD_MAX ||
	    (!was_open && (lane->offers == WIRE_OFFERS_PER_LANE || lane->next < lane->whole)))
		return WIRE_EXPOSURE_REFUSED;
	if (!wire_fits(frame, here + WIRE_OFFER_SIZE - WIRE_MESSAGE_SIZE))
		return WIRE_EXPOSURE_LATER;
	exposure = session->hooks->expose(session, send, &remote);
	if (exposure != WIRE_EXPOSURE_OPEN)
		return exposure;
	lane->offers += !was_open;
	wire_put_offer(frame, &send->header, lane->next, &remote);
	note_start(session, lane);
	gather(lane, wire_put_payload(frame, here), here);
	lane->offset = send->total;
	return WIRE_EXPOSURE_OPEN;
}

static bool put_fragment(struct out_lane *lane, struct wire_writer *frame)
{
	const struct send *send = lane->cursor;
	uint32_t here;

	if (!wire_fits(frame, 1))
		return false;
	here = (uint32_t)MIN(send->total - lane->offset, frame->room - WIRE_RECORD_SIZE);
	wire_put_record(frame, WIRE_FRAGMENT, send->header.lane, here, 0);
	gather(lane, wire_put_payload(frame, here), here);
	return true;
}

/* Writes as much as it can of the message under the cursor. Returns whether that was anything. */
static bool put_next(struct session *session, struct out_lane *lane, struct wire_writer *frame)
{
	const struct send *send = lane->cursor;

	if (lane->offset)
		return put_fragment(lane, frame);
	/* One a frame: its callback may queue another like it. */
	if (unlikely(send->total > session->peer_max_message) && lane->next == lane->begun) {
		take_out(session, lane->cursor, RMSG_CAUSE_TOO_LARGE);
		return false;
	}
	if (unlikely(send->may_offer)) {
		enum wire_exposure exposure = put_offer(session, lane, frame);

		if (exposure != WIRE_EXPOSURE_REFUSED)
			return exposure == WIRE_EXPOSURE_OPEN;
	}
	return put_start(session, lane, frame);
}

bool outbound_fill(struct session *session, unsigned int index, struct wire_writer *frame)
{
	struct out_lane *lane = &session->out[index];
	bool wrote = false;

	while (outbound_can_send(lane) && put_next(session, lane, frame)) {
		const struct send *send = lane->cursor;

		wrote = true;
		if (lane->offset < send->total)
			break;
		lane->in_flight += session_cost(send->total);
		lane->next++;
		lane->whole = MAX(lane->whole, lane->next);
		move_cursor(session, index, send->next);
		if (unlikely(session->limits.unpacked))
			break;
	}
	return wrote;
}

const char *outbound_ack(struct session *session, unsigned int index, uint64_t count)
{
	struct out_lane *lane = &session->out[index];

	if (count > lane->whole)
		return "it acknowledged a message that was never sent";
	while (lane->acked < count) {
		struct send *send = lane->head;
		uint64_t cost = session_cost(send->total);

		if (unlikely(send == lane->cursor)) {
			/* It arrived on an earlier link, so the replay can stop short. */
			lane->next++;
			move_cursor(session, index, send->next);
		} else {
			lane->in_flight -= cost;
		}
		lane->window = MIN(lane->window + cost, session->limits.window);
		lane->acked++;
		lane->head = send->next;
		if (!lane->head)
			lane->tail = &lane->head;
		if (unlikely(send->exposure))
			withdraw(session, lane, send);
		session->hooks->complete(session, send, RMSG_ACKNOWLEDGED, RMSG_CAUSE_NONE);
	}
	return NULL;
}

const char *outbound_resume(struct session *session, const struct wire_record *record)
{
	const struct out_lane *lane = &session->out[record->header.lane];

	if (record->value < lane->acked || record->value > lane->next || !record->arg)
		return "it asked again for a message that is not in flight";
	outbound_rewind(session, record->header.lane, record->value,
			MIN(record->arg, session->limits.window));
	return NULL;
}
