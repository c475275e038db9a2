/*
 * A context: the workers, devices and memory that a daemon's messengers share.
 *
 * A worker is a thread with an event loop. Unless its comment says otherwise, a callback runs on a
 * worker, never inside the call that caused it, and must not block. The context runs in one of
 * three ways:
 *
 *   - on its own threads (ms_async_op_threads), the default;
 *   - in the caller's libevent base, whose thread is then the only worker;
 *   - in the caller's own loop, through <rmsg/loop.h>, likewise.
 */
#ifndef RMSG_CONTEXT_H
#define RMSG_CONTEXT_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct event_base;
struct rmsg_conf;
struct rmsg_context;
struct rmsg_loop_ops;

typedef void (*rmsg_call_fn)(void *arg);

struct rmsg_context_attr {
	size_t size;
	/* Copied. NULL means the defaults, for client.admin. */
	const struct rmsg_conf *conf;
	/* Takes the log, from any thread. NULL means log_file, or else stderr. */
	rmsg_log_fn log;
	void *log_arg;
	/* At most one of event_base and loop_ops. The loop must outlive the context. */
	struct event_base *event_base;
	const struct rmsg_loop_ops *loop_ops;
	void *loop_arg;
};

/*
 * Makes a context. It opens no device and starts no thread, so the process may still fork.
 * Reads ms_psk_file, if that is set. Any thread. Errors: -EINVAL, -ENOMEM.
 */
RMSG_API int rmsg_context_create(const struct rmsg_context_attr *attr,
				 struct rmsg_context **context, struct rmsg_error *error);

/*
 * Starts the workers. With the caller's loop, call it on that loop's thread. In a child forked
 * after this, the context is unusable and calls on it give -ECHILD.
 * Errors: -EALREADY, -ENOMEM, -EMFILE, -EAGAIN (no thread), those of opening log_file, and for
 * admin_socket -EADDRINUSE (a live socket is there), -EEXIST (another file is) or those of bind(2).
 */
RMSG_API int rmsg_context_start(struct rmsg_context *context, struct rmsg_error *error);

/*
 * Begins to shut down: stops every messenger, which completes every send, and releases the devices.
 * Then `stopped`, which may be NULL, runs on a worker as the last callback. Any thread.
 * Errors: -EALREADY, -ENOTCONN (not started), -ECHILD.
 */
RMSG_API int rmsg_context_stop(struct rmsg_context *context, rmsg_call_fn stopped, void *arg);

/*
 * Frees the context and its messengers. Connection handles, retained messages, regions and timers
 * stay valid until they are released. Not from a callback. NULL is allowed.
 *
 * If need be, it stops the context and waits. With the caller's loop, the last callbacks then run
 * within this call; so that the loop need not wait, call rmsg_context_stop() first, and run it
 * until `stopped`. One must do that to destroy it from another thread than the loop's, or if the
 * loop has a clock of its own. Errors: -EBUSY (from a callback, or not yet stopped there), -ECHILD.
 */
RMSG_API int rmsg_context_destroy(struct rmsg_context *context);

/* What to hold against the process's limits. */
struct rmsg_needs {
	size_t size;
	/* Locked bytes without which a messenger refuses to start on RDMA. */
	uint64_t locked_to_start;
	/* Locked bytes with every connection open. Busy ones borrow more, where limits allow. */
	uint64_t locked;
	/* File descriptors, with every connection moving to a new link at once. */
	uint64_t descriptors;
};

/*
 * Estimates the needs of a context on its own threads that has `connections`, spread evenly over
 * `devices` RDMA devices (0 for TCP alone). Registered application memory comes on top. It reads
 * nothing but `conf`. Any thread. Errors: -EINVAL (`size`), -ERANGE (over 1,024 devices).
 */
RMSG_API int rmsg_context_estimate(const struct rmsg_conf *conf, uint32_t devices,
				   uint32_t connections, struct rmsg_needs *needs);

/* Takes one counter. `name` and `help` are static. A gauge can fall; the others only rise. */
typedef void (*rmsg_counter_fn)(void *arg, const char *name, uint64_t value, bool gauge,
				const char *help);

/* Gives every counter, summed over the workers, to `take`. Any thread. */
RMSG_API void rmsg_context_counters(const struct rmsg_context *context, rmsg_counter_fn take,
				    void *arg);

/* Reads one counter by name. Any thread. Errors: -ENOENT. */
RMSG_API int rmsg_context_counter(const struct rmsg_context *context, const char *name,
				  uint64_t *value);

/* Writes a line to the context's log, as printf does. Any thread. */
RMSG_API void rmsg_log(struct rmsg_context *context, enum rmsg_log_level level, const char *format,
		       ...) __attribute__((format(printf, 3, 4)));

#ifdef __cplusplus
}
#endif

#endif
