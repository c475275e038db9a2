/* The session as a whole: frames in and out, and the records that belong to no lane. */
#include "transport/session/lanes.h"

/* Acknowledging this often keeps a stream's window open without a frame for every message. */
#define ACK_EVERY_BYTES UINT64_C(262144)

void session_init(struct session *session, const struct session_hooks *hooks,
		  struct counters *counters, struct session_limits limits, uint64_t cookie)
{
	*session = (struct session){
		.hooks = hooks,
		.counters = counters,
		.limits = limits,
		.peer_max_message = limits.max_message,
		.cookie = cookie,
		.ack_every = MIN(ACK_EVERY_BYTES, limits.window / 4),
	};
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
		outbound_init(session, lane);
}

void session_unlink(struct session *session)
{
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++) {
		inbound_clear(session, lane);
		outbound_withdraw(session, lane);
		outbound_rewind(session, lane, session->out[lane].acked, session->limits.window);
	}
	session->ack_due = session->hold_due = session->resume_due = session->due = 0;
	session->unacked_bytes = 0;
}

/* Sends that the callbacks queue belong to the new session, so it is set up before any runs. */
void session_reset(struct session *session, enum rmsg_cause cause, uint64_t cookie)
{
	struct out_lane old[WIRE_LANES];

	session_unlink(session);
	memcpy(old, session->out, sizeof(old));
	session_init(session, session->hooks, session->counters, session->limits, cookie);
	for (unsigned int lane = WIRE_LANES; lane--;)
		outbound_fail(session, &old[lane], cause);
}

static const char *take_control(struct session *session, const struct wire_record *record,
				struct session_news *news)
{
	switch (record->kind) {
	case WIRE_ACK:
		news->progress |= record->value > session->out[record->header.lane].acked;
		return outbound_ack(session, record->header.lane, record->value);
	case WIRE_HOLD:
		session->out[record->header.lane].held = true;
		return NULL;
	case WIRE_RESUME:
		return outbound_resume(session, record);
	case WIRE_KEEPALIVE:
		session->keepalive_echo = record->value;
		session->due |= SESSION_DUE_KEEPALIVE_ACK;
		return NULL;
	case WIRE_KEEPALIVE_ACK:
		if (record->value && record->value == session->keepalive_stamp) {
			news->echo = record->value;
			news->progress = true;
		}
		return NULL;
	case WIRE_GOODBYE:
		news->goodbye =
			record->arg == RMSG_CAUSE_IDLE ? RMSG_CAUSE_IDLE : RMSG_CAUSE_PEER_CLOSED;
		return NULL;
	default:
		return "it sent a record of an unknown kind";
	}
}

void session_receive(struct session *session, struct wire_reader *frame, struct session_news *news)
{
	uint64_t unacked_bytes = session->unacked_bytes;
	const char *violation = NULL;
	struct wire_record record;
	int found;

	session->arrived_bytes += (uint64_t)(frame->table - frame->payload);
	while (!violation && (found = wire_next(frame, &record))) {
		if (unlikely(found < 0 || news->goodbye)) {
			violation = "it sent a malformed frame";
		} else if (likely(record.kind == WIRE_MESSAGE) || record.kind == WIRE_OFFER) {
			news->messages = true;
			violation = inbound_message(session, &record);
		} else if (record.kind == WIRE_FRAGMENT) {
			news->messages = true;
			violation = inbound_fragment(session, &record);
		} else {
			violation = take_control(session, &record, news);
		}
	}
	news->violation = violation;
	news->progress |= session->unacked_bytes != unacked_bytes;
	news->drained = frame->flags & WIRE_DRAINED;
	if (frame->flags & WIRE_ACK_NOW && session->ack_due)
		session->due |= SESSION_DUE_ACKS;
}

static bool has_messages(const struct session *session)
{
	for (unsigned int lanes = session->unsent; lanes; lanes &= lanes - 1)
		if (outbound_can_send(&session->out[__builtin_ctz(lanes)]))
			return true;
	return false;
}

bool session_has_output(const struct session *session)
{
	return session->due || session->hold_due || session->resume_due || has_messages(session);
}

static void put_acks(struct session *session, struct wire_writer *frame)
{
	for (unsigned int lanes = session->ack_due; lanes; lanes &= lanes - 1) {
		unsigned int lane = (unsigned int)__builtin_ctz(lanes);

		wire_put_record(frame, WIRE_ACK, lane, 0, session->in[lane].delivered);
	}
	session->ack_due = 0;
	session->unacked_bytes = 0;
}

/* These always fit: together they are a small part of the smallest frame. */
static void put_control(struct session *session, struct wire_writer *frame)
{
	for (unsigned int lane = 0; lane < WIRE_LANES; lane++) {
		const struct in_lane *in = &session->in[lane];

		if (session->hold_due & lane_bit(lane))
			wire_put_record(frame, WIRE_HOLD, lane, 0, 0);
		if (session->resume_due & lane_bit(lane))
			wire_put_record(frame, WIRE_RESUME, lane, in->resume_window, in->expected);
	}
	if (session->due & SESSION_DUE_KEEPALIVE)
		wire_put_record(frame, WIRE_KEEPALIVE, 0, 0, session->keepalive_stamp);
	if (session->due & SESSION_DUE_KEEPALIVE_ACK)
		wire_put_record(frame, WIRE_KEEPALIVE_ACK, 0, 0, session->keepalive_echo);
	session->hold_due = session->resume_due = session->due = 0;
}

unsigned int session_fill(struct session *session, struct wire_writer *frame,
			  struct session_news *news)
{
	bool goodbye = session->due & SESSION_DUE_GOODBYE;

	put_acks(session, frame);
	if (session->due | session->hold_due | session->resume_due)
		put_control(session, frame);
	if (unlikely(goodbye)) {
		wire_put_record(frame, WIRE_GOODBYE, 0, session->goodbye, 0);
		news->goodbye = session->goodbye;
		return 0;
	}
	for (unsigned int lane = WIRE_LANES; lane--;) {
		if (!(session->unsent & lane_bit(lane)))
			continue;
		if (outbound_fill(session, lane, frame)) {
			news->messages = true;
			if (unlikely(session->limits.unpacked))
				break;
		}
		/* A lower lane may not use the room that this one is waiting for. */
		if (outbound_can_send(&session->out[lane]))
			return 0;
	}
	if (has_messages(session))
		return 0;
	return session->unsent ? WIRE_DRAINED | WIRE_ACK_NOW : WIRE_DRAINED;
}

void session_send_keepalive(struct session *session, uint64_t stamp)
{
	session->keepalive_stamp = stamp;
	session->due |= SESSION_DUE_KEEPALIVE;
}

void session_send_goodbye(struct session *session, enum rmsg_cause cause)
{
	session->goodbye = cause;
	session->due |= SESSION_DUE_GOODBYE;
}
