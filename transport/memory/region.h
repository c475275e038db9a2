/* Memory regions that transports may register, and the pool of buffers. All are thread-safe. */
#pragma once

#include <rmsg/region.h>

#include "transport/base/in_use.h"
#include "transport/base/runtime.h"

#define REGION_ALIGNMENT 4096
/* The most devices with which a region is registered. Any further device copies the data. */
#define REGION_DEVICES 4
/* Space beside a pooled buffer for the message whose data the buffer holds. */
#define REGION_HEADROOM_SIZE 2048
/* The size classes are 4 KiB, 6 KiB, 8 KiB, 12 KiB and so on, up to 2 GiB. */
#define POOL_CLASSES 39

/*
 * A region's registration with one device. It is claimed and released under the pool's
 * `registering` lock. A worker that finds its device here may use `handle` without the lock.
 */
struct registration {
	void *_Atomic device;
	/* NULL while the registration is in progress, or if it failed. */
	void *_Atomic handle;
	/* When a failed registration may be retried, or 0. */
	_Atomic uint64_t retry_at;
	void (*undo)(struct rmsg_region *region, struct registration *registration);
};

struct rmsg_region {
	uint8_t *bytes;
	size_t len;
	struct region_pool *pool;
	atomic_size_t references;
	struct registration registrations[REGION_DEVICES];
	/* In the pool's `registered` list, once `claimed` is set. */
	struct cds_list_head entry;
	bool claimed;

	/* The fields of a pooled buffer. `headroom` is NULL in any other region. */
	void *headroom;
	/* The bytes from this offset to the end are known to be zero. */
	atomic_size_t used;
	unsigned int size_class;
	bool huge;
	/* The number of sweeps that have found the buffer in the cache since its last use. */
	uint8_t idle_sweeps;
	struct rmsg_region *next_cached;

	rmsg_call_fn released;
	void *released_arg;
	struct post unused;
	struct job deregistering;
};

/*
 * The cached buffers of one size class, most recently used first. Any thread may push at any time,
 * but only the one that has set `popping` may pop, which rules out the ABA problem.
 */
struct pool_stack {
	struct rmsg_region *_Atomic top;
	atomic_bool popping;
};

/* The pool is freed when its context and all of its regions are gone. */
struct region_pool {
	atomic_size_t references;
	pthread_mutex_t lock;
	/* NULL once the context is being destroyed. */
	struct runtime *runtime;
	/* Held during deregistration, which can be slow. */
	pthread_mutex_t registering;
	struct cds_list_head registered;
	bool huge_pages;

	uint64_t cache_limit;
	_Atomic uint64_t cached_bytes;
	struct pool_stack cache[POOL_CLASSES];
	struct in_use caching;
	/* Since the last sweep, the cache has refused a buffer or a registration has failed. */
	atomic_bool short_of_room;
	atomic_bool sweep_planned;
	struct post plan_sweep;
	struct timer sweep;
};

struct region_pool *region_pool_create(struct runtime *runtime);
/* Waits for any thread that is still waking a loop, after the runtime has drained. Accepts NULL. */
void region_pool_await_posts(struct region_pool *pool);
/* Empties the cache and drops the context's reference, after the loops have ended. Accepts NULL. */
void region_pool_close(struct region_pool *pool);

/*
 * Each returns a region with one reference, or NULL if out of memory. The caller of region_alloc()
 * must overwrite all of the first `len` bytes. The rest of the buffer is zero. An uncleared buffer
 * keeps its old contents there too, so it must never be shown to the application.
 */
struct rmsg_region *region_alloc(struct region_pool *pool, size_t len);
struct rmsg_region *region_alloc_uncleared(struct region_pool *pool, size_t len);
struct rmsg_region *region_alloc_zeroed(struct region_pool *pool, size_t len);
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

/* Returns the device's handle for the region, or NULL if the region is not registered with it. */
static inline void *region_handle(struct rmsg_region *region, const void *device)
{
	for (size_t i = 0; i < REGION_DEVICES; i++)
		if (region->registrations[i].device == device)
			return region->registrations[i].handle;
	return NULL;
}

/*
 * Makes the caller responsible for registering the region, after which it must set `handle` or
 * `retry_at`. Returns NULL if a registration is in progress or failed recently, if no slot is free,
 * or if the lock is busy.
 */
struct registration *region_claim(struct rmsg_region *region, void *device, uint64_t now);
/* Deregisters all regions from a device that is no longer in use. */
void region_pool_forget(struct region_pool *pool, const void *device);
