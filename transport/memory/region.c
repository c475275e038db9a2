#include "transport/memory/region.h"

#include <stdlib.h>
#include <string.h>

#define SWEEP_INTERVAL (2 * SECONDS)
/*
 * A new buffer costs page faults and a registration, which is several times the cost of filling it.
 * Unless room is short, a cached buffer therefore outlasts the gaps of an uneven load, such as that
 * of an OSD between the writes for which it is the primary.
 */
#define IDLE_SWEEPS_MAX 5
#define HUGE_PAGE ((size_t)2 << 20)
/* The range of the cache's limit, if ms_async_rdma_memory_limit is 0. */
#define CACHE_BYTES_MIN (UINT64_C(16) << 20)
#define CACHE_BYTES_MAX (UINT64_C(128) << 20)
/* A pop takes a few instructions, so a stack that stays busy for longer has a preempted holder. */
#define POP_ATTEMPTS 256

static size_t pool_class_size(unsigned int size_class)
{
	return ((size_t)REGION_ALIGNMENT << size_class / 2) / 2 * (2 + size_class % 2);
}

static unsigned int pool_class_of(size_t len)
{
	unsigned int size_class = 0;

	while (pool_class_size(size_class) < len)
		size_class++;
	return size_class;
}

static void pool_release(struct region_pool *pool)
{
	if (atomic_fetch_sub(&pool->references, 1) != 1)
		return;
	pthread_mutex_destroy(&pool->lock);
	pthread_mutex_destroy(&pool->registering);
	free(pool);
}

/* Takes a hold on the runtime and posts to the first loop. Returns false if the context stopped. */
static bool pool_post(struct region_pool *pool, struct post *post)
{
	struct runtime *runtime;
	bool running;

	pthread_mutex_lock(&pool->lock);
	runtime = pool->runtime;
	running = runtime && runtime_try_hold(runtime);
	/* The lock keeps the loop from being freed while this thread wakes it. */
	if (running)
		loop_post(runtime->loops, post);
	pthread_mutex_unlock(&pool->lock);
	return running;
}

static void region_free(struct rmsg_region *region)
{
	struct region_pool *pool = region->pool;

	if (region->released)
		region->released(region->released_arg);
	if (region->huge)
		platform_pages_free(region->bytes, region->len);
	free(region->headroom && !region->huge ? (void *)region->bytes : region);
	pool_release(pool);
}

static void region_deregister(struct rmsg_region *region, struct registration *registration)
{
	if (registration->handle)
		registration->undo(region, registration);
	registration->handle = NULL;
	registration->retry_at = 0;
	registration->device = NULL;
}

static void region_deregister_all(struct job *job)
{
	struct rmsg_region *region = container_of(job, struct rmsg_region, deregistering);

	pthread_mutex_lock(&region->pool->registering);
	for (size_t i = 0; i < REGION_DEVICES; i++)
		region_deregister(region, &region->registrations[i]);
	cds_list_del(&region->entry);
	pthread_mutex_unlock(&region->pool->registering);
}

static void region_on_deregistered(struct job *job)
{
	region_free(container_of(job, struct rmsg_region, deregistering));
}

static void region_on_unused(struct post *post)
{
	struct rmsg_region *region = container_of(post, struct rmsg_region, unused);
	struct runtime *runtime = region->pool->runtime;

	region->deregistering =
		(struct job){ .work = region_deregister_all, .done = region_on_deregistered };
	loop_submit(runtime->loops, &region->deregistering);
	runtime_release(runtime);
}

static void region_destroy(struct rmsg_region *region)
{
	region->unused.run = region_on_unused;
	if ((region->claimed || region->released) && pool_post(region->pool, &region->unused))
		return;
	/*
	 * A stopped context has closed its devices, so this only removes the region from the list.
	 */
	if (region->claimed)
		region_deregister_all(&region->deregistering);
	region_free(region);
}

static bool pool_stack_enter(struct pool_stack *stack)
{
	for (int i = 0; i < POP_ATTEMPTS && stack->top; i++)
		if (!stack->popping && !atomic_exchange(&stack->popping, true))
			return true;
	return false;
}

static void pool_stack_leave(struct pool_stack *stack)
{
	atomic_store_explicit(&stack->popping, false, memory_order_release);
}

static void pool_stack_push(struct pool_stack *stack, struct rmsg_region *region)
{
	struct rmsg_region *top = stack->top;

	do {
		region->next_cached = top;
	} while (!atomic_compare_exchange_weak(&stack->top, &top, region));
}

/* A buffer's header and alignment take about one more page. */
static size_t pool_footprint(const struct rmsg_region *region)
{
	return region->len + REGION_ALIGNMENT;
}

