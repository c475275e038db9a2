/*
 * Timers, and calls on a worker. A context's all run on one worker, one at a time. A connection's
 * run on its own worker, and so never at once with its other callbacks.
 *
 * Every call here is safe from any thread and from any callback, and none blocks.
 */
#ifndef RMSG_TIMER_H
#define RMSG_TIMER_H

#include <rmsg/context.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_connection;
struct rmsg_timer;

/*
 * Runs `call` once on the context's worker, after the calls made before it and before the context's
 * `stopped`. Errors: -EINVAL, -ENOTCONN (not started), -ESHUTDOWN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_context_call(struct rmsg_context *context, rmsg_call_fn call, void *arg);

/*
 * Makes a timer that is not yet running. The caller destroys it. It fires no more once the context
 * has been told to stop, and does not delay that.
 * Errors: -EINVAL, -ENOTCONN (not started), -ESHUTDOWN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_timer_create(struct rmsg_context *context, rmsg_call_fn fire, void *arg,
			       struct rmsg_timer **timer);

/*
 * The same on a connection's worker. The timer keeps a reference to the connection, and never fires
 * after `closed`. Errors: -EINVAL, -ENOTCONN (closed), -ESHUTDOWN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_timer_create_on(struct rmsg_connection *connection, rmsg_call_fn fire, void *arg,
				  struct rmsg_timer **timer);

/*
 * Fires no sooner than `delay_ns` from now, and then every `period_ns` unless that is 0. This
 * replaces any earlier start. Periods that a busy worker missed are not made up.
 * Errors: -ENOTCONN (its connection is closed), -ESHUTDOWN, -ECHILD.
 */
RMSG_API int rmsg_timer_start(struct rmsg_timer *timer, uint64_t delay_ns, uint64_t period_ns);

/*
 * Stops it. Returns whether that prevented a firing: so a start with no period ends in either one
 * `fire` or one true, unless it is replaced. A `fire` that has begun may still be running.
 */
RMSG_API bool rmsg_timer_cancel(struct rmsg_timer *timer);

/*
 * Stops and frees it, even after its context has been destroyed. NULL is allowed. `released`, which
 * may be NULL, is given the timer's `arg` once `fire` can no longer be running: on the worker, or,
 * if the context has stopped, within this call.
 */
RMSG_API void rmsg_timer_destroy(struct rmsg_timer *timer, rmsg_call_fn released);

#ifdef __cplusplus
}
#endif

#endif
