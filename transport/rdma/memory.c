#include "transport/rdma/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/numa.h"
#include "transport/rdma/station.h"

#define KIB UINT64_C(1024)
#define CHUNK_BYTES (256 * KIB)
#define CHUNK_BUFFERS_MIN 4
#define HUGE_PAGE (2048 * KIB)
#define SMALL_PAGE (4 * KIB)

/* Buffers start on a cache line, whatever their size. */
static size_t stride(const struct rdma_settings *settings)
{
	return roundup((size_t)settings->buffer_size, (size_t)64);
}

static size_t round_to_pages(const struct rdma_settings *settings, size_t bytes)
{
	size_t page = settings->huge_pages ? HUGE_PAGE : SMALL_PAGE;

	return roundup(bytes, page);
}

static size_t chunk_bytes(const struct rdma_settings *settings)
{
	return round_to_pages(settings, MAX(CHUNK_BYTES, CHUNK_BUFFERS_MIN * stride(settings)));
}

uint64_t memory_for_links(const struct rdma_settings *settings, uint32_t workers, uint64_t links)
{
	uint64_t floor = settings->use_srq ? RDMA_CREDIT_FLOOR : RDMA_PRIVATE_DEPTH;
	uint64_t buffers = howmany(links, workers) * floor;
	uint64_t receiving = howmany(buffers, chunk_bytes(settings) / stride(settings));

	return workers * (1 + MAX(receiving, 1)) * chunk_bytes(settings);
}

size_t memory_baseline(const struct runtime *runtime)
{
	return memory_for_links(&runtime->settings.rdma, runtime->loop_count, 0);
}

void memory_explain(const struct rdma_host *host, int code, struct rmsg_error *error)
{
	if (host->memlock != UINT64_MAX && (code == -ENOMEM || code == -EPERM || code == -EAGAIN))
		error_append(error,
			     "; the limit on locked memory is %" PRIu64
			     " KiB. Raise it with ulimit -l, or LimitMEMLOCK= in a systemd unit",
			     host->memlock / KIB);
}

/* Takes as much of `wanted` as fits under `limit`, if that is at least `least`. */
static uint64_t claim(_Atomic uint64_t *used, uint64_t least, uint64_t wanted, uint64_t limit)
{
	uint64_t before = atomic_load(used);

	while (before + least <= limit) {
		uint64_t taken = MIN(wanted, limit - before);

		if (atomic_compare_exchange_weak(used, &before, before + taken))
			return taken;
	}
	return 0;
}

static bool claim_bytes(struct rdma_host *host, size_t size, bool for_speed)
{
	uint64_t limit = host->runtime->settings.rdma.memory_limit;

	if (!for_speed)
		return claim(&host->pinned, size, size, limit);
	if (!claim(&host->pinned_for_speed, size, size, MIN(limit / 6, host->memlock / 4)))
		return false;
	if (claim(&host->pinned, size, size, MIN(limit, host->memlock) / 4 * 3))
		return true;
	host->pinned_for_speed -= size;
	return false;
}

int memory_claim_region(struct rdma_host *host, size_t size, struct rmsg_error *error)
{
	uint64_t limit = host->runtime->settings.rdma.memory_limit;

	if (claim(&host->pinned, size, size, MIN(limit, host->memlock) / 4 * 3))
		return 0;
	error_write(error,
		    "%" PRIu64 " KiB is pinned, and a quarter of the limit is kept for new links",
		    host->pinned / KIB);
	if (host->memlock < limit)
		memory_explain(host, -ENOMEM, error);
	else
		error_append(error, "; ms_async_rdma_memory_limit is %" PRIu64 " KiB. Raise it",
			     limit / KIB);
	return -ENOMEM;
}

static void *allocate_pages(struct rdma_host *host, size_t size)
{
	bool huge = host->runtime->settings.rdma.huge_pages;
	void *pages = platform_pages_alloc(size, huge);

	if (pages || !huge)
		return pages;
	if (!atomic_exchange(&host->told_of_huge_pages, true))
		log_write(
			&host->runtime->log, RMSG_LOG_WARNING,
			"ms_async_rdma_enable_hugepage is set, but no huge page is free, so small "
			"pages are used; raise vm.nr_hugepages");
	return platform_pages_alloc(size, false);
}

static void free_chunk(struct rdma_pool *pool, struct rdma_chunk *chunk)
{
	struct rdma_host *host = pool->device->host;

	if (chunk->mr) {
		ibv_dereg_mr(chunk->mr);
		count_down(&pool->loop->counters, rdma_pinned_bytes, chunk->size);
	}
	if (chunk->pages)
		platform_pages_free(chunk->pages, chunk->size);
	host->pinned -= chunk->size;
	if (chunk->for_speed)
		host->pinned_for_speed -= chunk->size;
	if (pool->receives)
		host->receive_buffers -= chunk->count;
	free(chunk);
}

static int pin(struct rdma_pool *pool, struct rdma_chunk *chunk, bool for_speed,
	       struct rmsg_error *error)
{
	struct rdma_host *host = pool->device->host;
	const struct rdma_settings *settings = &host->runtime->settings.rdma;
	size_t size = round_to_pages(settings, chunk->count * stride(settings));
	int code;