static struct rmsg_region *pool_take_cached(struct region_pool *pool, unsigned int size_class)
{
	struct pool_stack *stack = &pool->cache[size_class];
	struct rmsg_region *region;

	if (!pool_stack_enter(stack))
		return NULL;
	region = stack->top;
	while (region && !atomic_compare_exchange_weak(&stack->top, &region, region->next_cached))
		;
	pool_stack_leave(stack);
	if (region)
		pool->cached_bytes -= pool_footprint(region);
	return region;
}

/*
 * The last buffer may exceed the limit. Otherwise a stream of the largest messages would allocate
 * and register a new buffer for every message.
 */
static bool pool_put_cached(struct region_pool *pool, struct rmsg_region *region)
{
	if (atomic_fetch_add(&pool->cached_bytes, pool_footprint(region)) >= pool->cache_limit) {
		pool->cached_bytes -= pool_footprint(region);
		pool->short_of_room = true;
		return false;
	}
	pool_stack_push(&pool->cache[region->size_class], region);
	return true;
}

/* Frees the cached buffers that have already been unused in that many sweeps. */
static void pool_sweep(struct region_pool *pool, uint8_t idle_sweeps)
{
	for (struct pool_stack *stack = pool->cache; stack < pool->cache + POOL_CLASSES; stack++) {
		struct rmsg_region *next;

		if (!pool_stack_enter(stack))
			continue;
		next = atomic_exchange(&stack->top, NULL);
		pool_stack_leave(stack);
		for (struct rmsg_region *region = next; region; region = next) {
			next = region->next_cached;
			if (region->idle_sweeps >= idle_sweeps) {
				pool->cached_bytes -= pool_footprint(region);
				region_destroy(region);
			} else {
				region->idle_sweeps++;
				pool_stack_push(stack, region);
			}
		}
	}
}

static void pool_on_sweep(struct timer *timer)
{
	struct region_pool *pool = container_of(timer, struct region_pool, sweep);

	pool_sweep(pool, atomic_exchange(&pool->short_of_room, false) ? 1 : IDLE_SWEEPS_MAX);
	pool->sweep_planned = false;
	if (pool->cached_bytes && !atomic_exchange(&pool->sweep_planned, true))
		loop_timer_after(pool->runtime->loops, timer, SWEEP_INTERVAL);
}

static void pool_plan_sweep(struct post *post)
{
	struct region_pool *pool = container_of(post, struct region_pool, plan_sweep);

	loop_timer_after(pool->runtime->loops, &pool->sweep, SWEEP_INTERVAL);
	runtime_release(pool->runtime);
}

/*
 * Once the region is in the cache, another thread may free it and so drop its reference to the
 * pool. The in-use count keeps the pool alive until this function is done with it.
 */
static void region_recycle(struct rmsg_region *region)
{
	struct region_pool *pool = region->pool;
	bool cached;

	region->idle_sweeps = 0;
	if (!in_use_enter(&pool->caching)) {
		region_destroy(region);
		return;
	}
	cached = pool_put_cached(pool, region);
	if (cached && !pool->sweep_planned && !atomic_exchange(&pool->sweep_planned, true))
		pool_post(pool, &pool->plan_sweep);
	in_use_leave(&pool->caching);
	if (!cached)
		region_destroy(region);
}

void rmsg_region_release(struct rmsg_region *region)
{
	if (!region || atomic_fetch_sub(&region->references, 1) != 1)
		return;
	if (region->headroom)
		region_recycle(region);
	else
		region_destroy(region);
}

static void region_init(struct rmsg_region *region, struct region_pool *pool, void *bytes,
			size_t len)
{
	*region = (struct rmsg_region){ .bytes = bytes, .len = len, .pool = pool, .references = 1 };
	CDS_INIT_LIST_HEAD(&region->entry);
	atomic_fetch_add(&pool->references, 1);
}

struct rmsg_region *region_wrap(struct region_pool *pool, void *bytes, size_t len,
				rmsg_call_fn released, void *arg)
{
	struct rmsg_region *region = malloc(sizeof(*region));

	if (region) {
		region_init(region, pool, bytes, len);
		region->released = released;
		region->released_arg = arg;
	}
	return region;
}

/* The struct and the headroom follow the buffer in one allocation, unless it has huge pages. */
static struct rmsg_region *region_create_pooled(struct region_pool *pool, unsigned int size_class)
{
	size_t header = sizeof(struct rmsg_region) + REGION_HEADROOM_SIZE;
	size_t len = pool_class_size(size_class);
	void *bytes =
		pool->huge_pages && !(len % HUGE_PAGE) ? platform_pages_alloc(len, true) : NULL;
	struct rmsg_region *region;
	bool huge = bytes;

