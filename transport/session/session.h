/*
 * A session: numbering, acknowledgement, replay and backpressure between two peers, over any number
 * of links. It is handed frames and the time, and does no I/O.
 *
 * Messages are numbered from 0 on each lane. One is acknowledged once it has been delivered, and
 * the sender keeps it until then. So a receiver may drop whatever it has not delivered and ask for
 * it again; that is how a paused or throttled one stays within its memory.
 */
#ifndef TRANSPORT_SESSION_SESSION_H
#define TRANSPORT_SESSION_SESSION_H

#include <rmsg/message.h>

#include "transport/base/counters.h"
#include "transport/wire/hello.h"

/* What a message counts for beyond its bytes, so that empty ones are bounded too. */
#define SESSION_MESSAGE_OVERHEAD 128
/* The most that waits in the receiver's memory for a pause to end, large messages aside. */
#define SESSION_HOLD_BYTES 65536

/* While others wait for its room, a message must arrive within this many looks. */
#define SESSION_PACE 32
/* The peer loses its link when one message has stalled this often. */
#define SESSION_STALLS_MAX 3

/* The longest front and middle that go with an offer. It fits the smallest frame of RDMA. */
#define SESSION_OFFER_HEAD_MAX 3584

struct session;

/* A message to send. Its bytes are the front, the middle and then the pieces. */
struct send {
	struct send *next;
	struct wire_header header;
	uint32_t total;
	/* Its data is one piece that may be offered; and the link's number for the opening, or 0.
	 */
	bool may_offer;
	uint32_t exposure;
	const uint8_t *front;
	const uint8_t *middle;
	const struct iovec *pieces;
};

/* A received message. One that outlives its frame comes from the `allocate` hook. */
struct rmsg_message {
	struct wire_header header;
	/* The front and the middle, end to end. */
	uint8_t *bytes;
	uint8_t *data;
	bool allocated;
	/* The link has yet to finish reading the data. */
	bool reading;
	struct rmsg_message *next;
	/* Whose bytes these count as; the session does not look. */
	void *account;
	/* Of one that is lent in place: the account has room set aside, in case it is retained. */
	bool prepaid;
	/* It was let in although the account had no room. */
	bool overdrawn;
};

/* None of these may call into the session, except to queue a send. */
struct session_hooks {
	/* Returns false if the message cannot be taken now. */
	bool (*deliver)(struct session *session, struct rmsg_message *message);
	/* A message of this shape, with room for its bytes. NULL declines it. */
	struct rmsg_message *(*allocate)(struct session *session, const struct wire_header *header,
					 bool offered);
	/* These three are used only on a link with WIRE_FEATURE_OFFERS. `fetch` ends in
	 * session_fetched(). */
	void (*fetch)(struct session *session, struct rmsg_message *message,
		      const struct wire_remote *remote);
	enum wire_exposure (*expose)(struct session *session, struct send *send,
				     struct wire_remote *remote);
	/* When it returns, the peer can no longer read the data. */
	void (*withdraw)(struct session *session, struct send *send);
	void (*release)(struct session *session, struct rmsg_message *message);
	void (*complete)(struct session *session, struct send *send, enum rmsg_outcome outcome,
			 enum rmsg_cause cause);
};

/* acked <= next, and acked <= whole <= begun. */
struct out_lane {
	/* Every send not yet completed. `head` is number `acked`, and `cursor` is number `next`. */
	struct send *head;
	struct send **tail;
	struct send *cursor;
	uint64_t acked;
	uint64_t next;
	/* How many have ever been sent in whole, and in part. */
	uint64_t whole;
	uint64_t begun;
	/* Within `cursor`: the bytes sent on this link, and where that is among its pieces. */
	uint32_t offset;
	size_t piece;
	size_t piece_offset;
	/* Of the sends before `cursor`. */
	uint64_t in_flight;
	uint64_t window;
	/* Sends that are open to the peer. */
	uint32_t offers;
	bool held;
};

/* delivered <= expected. The messages between wait in `first`, or are `partial`. */
struct in_lane {
	uint64_t delivered;
	uint64_t expected;
	struct rmsg_message *first;
	struct rmsg_message *last;
	struct rmsg_message *partial;
	uint32_t offset;
	/* Fragments belong to a message that was dropped. */
	bool skipping;
	/* Message `expected` was dropped, and so is all that follows until it comes again. */
	bool declined;
	/* What it counts for, until it has been asked for again; then 0. */
	uint64_t wanted;
	uint32_t resume_window;
	/* `partial` was here at the last look, with this much of it. */
	bool looked_at;
	uint32_t offset_then;
	/* How often message `stalled` has held up others for want of its bytes. */
	uint64_t stalled;
	uint8_t stalls;
	/* Messages that are being read. */
	uint32_t reads;
};

struct session_limits {
	uint64_t window;
	uint32_t max_message;
	/* A frame carries no more than one message, or part of one. */
	bool unpacked;
};

struct session {
	const struct session_hooks *hooks;
	struct counters *counters;
	struct session_limits limits;
	uint32_t peer_max_message;
	/* The link has WIRE_FEATURE_OFFERS. */
	bool offers;

	/* Each end names its side of the session. The peer's cookie is 0 until a handshake. */
	uint64_t cookie;
	uint64_t peer_cookie;
	uint64_t peer_nonce;
	/* The highest link generation seen, and that of the last link opened. */
	uint64_t generation;
	uint64_t open_generation;