	if (!claim_bytes(host, size, for_speed))
		return error_set(error, -ENOMEM,
				 "%zu KiB more would pass ms_async_rdma_memory_limit, %" PRIu64
				 " KiB; raise it",
				 size / 1024, settings->memory_limit / KIB);
	chunk->size = size;
	chunk->for_speed = for_speed;
	chunk->pages = allocate_pages(host, size);
	if (!chunk->pages)
		return error_set(error, -ENOMEM, "out of memory");
	numa_place_pages(pool->device, chunk->pages, size);
	chunk->mr = ibv_reg_mr(pool->device->pd, chunk->pages, size, IBV_ACCESS_LOCAL_WRITE);
	if (chunk->mr) {
		count_up(&pool->loop->counters, rdma_pinned_bytes, size);
		return 0;
	}
	code = verbs_errno(0);
	error_write(error, "pinning %" PRIu64 " KiB in all, on %s: %s", host->pinned / KIB,
		    pool->device->name, strerror(-code));
	memory_explain(host, code, error);
	return code;
}

int pool_grow(struct rdma_pool *pool, bool for_speed, struct rmsg_error *error)
{
	struct rdma_host *host = pool->device->host;
	const struct rdma_settings *settings = &host->runtime->settings.rdma;
	uint32_t cap = settings->receive_buffers ? settings->receive_buffers : UINT32_MAX;
	uint32_t count =
		(uint32_t)MIN(chunk_bytes(settings) / stride(settings), pool->max - pool->count);
	struct rdma_chunk *chunk;
	int code;

	if (!count)
		return error_set(error, -ENOSPC, "the queue is full");
	chunk = calloc(1, sizeof(*chunk) + count * sizeof(*chunk->buffers));
	if (!chunk)
		return error_set(error, -ENOMEM, "out of memory");
	/* Under a small cap, one worker must not take every buffer. */
	if (pool->receives)
		count = (uint32_t)claim(&host->receive_buffers, 1,
					MIN(count, MAX(cap / host->runtime->loop_count / 4, 1)),
					for_speed ? cap / 2 : cap);
	chunk->count = count;
	code = count ? pin(pool, chunk, for_speed, error) :
		       error_set(error, -ENOMEM,
				 "all %u of ms_async_rdma_receive_buffers are in use; raise it",
				 cap);
	if (code) {
		free_chunk(pool, chunk);
		return code;
	}
	for (uint32_t i = count; i--;) {
		chunk->buffers[i] = (struct rdma_buffer){
			.bytes = (uint8_t *)chunk->pages + i * stride(settings),
			.lkey = chunk->mr->lkey,
			.chunk = chunk,
		};
		buffer_push(&pool->free, &chunk->buffers[i]);
	}
	chunk->next = pool->chunks;
	pool->chunks = chunk;
	pool->count += count;
	return 0;
}

void pool_drop_chunk(struct rdma_pool *pool, struct rdma_chunk *chunk)
{
	struct rdma_buffer **buffer = &pool->free.first;
	struct rdma_chunk **at = &pool->chunks;

	while (*buffer) {
		if ((*buffer)->chunk == chunk) {
			*buffer = (*buffer)->next;
			pool->free.count--;
		} else {
			buffer = &(*buffer)->next;
		}
	}
	while (*at != chunk)
		at = &(*at)->next;
	*at = chunk->next;
	pool->count -= chunk->count;
	free_chunk(pool, chunk);
}

void pool_destroy(struct rdma_pool *pool)
{
	pool->free = (struct buffer_list){ 0 };
	while (pool->chunks)
		pool_drop_chunk(pool, pool->chunks);
}

static uint64_t need_of_open_devices(struct rdma_host *host)
{
	const struct cds_list_head *entry;
	uint64_t need = 0;

	pthread_mutex_lock(&host->lock);
	for (entry = host->devices.next; entry != &host->devices; entry = entry->next)
		need += memory_baseline(host->runtime);
	pthread_mutex_unlock(&host->lock);
	return need;
}

static int try_pinning(const struct rdma_device *device, size_t size)
{
	void *pages = platform_pages_alloc(size, false);
	struct ibv_mr *mr;
	int code = 0;

	if (!pages)
		return -ENOMEM;
	mr = ibv_reg_mr(device->pd, pages, size, IBV_ACCESS_LOCAL_WRITE);
	if (mr)
		ibv_dereg_mr(mr);
	else
		code = verbs_errno(0);
	platform_pages_free(pages, size);
	return code;
}

int memory_check(struct rdma_device *device, struct rmsg_error *error)
{
	struct rdma_host *host = device->host;
	const struct runtime *runtime = host->runtime;
	uint64_t need = need_of_open_devices(host);
	uint64_t pinned = host->pinned;
	int code = -ENOMEM;

	error_write(error,
		    "RDMA needs %" PRIu64 " KiB of locked memory to begin with, and three buffers "
		    "more for each further peer (ms_async_op_threads = %u, "
		    "ms_async_rdma_buffer_size = %u)",
		    need / KIB, runtime->loop_count, runtime->settings.rdma.buffer_size);
	if (need > runtime->settings.rdma.memory_limit) {
		error_append(error, "; ms_async_rdma_memory_limit is %" PRIu64 " KiB. Raise it",
			     runtime->settings.rdma.memory_limit / KIB);
		return code;
	}
	if (need <= host->memlock)
		code = need > pinned ? try_pinning(device, need - pinned) : 0;
	if (!code)
		return 0;
	if (need <= host->memlock)
		error_append(error, "; %s says: %s", device->name, strerror(-code));
	memory_explain(host, code, error);
	return -ENOMEM;
}
