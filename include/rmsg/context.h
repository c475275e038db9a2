/*
 * Contexts, which own the workers, devices and memory that a daemon's messengers share.
 *
 * A worker is a thread that runs an event loop. Unless its description says otherwise, a callback
 * runs on a worker, is never called from inside the function that caused it, and must not block.
 *
 * A context can run in one of three ways:
 *
 *   - By default, it starts its own worker threads. ms_async_op_threads sets their number.
 *   - It can run in the application's libevent base. The thread of that base is then the only
 *     worker.
 *   - It can run in any other event loop of the application, through <rmsg/loop.h>. The thread of
 *     that loop is then the only worker.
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

/* A callback that receives only the argument that was registered with it. */
typedef void (*rmsg_call_fn)(void *arg);

/* The parameters of rmsg_context_create(). */
struct rmsg_context_attr {
	size_t size;
	/* The configuration, which is copied. NULL means the defaults for client.admin. */
	const struct rmsg_conf *conf;
	/*
	 * Receives the log lines. It can be called on any thread, including a worker, so it must
	 * not block. If it is NULL, the log goes to log_file, or to stderr if that option is not
	 * set. Once the context has started, a separate thread writes those lines from a queue.
	 */
	rmsg_log_fn log;
	void *log_arg;
	/*
	 * To run the context in the application's event loop, set either `event_base` or
	 * `loop_ops`, but not both. The loop must outlive the context. `loop_arg` is passed to the
	 * functions in `loop_ops`.
	 */
	struct event_base *event_base;
	const struct rmsg_loop_ops *loop_ops;
	void *loop_arg;
	/*
	 * Reports that one of the application's own live options has been set. `conf` holds the
	 * values of all options after that change, and is valid only during the call. The calls run
	 * on the same worker as those of rmsg_context_call(), in the order of the changes. If this
	 * field is NULL, none of the application's options can be changed.
	 */
	void (*option_changed)(void *arg, const struct rmsg_conf *conf, const char *option);
	void *option_arg;
};

/*
 * Creates a context, and reads the key file if ms_psk_file is set. This function opens no device
 * and starts no thread, so the process may still fork afterwards. May be called from any thread.
 *
 * Errors: -EINVAL if `attr`, the configuration or the key file is invalid; -ENOMEM.
 */
RMSG_API int rmsg_context_create(const struct rmsg_context_attr *attr,
				 struct rmsg_context **context, struct rmsg_error *error);

/*
 * Starts the workers. If the context runs in the application's event loop, call this function on
 * that loop's thread. A child process that is forked after this call cannot use the context: calls
 * on the context return -ECHILD there.
 *
 * If log_file or admin_socket cannot be made, for example because its folder is missing, the
 * context logs a warning and runs without it. The log then goes to stderr.
 *
 * Errors:
 *   -EALREADY: the context has already been started.
 *   -EAGAIN: a thread could not be created.
 *   -EADDRINUSE: a socket that is in use already exists at the path in admin_socket.
 *   -EEXIST: a file that is not a socket exists at that path.
 *   -ENOMEM, -EMFILE, -ENFILE.
 */
RMSG_API int rmsg_context_start(struct rmsg_context *context, struct rmsg_error *error);

