/* How many receive buffers each link's peer may fill: a floor for all, and loans for the busy. */
#include "common/error.h"
#include "transport/rdma/station.h"

static void recommit(struct rdma_link *rdma)
{
	struct rdma_queue *queue = rdma->queue;
	uint32_t committed = MAX(rdma->target, rdma->granted);
	bool borrows = queue->srq && committed > RDMA_CREDIT_FLOOR;

	count_up(&rdma->loop->counters, rdma_credits_committed,
		 (uint64_t)committed - rdma->committed);
	queue->committed += committed - rdma->committed;
	queue->borrowers += (uint32_t)borrows - rdma->borrows;
	rdma->committed = committed;
	rdma->borrows = borrows;
	if (!borrows)
		rdma->recalled_at = 0;
}

static void set_target(struct rdma_link *rdma, uint32_t target)
{
	rdma->target = target;
	recommit(rdma);
}

static void take_private_buffers(struct rdma_link *rdma, uint32_t count)
{
	rdma->private_ring.unposted = &rdma->private_buffers;
	rdma->ring = &rdma->private_ring;
	while (count--) {
		struct rdma_buffer *buffer = buffer_pop(&rdma->queue->pool.free);

		buffer->owner = rdma;
		buffer_push(&rdma->private_buffers, buffer);
	}
}

static void return_private_buffers(struct rdma_link *rdma)
{
	struct rdma_pool *pool = &rdma->queue->pool;

	count_down(&rdma->loop->counters, rdma_srq_depth, rdma->ring->posted);
	for (struct rdma_chunk *chunk = pool->chunks; chunk; chunk = chunk->next) {
		for (uint32_t i = 0; i < chunk->count; i++) {
			if (chunk->buffers[i].owner != rdma)
				continue;
			chunk->buffers[i].owner = NULL;
			buffer_push(&pool->free, &chunk->buffers[i]);
		}
	}
}

int credits_attach(struct rdma_link *rdma, struct rmsg_error *error)
{
	struct rdma_queue *queue = rdma->queue;
	uint32_t floor = queue->srq ? RDMA_CREDIT_FLOOR : RDMA_PRIVATE_DEPTH;
	int code = ring_reserve(queue, floor, false, error);

	if (code) {
		/* So that there is room when the peer tries again. */
		if (code != -ENOSPC)
			credits_sweep(queue, true);
		return code;
	}
	rdma->ring = &queue->ring;
	if (!queue->srq)
		take_private_buffers(rdma, floor);
	set_target(rdma, floor);
	return 0;
}

/* A private queue's buffers stay the link's until it is gone. */
void credits_freeze(struct rdma_link *rdma)
{
	if (rdma->queue->srq)
		set_target(rdma, 0);
}

void credits_detach(struct rdma_link *rdma)
{
	/* Until it was up, the peer could send only a probe: one packet, which cannot be cut short.
	 */
	bool may_have_lost = rdma->queue->srq && rdma->was_up && rdma->granted;

	credits_consume(rdma, rdma->granted);
	set_target(rdma, 0);
	if (may_have_lost)
		ring_note_possible_loss(rdma->queue);
	if (!rdma->queue->srq)
		return_private_buffers(rdma);
}

bool credits_consume(struct rdma_link *rdma, uint32_t count)
{
	if (unlikely(count > rdma->granted))
		return false;
	rdma->granted -= count;
	rdma->ring->granted -= count;
	if (unlikely(rdma->committed > rdma->target))
		recommit(rdma);
	return true;
}

static uint32_t owed(const struct rdma_link *rdma)
{
	return rdma->target > rdma->granted ? rdma->target - rdma->granted : 0;
}

static uint32_t grantable(const struct rdma_link *rdma)
{
	uint32_t taken = rdma->ring->granted + doubt_count(&rdma->queue->doubt);

	return rdma->ring->posted > taken ? rdma->ring->posted - taken : 0;
}

uint32_t credits_grant(struct rdma_link *rdma)
{
	uint32_t count = owed(rdma);

	/* Posting waits until it is needed or the worker is idle, and so happens in batches. */
	if (grantable(rdma) < count) {
		ring_refill(rdma->queue, rdma);
		count = MIN(count, grantable(rdma));
	}
	rdma->granted += count;
	rdma->ring->granted += count;
	return count;
}

/* A send of credits costs the peer one, so answering a single one would echo for ever. */
bool credits_are_due(const struct rdma_link *rdma)
{
	return owed(rdma) >= MAX(rdma->target / 2, 2);
}

/* The links that borrow share evenly what the floors leave. */
static uint32_t fair_share(const struct rdma_link *rdma)
{
	const struct rdma_queue *queue = rdma->queue;
	uint32_t floors = queue->link_count * RDMA_CREDIT_FLOOR;
	uint32_t loanable = queue->pool.count > floors ? queue->pool.count - floors : 0;

	return RDMA_CREDIT_FLOOR + loanable / (queue->borrowers + !rdma->borrows);
}

void credits_lend_more(struct rdma_link *rdma)
{
	struct rdma_queue *queue = rdma->queue;
	uint32_t target = MIN(4 * rdma->target, queue->station->send_queue_len);

	if (!queue->srq || !rdma->open || queue->retiring || rdma->recalled_at)
		return;
	if (target > rdma->committed && ring_reserve(queue, target - rdma->committed, true, NULL))
		target = MIN(target, rdma->committed + ring_spare(queue));
	/* When buffers are short, this is also where a large loan is cut back. */
	if (ring_spare(queue) + rdma->committed < target + RDMA_CREDIT_FLOOR)
		target = MIN(target, fair_share(rdma));
	set_target(rdma, MAX(target, RDMA_CREDIT_FLOOR));
	station_plan_sweep(queue->station);
}

static void recall(struct rdma_link *rdma)
{
	set_target(rdma, RDMA_CREDIT_FLOOR);
	if (!rdma->borrows)
		return;
	rdma->recalled_at = loop_now(rdma->loop);
	rdma->recall_due = true;
	loop_defer(rdma->loop, &rdma->control);
}

static void review_loan(struct rdma_link *rdma, bool all)
{
	uint64_t deadline = rdma->loop->runtime->settings.keepalive_timeout;

	if (rdma->recalled_at) {
		if (loop_now(rdma->loop) - rdma->recalled_at > deadline + SECONDS)
			link_fail(rdma->link, RMSG_CAUSE_SILENT,
				  "the peer did not return its borrowed receive buffers within "
				  "ms_keepalive_timeout");
	} else if (all || rdma->frames_since_sweep < rdma->committed) {
		recall(rdma);
	} else if (rdma->target > fair_share(rdma)) {
		set_target(rdma, fair_share(rdma));
	}
	rdma->frames_since_sweep = 0;
}

bool credits_sweep(struct rdma_queue *queue, bool all)
{
	struct rdma_link *rdma;

	if (!queue->borrowers)
		return false;
	queue_for_each_link(rdma, queue) {
		if (rdma->borrows && rdma_link_is_live(rdma))
			review_loan(rdma, all);
	}
	return true;
}
