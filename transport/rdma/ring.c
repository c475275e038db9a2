/* Receive buffers: posting them, growing and shrinking their pool, and counting the lost ones. */
#include "transport/rdma/station.h"

/* With this many still missing after a whole round, they are worth a new SRQ. */
#define LOSSES_TO_RETIRE 16
#define CALM_SWEEPS_TO_SHRINK 3

static uint32_t post_batch(struct rdma_queue *queue, struct rdma_link *rdma, struct rdma_ring *ring)
{
	uint32_t size = queue->station->loop->runtime->settings.rdma.buffer_size;
	uint32_t count = MIN(ring->unposted->count, RDMA_BATCH);
	struct ibv_recv_wr requests[RDMA_BATCH];
	struct ibv_sge pieces[RDMA_BATCH];
	struct ibv_recv_wr *failed = requests;
	uint32_t posted = count;

	for (uint32_t i = 0; i < count; i++) {
		struct rdma_buffer *buffer = buffer_pop(ring->unposted);

		buffer->round = queue->doubt.round;
		pieces[i] = (struct ibv_sge){ (uintptr_t)buffer->bytes, size, buffer->lkey };
		requests[i] = (struct ibv_recv_wr){ .wr_id = (uintptr_t)buffer,
						    .next = i + 1 < count ? &requests[i + 1] : NULL,
						    .sg_list = &pieces[i],
						    .num_sge = 1 };
	}
	if (queue->srq ? ibv_post_srq_recv(queue->srq, requests, &failed) :
			 ibv_post_recv(rdma->qp, requests, &failed))
		posted = (uint32_t)(failed - requests);
	for (uint32_t i = posted; i < count; i++)
		buffer_push(ring->unposted, (struct rdma_buffer *)(uintptr_t)requests[i].wr_id);
	ring->posted += posted;
	count_up(&queue->station->loop->counters, rdma_srq_depth, posted);
	return count - posted;
}

/* What fails to post stays unposted and ungranted, until the next refill. */
void ring_refill(struct rdma_queue *queue, struct rdma_link *rdma)
{
	struct rdma_ring *ring = queue->srq ? &queue->ring : rdma->ring;

	while (ring->unposted->count && !post_batch(queue, rdma, ring))
		;
}

static void retire(struct rdma_queue *queue)
{
	struct rdma_link *rdma;

	queue->retiring = true;
	log_write(&queue->station->loop->runtime->log, RMSG_LOG_NOTICE,
		  "%s has lost %u receive buffers in teardowns; moving %u links to a new SRQ",
		  queue->station->device->name, queue->doubt.earlier, queue->link_count);
	queue_for_each_link(rdma, queue)
		path_fade(rdma);
}

static void begin_round(struct rdma_queue *queue)
{
	struct rdma_doubt *doubt = &queue->doubt;

	doubt->earlier = MIN(doubt->earlier, doubt->still_out);
	if (doubt->earlier >= MIN(LOSSES_TO_RETIRE, queue->pool.max / 4) && !queue->retiring)
		retire(queue);
	doubt->earlier += doubt->recent;
	doubt->recent = 0;
	doubt->round++;
	doubt->still_out = doubt->to_go = queue->ring.posted;
}

static void follow_doubt(struct rdma_queue *queue, const struct rdma_buffer *buffer)
{
	struct rdma_doubt *doubt = &queue->doubt;
	uint32_t before = doubt_count(doubt);

	doubt->still_out -= buffer->round != doubt->round;
	if (doubt->to_go <= 1 || !doubt->still_out)
		begin_round(queue);
	else
		doubt->to_go--;
	count_down(&queue->station->loop->counters, rdma_buffers_in_doubt,
		   (uint64_t)before - doubt_count(doubt));
}

void ring_note_possible_loss(struct rdma_queue *queue)
{
	bool first = !doubt_count(&queue->doubt);

	queue->doubt.recent++;
	if (first)
		begin_round(queue);
	count_up(&queue->station->loop->counters, rdma_buffers_in_doubt, 1);
}

static void come_home(struct rdma_queue *queue, struct rdma_buffer *buffer)
{
	struct rdma_chunk *chunk = buffer->chunk;

	buffer_push(&chunk->home, buffer);
	if (chunk->home.count < chunk->count)
		return;
	queue->leaving -= chunk->count;
	pool_drop_chunk(&queue->pool, chunk);
}

static struct rdma_ring *ring_of(struct rdma_queue *queue, const struct rdma_buffer *buffer)
{
	return buffer->owner ? buffer->owner->ring : &queue->ring;
}

void ring_note_completion(struct rdma_queue *queue, const struct rdma_buffer *buffer)
{
	ring_of(queue, buffer)->posted--;
	count_down(&queue->station->loop->counters, rdma_srq_depth, 1);
	if (unlikely(doubt_count(&queue->doubt)))
		follow_doubt(queue, buffer);
}

void ring_recycle(struct rdma_queue *queue, struct rdma_buffer *buffer)
{
	if (unlikely(buffer->chunk->leaving))
		come_home(queue, buffer);
	else
		buffer_push(ring_of(queue, buffer)->unposted, buffer);
}

uint32_t ring_spare(const struct rdma_queue *queue)
{
	uint32_t taken = queue->leaving + doubt_count(&queue->doubt) + queue->committed;

	return queue->pool.count > taken ? queue->pool.count - taken : 0;
}

static bool call_back_chunk(struct rdma_queue *queue)
{
	struct rdma_chunk *chunk = queue->pool.chunks;

	while (chunk && !chunk->leaving)
		chunk = chunk->next;
	if (!chunk)
		return false;
	while (chunk->home.count)
		buffer_push(&queue->pool.free, buffer_pop(&chunk->home));
	chunk->leaving = false;
	queue->leaving -= chunk->count;
	return true;
}

int ring_reserve(struct rdma_queue *queue, uint32_t count, bool for_speed, struct rmsg_error *error)
{
	int code = 0;

	while (!code && ring_spare(queue) < count) {
		if (call_back_chunk(queue))
			continue;
		if (for_speed)
			code = station_grow_for_speed(queue->station, &queue->pool) ? 0 : -ENOMEM;
		else
			code = pool_grow(&queue->pool, false, error);
	}
	if (queue->srq)
		ring_refill(queue, NULL);
	return code;
}

static bool has_owner(const struct rdma_chunk *chunk)
{
	for (uint32_t i = 0; i < chunk->count; i++)
		if (chunk->buffers[i].owner)
			return true;
	return false;
}

/* The oldest chunk always stays, and so does room for a few new links. */
static bool can_leave(const struct rdma_queue *queue, const struct rdma_chunk *chunk)
{
	return chunk->next && !chunk->leaving &&
	       ring_spare(queue) >= chunk->count + 2 * RDMA_CREDIT_FLOOR && !has_owner(chunk);
}

bool ring_shrink(struct rdma_queue *queue)
{
	struct rdma_chunk *next;

	queue->calm = queue->borrowers ? 0 : queue->calm + 1;
	if (queue->calm < CALM_SWEEPS_TO_SHRINK)
		return queue->pool.chunks && queue->pool.chunks->next;
	if (queue->srq)
		ring_refill(queue, NULL);
	if (queue->srq && queue->pool.free.count)
		return true;
	for (struct rdma_chunk *chunk = queue->pool.chunks; chunk; chunk = next) {
		next = chunk->next;
		if (!can_leave(queue, chunk))
			continue;
		if (queue->srq) {
			chunk->leaving = true;
			queue->leaving += chunk->count;
		} else {
			pool_drop_chunk(&queue->pool, chunk);
		}
	}
	queue->calm = 0;
	return false;
}