/*
 * Starts to shut the context down, and returns without waiting. The context stops every messenger,
 * which completes all outstanding sends, and releases the devices. It then calls `stopped` on a
 * worker as its last callback. `stopped` may be NULL. May be called from any thread.
 *
 * Errors:
 *   -EALREADY: the context is already stopping or has stopped.
 *   -ENOTCONN: the context has not been started.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_context_stop(struct rmsg_context *context, rmsg_call_fn stopped, void *arg);

/*
 * Frees a context and its messengers. Connection handles, retained messages, regions and timers
 * remain valid until the application releases them. `context` may be NULL. This function must not
 * be called from a callback.
 *
 * If the context is still running, this function stops it and waits until it has stopped. For a
 * context in the application's event loop, the remaining callbacks then run inside this call. To
 * avoid blocking the loop in that way, call rmsg_context_stop() first, and keep running the loop
 * until `stopped` is called.
 *
 * A context in the application's loop must be stopped first in two cases: if it is destroyed from a
 * thread other than the loop's thread, or if the loop supplies its own clock through
 * rmsg_loop_ops.now.
 *
 * Errors:
 *   -EBUSY: the function was called from a callback, or the context had to be stopped first and
 *     has not stopped yet.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_context_destroy(struct rmsg_context *context);

/* The resources that a context needs, for comparison with the resource limits of the process. */
struct rmsg_needs {
	size_t size;
	/*
	 * The bytes of locked memory that a messenger needs in order to start on RDMA, with the
	 * queues of one link on each device.
	 */
	uint64_t locked_to_start;
	/*
	 * The bytes of locked memory that are needed when all connections are open. Busy
	 * connections use more than this if the limits allow it.
	 */
	uint64_t locked;
	/*
	 * The number of file descriptors that are needed in the worst case, in which all
	 * connections migrate to new links at the same time.
	 */
	uint64_t descriptors;
	/*
	 * The part of `locked` that an adapter's driver locks for its queues. The estimate assumes
	 * the driver that locks the most. This memory counts against RLIMIT_MEMLOCK, but not
	 * against ms_async_rdma_memory_limit. Soft-RoCE, siw and Chelsio adapters lock none of it.
	 */
	uint64_t locked_for_queues;
};

/*
 * Estimates the resources for a context that runs its own threads and has `connections`
 * connections, spread evenly over `devices` RDMA devices. Pass 0 for `devices` if only TCP is used.
 * The estimate does not include memory that the application registers. It is computed from `conf`
 * alone, without examining the host, so it assumes the full ms_async_rdma_send_queue_len even where
 * a low limit on locked memory would shorten the default. May be called from any thread.
 *
 * Errors: -EINVAL if `needs->size` is too small; -ERANGE if `devices` exceeds 1,024.
 */
RMSG_API int rmsg_context_estimate(const struct rmsg_conf *conf, uint32_t devices,
				   uint32_t connections, struct rmsg_needs *needs);

/*
 * Receives one counter. `name` and `help` are static strings. If `gauge` is true, the value can
 * rise and fall. Otherwise it only rises.
 */
typedef void (*rmsg_counter_fn)(void *arg, const char *name, uint64_t value, bool gauge,
				const char *help);

/*
 * Calls `take` once for each of the library's counters, with the counter's sum over all workers.
 * May be called from any thread.
 */
RMSG_API void rmsg_context_counters(const struct rmsg_context *context, rmsg_counter_fn take,
				    void *arg);

/*
 * Reads the library's counter called `name`. May be called from any thread.
 *
 * Errors: -ENOENT if there is no such counter.
 */
RMSG_API int rmsg_context_counter(const struct rmsg_context *context, const char *name,
				  uint64_t *value);

/*
 * Formats a line as printf() does, and writes it to the context's log. May be called from any
 * thread. It does not wait for log_file or stderr. rmsg_context_destroy() and exit() wait until the
 * queued lines have been written. They give up after 2 s without a successful write, or after 10 s
 * in all.
 */
RMSG_API void rmsg_log(struct rmsg_context *context, enum rmsg_log_level level, const char *format,
		       ...) __attribute__((format(printf, 3, 4)));

/*
 * Opens log_file again and closes the file that was in use, as a daemon does on SIGHUP after its
 * log has been rotated. If the file cannot be opened, the log stays where it is. The function does
 * nothing if the log goes to a callback, if log_file is empty, or if the context has not been
 * started.
 *
 * May be called from any thread, but not from a signal handler. It waits for the file system, so do
 * not call it from a callback.
 *
 * Errors: those of open(2); -ECHILD.
 */
RMSG_API int rmsg_context_reopen_log(struct rmsg_context *context, struct rmsg_error *error);

#ifdef __cplusplus
}
#endif

#endif
