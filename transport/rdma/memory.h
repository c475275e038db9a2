/* Registered buffers, in chunks, within ms_async_rdma_memory_limit. */
#ifndef TRANSPORT_RDMA_MEMORY_H
#define TRANSPORT_RDMA_MEMORY_H

#include "transport/rdma/host.h"

struct rdma_link;

struct rdma_buffer {
	struct rdma_buffer *next;
	uint8_t *bytes;
	uint32_t lkey;
	/* The round of doubt in which it was posted. */
	uint32_t round;
	struct rdma_chunk *chunk;
	/* The link whose private receive queue it serves, or NULL. */
	struct rdma_link *owner;
};

struct buffer_list {
	struct rdma_buffer *first;
	uint32_t count;
};

struct rdma_chunk {
	struct rdma_chunk *next;
	struct ibv_mr *mr;
	void *pages;
	size_t size;
	bool for_speed;
	/* A posted buffer cannot be taken back, so a chunk leaves as its buffers come home. */
	bool leaving;
	struct buffer_list home;
	uint32_t count;
	struct rdma_buffer buffers[];
};

/* One worker's. */
struct rdma_pool {
	struct rdma_device *device;
	struct loop *loop;
	bool receives;
	/* Newest first. */
	struct rdma_chunk *chunks;
	/* Of buffers, those that are leaving included; and the most there may be. */
	uint32_t count;
	uint32_t max;
	struct buffer_list free;
};

static inline void buffer_push(struct buffer_list *list, struct rdma_buffer *buffer)
{
	buffer->next = list->first;
	list->first = buffer;
	list->count++;
}

/* The list must not be empty. */
static inline struct rdma_buffer *buffer_pop(struct buffer_list *list)
{
	struct rdma_buffer *buffer = list->first;

	list->first = buffer->next;
	list->count--;
	return buffer;
}

/*
 * Adds a chunk to the free list. Memory that only buys speed has a smaller budget, so that it never
 * crowds out a new link's floor.
 */
int pool_grow(struct rdma_pool *pool, bool for_speed, struct rmsg_error *error);
/* None of its buffers may be with the device. Takes them off the free list. */
void pool_drop_chunk(struct rdma_pool *pool, struct rdma_chunk *chunk);
void pool_destroy(struct rdma_pool *pool);

/* What one device needs for that many links, spread evenly over the workers, before any borrows. */
uint64_t memory_for_links(const struct rdma_settings *settings, uint32_t workers, uint64_t links);

/* Counts a region as pinned, unless that would leave too little for new links. */
int memory_claim_region(struct rdma_host *host, size_t size, struct rmsg_error *error);

/* What one device needs before any link borrows. */
size_t memory_baseline(const struct runtime *runtime);
/* Tries whether the baseline of every open device can really be pinned. */
int memory_check(struct rdma_device *device, struct rmsg_error *error);
/* Adds the limit and the fix, if the failure of a verbs call may be for want of lockable memory. */
void memory_explain(const struct rdma_host *host, int code, struct rmsg_error *error);

#endif