	if (!huge && posix_memalign(&bytes, REGION_ALIGNMENT, len + header))
		return NULL;
	region = huge ? malloc(header) : (void *)((uint8_t *)bytes + len);
	if (!region) {
		platform_pages_free(bytes, len);
		return NULL;
	}
	region_init(region, pool, bytes, len);
	region->headroom = region + 1;
	region->used = len;
	region->size_class = size_class;
	region->huge = huge;
	return region;
}

static struct rmsg_region *pool_take(struct region_pool *pool, size_t len)
{
	unsigned int size_class = pool_class_of(len);
	struct rmsg_region *region = pool_take_cached(pool, size_class);

	if (!region)
		return region_create_pooled(pool, size_class);
	atomic_store_explicit(&region->references, 1, memory_order_relaxed);
	return region;
}

/* The buffer may have held another peer's data, so none of its old bytes may remain. */
struct rmsg_region *region_alloc(struct region_pool *pool, size_t len)
{
	struct rmsg_region *region = pool_take(pool, len);

	if (!region)
		return NULL;
	if (region->used > len)
		memset(region->bytes + len, 0, region->used - len);
	atomic_store_explicit(&region->used, len, memory_order_relaxed);
	return region;
}

struct rmsg_region *region_alloc_uncleared(struct region_pool *pool, size_t len)
{
	struct rmsg_region *region = pool_take(pool, len);

	if (region && region->used < len)
		region->used = len;
	return region;
}

struct rmsg_region *region_alloc_zeroed(struct region_pool *pool, size_t len)
{
	struct rmsg_region *region = region_alloc(pool, len);

	if (!region)
		return NULL;
	memset(region->bytes, 0, len);
	region->used = region->len;
	return region;
}

void *rmsg_region_bytes(const struct rmsg_region *region, size_t *len)
{
	if (len)
		*len = region->len;
	return region->bytes;
}

static struct registration *region_find_slot(struct rmsg_region *region, const void *device,
					     uint64_t now)
{
	struct registration *unused = NULL;

	for (size_t i = REGION_DEVICES; i--;) {
		struct registration *slot = &region->registrations[i];

		if (slot->device == device)
			return slot->retry_at && slot->retry_at <= now ? slot : NULL;
		if (!slot->device)
			unused = slot;
	}
	return unused;
}

struct registration *region_claim(struct rmsg_region *region, void *device, uint64_t now)
{
	struct region_pool *pool = region->pool;
	struct registration *slot;

	if (!region_find_slot(region, device, now) || pthread_mutex_trylock(&pool->registering))
		return NULL;
	slot = region_find_slot(region, device, now);
	if (slot) {
		slot->retry_at = 0;
		slot->device = device;
		if (!region->claimed)
			cds_list_add_tail(&region->entry, &pool->registered);
		region->claimed = true;
	}
	pthread_mutex_unlock(&pool->registering);
	return slot;
}

void region_pool_forget(struct region_pool *pool, const void *device)
{
	struct rmsg_region *region;

	pthread_mutex_lock(&pool->registering);
	cds_list_for_each_entry(region, &pool->registered, entry)
		for (size_t i = 0; i < REGION_DEVICES; i++)
			if (region->registrations[i].device == device)
				region_deregister(region, &region->registrations[i]);
	pthread_mutex_unlock(&pool->registering);
}

static uint64_t pool_cache_limit(const struct settings *settings)
{
	if (settings->ms_async_rdma_memory_limit)
		return settings->ms_async_rdma_memory_limit / 4;
	return MAX(MIN(platform_memlock_limit() / 4, CACHE_BYTES_MAX), CACHE_BYTES_MIN);
}

struct region_pool *region_pool_create(struct runtime *runtime)
{
	struct region_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	pool->references = 1;
	pool->runtime = runtime;
	pool->huge_pages = runtime->settings.ms_async_rdma_enable_hugepage;
	pool->cache_limit = pool_cache_limit(&runtime->settings);
	pool->plan_sweep.run = pool_plan_sweep;
	pool->sweep.fire = pool_on_sweep;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_mutex_init(&pool->registering, NULL);
	CDS_INIT_LIST_HEAD(&pool->registered);
	return pool;
}

void region_pool_await_posts(struct region_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pthread_mutex_unlock(&pool->lock);
}

void region_pool_close(struct region_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->runtime = NULL;
	pthread_mutex_unlock(&pool->lock);
	in_use_close(&pool->caching);
	pool_sweep(pool, 0);
	pool_release(pool);
}
