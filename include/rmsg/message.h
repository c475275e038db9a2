/*
 * Sending messages, and reading the messages that arrive. As in Ceph, a message has three segments,
 * which are called front, middle and data.
 */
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

/*
 * Each priority has its own send queue, and messages are ordered only within a priority. Queued
 * messages of a higher priority are always sent before those of a lower priority.
 */
enum rmsg_priority {
	RMSG_PRIORITY_LOW = -1,
	RMSG_PRIORITY_DEFAULT = 0,
	RMSG_PRIORITY_HIGH = 1,
	RMSG_PRIORITY_HIGHEST = 2,
};

/* What is known about the delivery of a message when its send completes. */
enum rmsg_outcome {
	/*
	 * The peer passed the message to its `message` callback or, if the message is a reply, to
	 * the `done` callback of the request.
	 */
	RMSG_ACKNOWLEDGED,
	/* No byte of the message left this process. */
	RMSG_NEVER_SENT,
	/* The peer may or may not have passed the message to a callback. */
	RMSG_OUTCOME_UNKNOWN,
};

/*
 * Reports the completion of a send, on the connection's worker. `cause` is RMSG_CAUSE_NONE if the
 * outcome is RMSG_ACKNOWLEDGED. Otherwise it says why the send failed.
 */
typedef void (*rmsg_sent_fn)(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause);

enum rmsg_send_flags {
	/*
	 * The library copies the segments during the call, so the caller may reuse its buffers as
	 * soon as the call returns.
	 */
	RMSG_SEND_COPY = 1,
	/*
	 * The message is the reply to the peer's rmsg_request() that arrived with the same `tid`.
	 * Replies have their own room in the send queue of their priority, so a queue that is full
	 * of other messages still accepts a reply.
	 */
	RMSG_SEND_REPLY = 2,
	/*
	 * If the send queue is full, the library accepts the message anyway, instead of returning
	 * -EAGAIN. It then stops delivering the peer's messages, as rmsg_connection_pause() does,
	 * until the queue is within ms_send_queue_bytes again.
	 *
	 * This flag is meant for a server's responses. Because no new requests are delivered while
	 * the queue is over its limit, the excess consists only of the responses to requests that
	 * were already delivered.
	 *
	 * The excess is limited, by default to a queue of 160 MiB, and ms_send_queue_total_bytes
	 * applies too. Beyond those limits the send returns -EAGAIN, and `writable` follows.
	 *
	 * The flag is allowed only on a connection that a client dialed to this messenger. It is
	 * not allowed with RMSG_POLICY_LOSSLESS_PEER, or on a messenger's connection to itself.
	 */
	RMSG_SEND_PUSH_BACK = 4,
	/*
	 * The library copies the front and the middle during the call, and borrows only the data
	 * and the `data_iov` array. Unlike with RMSG_SEND_COPY, large data can then be sent without
	 * a copy.
	 */
	RMSG_SEND_COPY_HEAD = 8,
};

/* Describes a message for rmsg_send() or rmsg_request(). */
struct rmsg_outgoing {
	size_t size;
	/*
	 * The application defines the meaning of `type` and of `tid`, the transaction ID. The
	 * library delivers both to the peer unchanged.
	 */
	uint16_t type;
	/* A mask of enum rmsg_send_flags. */
	uint16_t flags;
	enum rmsg_priority priority;
	uint64_t tid;
	const void *front;
	size_t front_len;
	const void *middle;
	size_t middle_len;
	/*
	 * The data segment is either the single buffer `data` or the concatenation of the buffers
	 * in `data_iov`. Do not set both.
	 */
	const void *data;
	size_t data_len;
	const struct iovec *data_iov;
	size_t data_iovcnt;
	/*
	 * The region that contains `data` (see <rmsg/region.h>), or NULL. With a region, the peer
	 * can fetch a large data segment by RDMA READ without a registration for this message. The
	 * send holds its own reference to the region.
	 */
	struct rmsg_region *region;
	/*
	 * If this field is not 0, the message is sent only in the session with this number, as
	 * rmsg_connection_session() returned it. If the field is 0, a send that races with a
	 * session reset may be delivered in the next session, even though earlier messages were
	 * lost with the old session.
	 */
	uint64_t session;
	/* The completion callback, which may be NULL. It receives `sent_arg`. */
	rmsg_sent_fn sent;
	void *sent_arg;
	/*
	 * If this is not NULL, a call that succeeds stores an ID for rmsg_cancel() here, before any
	 * callback of the send can run. An ID is never 0.
	 */
	uint64_t *id;
};

