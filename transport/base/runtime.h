/* What a context's workers and transports share. */
#ifndef TRANSPORT_BASE_RUNTIME_H
#define TRANSPORT_BASE_RUNTIME_H

#include <rmsg/security.h>

#include "transport/base/log.h"
#include "transport/base/loop.h"
#include "transport/base/settings.h"

struct runtime {
	struct rmsg_conf *conf;
	struct settings settings;
	struct log log;
	enum rmsg_security security;
	/* NULL if links are open. */
	struct keyring *keyring;
	struct platform_jobs *jobs;
	struct region_pool *regions;
	/* What regions add to the counter rdma_pinned_bytes; any thread may change it. */
	_Atomic uint64_t pinned_regions;
	/* Rises whenever a link is short of a place, descriptors or memory. Any thread. */
	atomic_uint shortages;
	/* The first also runs what there is only one of: listeners, and watching the host. */
	struct loop *loops;
	uint32_t loop_count;
	/* The loops run on the library's threads, not the caller's. */
	bool own_threads;
	/*
	 * Anything that a loop must still attend to takes a hold: a job, a link, a device. The
	 * context has one until it is stopped. When the last goes, `drained` runs on the first
	 * loop.
	 */
	atomic_size_t holds;
	struct post drained;
};

static inline void runtime_hold(struct runtime *runtime)
{
	atomic_fetch_add(&runtime->holds, 1);
}

/* For a thread that has no hold of its own. False once the runtime has drained. */
static inline bool runtime_try_hold(struct runtime *runtime)
{
	size_t holds = atomic_load(&runtime->holds);

	while (holds)
		if (atomic_compare_exchange_weak(&runtime->holds, &holds, holds + 1))
			return true;
	return false;
}

static inline void runtime_release(struct runtime *runtime)
{
	if (atomic_fetch_sub(&runtime->holds, 1) == 1)
		loop_post(&runtime->loops[0], &runtime->drained);
}

#endif
