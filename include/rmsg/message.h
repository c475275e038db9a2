/* Messages: sending them, and reading the ones that arrive. */
#ifndef RMSG_MESSAGE_H
#define RMSG_MESSAGE_H

#include <sys/uio.h>

#include <rmsg/cause.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_connection;
struct rmsg_message;
struct rmsg_region;

/* Each priority is a lane with its own order and queue. A higher lane always goes first. */
enum rmsg_priority {
	RMSG_PRIORITY_LOW = -1,
	RMSG_PRIORITY_DEFAULT = 0,
	RMSG_PRIORITY_HIGH = 1,
	RMSG_PRIORITY_HIGHEST = 2,
};

enum rmsg_outcome {
	/* The peer's dispatcher was given it; or, if it is a reply, the peer used or dropped it. */
	RMSG_ACKNOWLEDGED,
	/* No byte of it left this process. */
	RMSG_NEVER_SENT,
	/* It may or may not have arrived. */
	RMSG_OUTCOME_UNKNOWN,
};

/* Completes a send, on the connection's worker. `cause` is RMSG_CAUSE_NONE if acknowledged. */
typedef void (*rmsg_sent_fn)(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause);

enum rmsg_send_flags {
	/* Copy the segments now, so that the caller may reuse its buffers on return. */
	RMSG_SEND_COPY = 1,
	/* It answers the peer's rmsg_request() that came with this `tid`. */
	RMSG_SEND_REPLY = 2,
	/*
	 * For a server's answers. A full queue takes the message all the same, and the connection
	 * acts as if paused until the queue is within its bound again. So that is passed only by
	 * the answers to what has already been delivered. Only on a connection that a client
	 * dialled: not with a lossless peer, or to oneself.
	 */
	RMSG_SEND_PUSH_BACK = 4,
};

struct rmsg_outgoing {
	size_t size;
	/* The application's own; the library only carries `type` and `tid`. */
	uint16_t type;
	/* A mask of enum rmsg_send_flags. */
	uint16_t flags;
	enum rmsg_priority priority;
	uint64_t tid;
	const void *front;
	size_t front_len;
	const void *middle;
	size_t middle_len;
	/* The data segment is `data`, or else the pieces in `data_iov`. Not both. */
	const void *data;
	size_t data_len;
	const struct iovec *data_iov;
	size_t data_iovcnt;
	/*
	 * Optional: the region that `data` lies in, from <rmsg/region.h>. The peer then reads large
	 * data straight from it. The send keeps its own reference.
	 */
	struct rmsg_region *region;
	/*
	 * Optional: send only in this session, from rmsg_connection_session(). Otherwise a send
	 * that races with a reset may arrive in the next session, when those before it did not.
	 */
	uint64_t session;
	/* Optional. */
	rmsg_sent_fn sent;
	void *sent_arg;
};

/*
 * Queues a message. Any thread, and never blocks. On success `sent` is called exactly once, and the
 * segments and the `data_iov` array are borrowed until then; `message` itself is not kept. On
 * failure `sent` is not called. From another thread, `sent` or `writable` may run before this
 * returns.
 *
 * Errors: -EAGAIN (this priority's queue is full; `writable` follows), -EMSGSIZE (over
 * ms_max_message_size), -ENOTCONN (closed or closing), -ESTALE (that session has ended), -EPERM
 * (RMSG_SEND_PUSH_BACK on another connection), -EINVAL, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_send(struct rmsg_connection *connection, const struct rmsg_outgoing *message);

/*
 * The parts of a received message. Any thread, for as long as the message is valid. A segment is
 * contiguous, has no particular alignment, and is never NULL; `len` may be NULL.
 */
RMSG_API uint16_t rmsg_message_type(const struct rmsg_message *message);
RMSG_API enum rmsg_priority rmsg_message_priority(const struct rmsg_message *message);
RMSG_API uint64_t rmsg_message_tid(const struct rmsg_message *message);
RMSG_API const void *rmsg_message_front(const struct rmsg_message *message, size_t *len);
RMSG_API const void *rmsg_message_middle(const struct rmsg_message *message, size_t *len);
RMSG_API const void *rmsg_message_data(const struct rmsg_message *message, size_t *len);

/*
 * The region that the data lies in, or NULL. With it, the data can be sent on without a copy. Lent
 * for as long as the message is valid; retain the message until that send has completed.
 */
RMSG_API struct rmsg_region *rmsg_message_region(const struct rmsg_message *message);

/*
 * Keeps a message beyond its callback, as a new handle for the caller to release. A small message
 * is copied; a large one is not. Its bytes count against ms_dispatch_throttle_bytes until then.
 * Call it in the callback, or from any thread on a handle already retained. Errors: -ENOMEM.
 */
RMSG_API int rmsg_message_retain(const struct rmsg_message *message, struct rmsg_message **kept);

/* Releases a retained message. Any thread. NULL is allowed. */
RMSG_API void rmsg_message_release(struct rmsg_message *message);

#ifdef __cplusplus
}
#endif

#endif