/*
 * Queues a message for sending. This function never blocks, and may be called from any thread.
 *
 * If the function succeeds, `sent` is called exactly once. Unless a flag has them copied, the
 * segments and the `data_iov` array must remain valid and unchanged until then. The struct
 * `message` itself is not used after the call. If the function fails, `sent` is not called.
 *
 * If the caller is not on the connection's worker, the `sent` or `writable` callback may run before
 * this function returns.
 *
 * Errors:
 *   -EAGAIN: the send queue of this priority is full, or the connection or the context has reached
 *     its limit on queued sends. The `writable` callback is called when there is room again.
 *   -EMSGSIZE: the message is larger than ms_max_message_size.
 *   -ENOTCONN: the connection is closing or closed.
 *   -ESTALE: the session that `message->session` names has ended.
 *   -EPERM: RMSG_SEND_PUSH_BACK is not allowed on this connection.
 *   -ENOBUFS: `message->id` is set, and the connection has 2^20 unfinished requests and sends with
 *     an ID.
 *   -EINVAL: `message` is invalid.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_send(struct rmsg_connection *connection, const struct rmsg_outgoing *message);

/*
 * Sends `message` as rmsg_send() does, but blocks while there is no room, for at most `timeout_ns`
 * nanoseconds. A timeout of 0 means no limit. The function returns when the message is queued, and
 * does not wait for its completion. Closing the connection or stopping its messenger ends the wait.
 * While the peer drains, there is room only for replies, so any other message waits.
 *
 * Call it only from a thread that runs no rmsg callbacks. If the context runs in the application's
 * own loop, another thread must be running that loop.
 *
 * Errors: those of rmsg_send(), except -EAGAIN; -ETIMEDOUT; -EDEADLK if the caller is a worker of
 * the connection's context.
 */
RMSG_API int rmsg_send_wait(struct rmsg_connection *connection, const struct rmsg_outgoing *message,
			    uint64_t timeout_ns);

/*
 * Cancels the send or request that was given `id` on this connection. May be called from any
 * thread. The function does not block, and runs no callback itself. The worker soon calls `sent`
 * and then a request's `done`, unless it has already called them. Each is still called exactly
 * once, and the buffers must remain valid until then. The cause is RMSG_CAUSE_CANCELLED, unless the
 * send ends in another way first. The outcome is:
 *
 *   - RMSG_NEVER_SENT, if transmission had not started. The message is dropped, even on a lossless
 *     connection, and the messages after it are delivered without it.
 *   - RMSG_OUTCOME_UNKNOWN, if transmission had started. The library copies the message and
 *     continues to send it.
 *   - RMSG_ACKNOWLEDGED, for the `done` of a request that the peer already has. A reply
 *     that arrives later is dropped.
 *
 * Errors: -ENOENT if the send has ended or has already been cancelled; -ECHILD.
 */
RMSG_API int rmsg_cancel(struct rmsg_connection *connection, uint64_t id);

/*
 * These functions return the fields and segments of a received message. They may be called from any
 * thread for as long as the message is valid.
 *
 * A segment is contiguous and has no guaranteed alignment. Its pointer is never NULL, even if the
 * segment is empty. The segment's length is stored in `*len`, unless `len` is NULL.
 */
RMSG_API uint16_t rmsg_message_type(const struct rmsg_message *message);
RMSG_API enum rmsg_priority rmsg_message_priority(const struct rmsg_message *message);
RMSG_API uint64_t rmsg_message_tid(const struct rmsg_message *message);
RMSG_API const void *rmsg_message_front(const struct rmsg_message *message, size_t *len);
RMSG_API const void *rmsg_message_middle(const struct rmsg_message *message, size_t *len);
RMSG_API const void *rmsg_message_data(const struct rmsg_message *message, size_t *len);

/*
 * Returns the sequence number of a message. The messages that the peer sends are numbered from 1,
 * separately for each priority and each session. Replies also take sequence numbers, although they
 * are not passed to the `message` callback. May be called from any thread.
 */
RMSG_API uint64_t rmsg_message_sequence(const struct rmsg_message *message);

/*
 * Returns the region that contains the message's data segment, or NULL if the data is not in a
 * region. Passing this region to rmsg_send() forwards the data without a copy. The region is valid
 * only for as long as the message is, so retain the message until that send has completed.
 */
RMSG_API struct rmsg_region *rmsg_message_region(const struct rmsg_message *message);

/*
 * Keeps a message after its callback has returned. The function stores a new handle in `*kept`,
 * which the caller must release with rmsg_message_release(). A small message is copied, and a large
 * message is not. Data of 4 KiB or more is then aligned to 4 KiB, unless the `place` callback chose
 * its buffer. The message's bytes count against ms_dispatch_throttle_bytes until the handle is
 * released.
 *
 * A message that was passed to a callback must be retained inside that callback. A handle that is
 * already retained may be retained again from any thread.
 *
 * Errors: -ENOMEM.
 */
RMSG_API int rmsg_message_retain(const struct rmsg_message *message, struct rmsg_message **kept);

/* Releases a retained message. `message` may be NULL. May be called from any thread. */
RMSG_API void rmsg_message_release(struct rmsg_message *message);

#ifdef __cplusplus
}
#endif

#endif