	struct out_lane out[WIRE_LANES];
	struct in_lane in[WIRE_LANES];
	/* Bit masks of lanes: with unsent messages, and with each kind of record to send. */
	uint8_t unsent;
	uint8_t ack_due;
	uint8_t hold_due;
	uint8_t resume_due;
	/* A mask of enum session_due. */
	uint8_t due;
	uint64_t held_bytes;
	/* Delivered since the last acknowledgement, and how many call for the next. */
	uint64_t unacked_bytes;
	uint64_t ack_every;
	/* Payload of any lane, since the last look for stalls. */
	uint64_t arrived_bytes;

	uint64_t keepalive_stamp;
	uint64_t keepalive_echo;
	enum rmsg_cause goodbye;
};

enum session_due {
	SESSION_DUE_KEEPALIVE = 1,
	SESSION_DUE_KEEPALIVE_ACK = 2,
	SESSION_DUE_GOODBYE = 4,
	/* The pending acknowledgements are worth a frame of their own. */
	SESSION_DUE_ACKS = 8,
};

/* What a frame brought. */
struct session_news {
	bool messages;
	/* A message was delivered or acknowledged, or a keepalive came back. */
	bool progress;
	bool drained;
	/* The stamp of our keepalive, or 0. */
	uint64_t echo;
	enum rmsg_cause goodbye;
	/* What the peer did wrong, or NULL. */
	const char *violation;
};

static inline uint64_t session_cost(uint64_t total)
{
	return total + SESSION_MESSAGE_OVERHEAD;
}

/* session.c: the session as a whole. */

void session_init(struct session *session, const struct session_hooks *hooks,
		  struct counters *counters, struct session_limits limits, uint64_t cookie);
/* Completes every send with `cause`, and starts afresh. Cookies must rise, and are never 0. */
void session_reset(struct session *session, enum rmsg_cause cause, uint64_t cookie);
/* The link is gone: drops what has not been delivered, and rewinds to what is unacknowledged. */
void session_unlink(struct session *session);
void session_receive(struct session *session, struct wire_reader *frame, struct session_news *news);
bool session_has_output(const struct session *session);
/* Writes what is due, most urgent first, and returns the frame's flags. */
unsigned int session_fill(struct session *session, struct wire_writer *frame,
			  struct session_news *news);
void session_send_keepalive(struct session *session, uint64_t stamp);
/* Once it has been written, `news->goodbye` is set and the link must carry nothing more. */
void session_send_goodbye(struct session *session, enum rmsg_cause cause);

/* outbound.c: sending. */

static inline void session_queue(struct session *session, struct send *send)
{
	struct out_lane *lane = &session->out[send->header.lane];

	send->next = NULL;
	*lane->tail = send;
	lane->tail = &send->next;
	if (!lane->cursor)
		lane->cursor = send;
	session->unsent |= (uint8_t)(1U << send->header.lane);
}

bool session_has_sends(const struct session *session);
/* Completes as never sent the lane's first send that has not begun and `matches`, if any. */
bool session_recall(struct session *session, unsigned int index,
		    bool (*matches)(const struct send *send, const void *key), const void *key,
		    enum rmsg_cause cause);

/* inbound.c: receiving. */

/* Whether a message has begun to arrive, or been declined, and is yet to be delivered. */
bool session_has_undelivered(const struct session *session);
/* Whether any has memory here: waiting, or partly arrived. */
bool session_holds_messages(const struct session *session);
/* Delivers the messages that have been waiting, for as long as they are taken. */
void session_deliver_held(struct session *session);
/* A message's data has been read. */
void session_fetched(struct session *session, struct rmsg_message *message);
/* Drops the messages that have been waiting, to be sent again. */
void session_drop_held(struct session *session);
/*
 * Likewise, if `drop`, a message of which less than one part in SESSION_PACE has come since the
 * last call. Returns whether the peer has stalled too often.
 */
bool session_check_stalls(struct session *session, bool drop);
/* The lane has kept others from room for `bytes`, and not used it. Returns the same. */
bool session_note_stall(struct session *session, unsigned int index, uint64_t bytes);
/* The most urgent lane that has declined a message and is ready to ask for it again, or -1. */
int session_declined_lane(const struct session *session);
/* Asks for it again. The peer may send `window` bytes before it waits for acknowledgements. */
void session_resume(struct session *session, unsigned int index, uint32_t window);

/* greeting.c: which session a new link belongs to. */

enum session_verdict {
	/* The link joins the session as it is. */
	SESSION_JOIN,
	/* The peer has begun a new session: reset this one, then join. */
	SESSION_RESTART,
	/* The peer asks for a session that this is not. */
	SESSION_UNKNOWN,
	/* The hello has been overtaken by a newer link. */
	SESSION_STALE,
};

/* Fills in the session's part of a hello, which takes a new generation, or of a welcome. */
void session_hello(struct session *session, struct wire_hello *hello);
void session_welcome(const struct session *session, struct wire_hello *welcome);
/* Changes nothing. */
enum session_verdict session_judge(const struct session *session, const struct wire_hello *hello);
/* Whether the peer's hello or welcome agrees with what has been sent. Changes nothing. */
bool session_can_join(const struct session *session, const struct wire_hello *greeting);
/* Takes up a new link, in place of any other. Completes what the greeting acknowledges. */
void session_join(struct session *session, const struct wire_hello *greeting);
/* Makes the next hello newer than the peer's link of this generation. */
void session_note_generation(struct session *session, uint64_t generation);

#endif
