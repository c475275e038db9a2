/*
 * Running a context in the caller's own event loop. The loop's thread is the context's only worker,
 * and makes every call here:
 *
 *	for (;;) {
 *		int64_t ns = rmsg_loop_prepare(context);
 *
 *		wait at most ns for the watched descriptors;
 *		for each that is ready
 *			rmsg_loop_ready(context, fd, events);
 *	}
 *
 * The library keeps its own timers, and wakes the loop from other threads through a descriptor.
 */
#ifndef RMSG_LOOP_H
#define RMSG_LOOP_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_context;

enum rmsg_io {
	RMSG_READABLE = 1,
	RMSG_WRITABLE = 2,
};

struct rmsg_loop_ops {
	size_t size;
	/*
	 * Changes what `fd` is watched for, from `before` to `events`: masks of enum rmsg_io, where
	 * 0 is not watched. Level-triggered. Returns 0 or a negative errno; stopping must not fail.
	 */
	int (*watch)(void *arg, int fd, unsigned int before, unsigned int events);
	/* Optional: a monotonic clock in nanoseconds. NULL means CLOCK_MONOTONIC. */
	uint64_t (*now)(void *arg);
	/*
	 * Optional, for a loop with no hook that runs before it sleeps: there is new work, so call
	 * rmsg_loop_prepare() soon, but not from within this call.
	 */
	void (*schedule)(void *arg);
};

/*
 * Runs the timers that are due, polls the devices, and flushes the sends made since the last call.
 * Returns the nanoseconds for which the loop may sleep: 0 while spinning, -1 for no limit.
 */
RMSG_API int64_t rmsg_loop_prepare(struct rmsg_context *context);

/*
 * Reports a ready descriptor; report an error or hang-up as both readable and writable. A report
 * for one that is no longer watched, or not ready after all, does no harm.
 */
RMSG_API void rmsg_loop_ready(struct rmsg_context *context, int fd, unsigned int events);

#ifdef __cplusplus
}
#endif

#endif
