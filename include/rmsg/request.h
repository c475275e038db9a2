/*
 * Requests: messages whose replies the library waits for.
 *
 * The peer's dispatcher is given a request like any other message. It answers, at once or later and
 * from any thread, by sending one with RMSG_SEND_REPLY and the request's `tid` on that connection.
 */
#ifndef RMSG_REQUEST_H
#define RMSG_REQUEST_H

#include <rmsg/message.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether it came from rmsg_request(). A reply to any other message is dropped. Any thread. */
RMSG_API bool rmsg_message_is_request(const struct rmsg_message *message);

/*
 * Ends a request, on the connection's worker. `reply` is lent as it would be to the dispatcher, and
 * may be retained. If it is NULL, `cause` is RMSG_CAUSE_TIMED_OUT or why the send or its session
 * ended, and `outcome` says how far the request is known to have got.
 */
typedef void (*rmsg_reply_fn)(void *arg, const struct rmsg_message *reply,
			      enum rmsg_outcome outcome, enum rmsg_cause cause);

/*
 * Sends `message` as rmsg_send() does, under a `tid` of the library's; leave that field 0. Any
 * thread. On success `done` is called exactly once: with the first reply, or after `timeout_ns` (0
 * for no limit), or before the `reset`, `remote_reset` or `closed` that ends the session. A reply
 * that comes later is dropped. From another thread, `done` may run before this returns.
 *
 * The segments are borrowed until `sent`, which comes before `done` with one exception: a timeout
 * with RMSG_OUTCOME_UNKNOWN, when the request has left but is not yet acknowledged. One that has
 * not begun to leave by its timeout is never sent. Memory that `place` chose for the reply is in
 * use until its `released`, which may come after `done`.
 *
 * Replies wait behind a pause or a full throttle. A graceful close does not wait for them.
 *
 * Errors: those of rmsg_send(), and -ENOBUFS (2^20 requests are unfinished on this connection).
 */
RMSG_API int rmsg_request(struct rmsg_connection *connection, const struct rmsg_outgoing *message,
			  uint64_t timeout_ns, rmsg_reply_fn done, void *arg);

#ifdef __cplusplus
}
#endif

#endif
