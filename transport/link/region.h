/* Memory that transports may register, and the pool that hands it out. Any thread. */
#ifndef TRANSPORT_LINK_REGION_H
#define TRANSPORT_LINK_REGION_H

#include <rmsg/region.h>

#include "transport/base/gate.h"
#include "transport/base/runtime.h"

#define REGION_ALIGNMENT 4096
/* The most devices that one region is registered with. With more, the others copy. */
#define REGION_DEVICES 4
/* Room beside a pooled buffer for the message that it holds the data of. */
#define REGION_ANNEX_SIZE 2048
/* Sizes from 4 KiB to 2 GiB, in steps of a half and a whole power of two. */
#define POOL_CLASSES 39
#define POOL_SLOTS 32

/* Claimed and undone under the pool's `registering`. A worker that finds its device here may use
 * `handle`. */
struct registration {
	void *_Atomic device;
	/* NULL while it is being made, or if that failed. */
	void *_Atomic handle;
	/* After a failure, when to try again; else 0. */
	_Atomic uint64_t retry_at;
	void (*undo)(struct rmsg_region *region, struct registration *registration);
};

struct rmsg_region {
	uint8_t *bytes;
	size_t len;
	struct region_pool *pool;
	atomic_size_t references;
	struct registration registrations[REGION_DEVICES];
	/* Among the pool's regions that a device may have. */
	struct cds_list_head entry;
	bool claimed;

	/* Of a pooled one. */
	void *annex;
	unsigned int size_class;
	bool huge;
	/* A sweep has found it unused. */
	bool stale;

	rmsg_call_fn released;
	void *released_arg;
	struct post unused;
	struct job undoing;
};

/* It lives as long as its context or any region. */
struct region_pool {
	atomic_size_t references;
	pthread_mutex_t lock;
	/* NULL once the context is being destroyed. */
	struct runtime *runtime;
	/* Held while a registration is undone, which may take long. */
	pthread_mutex_t registering;
	struct cds_list_head registered;
	bool huge_pages;

	uint64_t cache_limit;
	_Atomic uint64_t cached_bytes;
	struct rmsg_region *_Atomic cache[POOL_CLASSES][POOL_SLOTS];
	struct gate caching;
	atomic_bool sweep_planned;
	struct post plan_sweep;
	struct timer sweep;
};

struct region_pool *region_pool_create(struct runtime *runtime);
/* Once the runtime has drained: waits for a thread that is still waking a loop. NULL is allowed. */
void region_pool_await_posts(struct region_pool *pool);
/* Once the loops have ended. NULL is allowed. */
void region_pool_close(struct region_pool *pool);

/* Each gives one reference, or NULL if out of memory. */
struct rmsg_region *region_alloc(struct region_pool *pool, size_t len);
struct rmsg_region *region_wrap(struct region_pool *pool, void *bytes, size_t len,
				rmsg_call_fn released, void *arg);

static inline struct rmsg_region *region_retain(struct rmsg_region *region)
{
	atomic_fetch_add(&region->references, 1);
	return region;
}

static inline bool region_holds(const struct rmsg_region *region, const void *bytes, size_t len)
{
	return len <= region->len &&
	       (uintptr_t)bytes - (uintptr_t)region->bytes <= region->len - len;
}

/* What the device gave for the region, or NULL. */
static inline void *region_handle(struct rmsg_region *region, const void *device)
{
	for (size_t i = 0; i < REGION_DEVICES; i++)
		if (region->registrations[i].device == device)
			return region->registrations[i].handle;
	return NULL;
}

/*
 * Gives the caller the job of registering the region, unless that is under way, has lately failed,
 * or would mean waiting for the lock. The caller then sets `handle` or `retry_at`.
 */
struct registration *region_claim(struct rmsg_region *region, void *device, uint64_t now);
/* Undoes every registration with a device that nothing is using any more. */
void region_pool_forget(struct region_pool *pool, const void *device);

#endif
