/* A completion queue with its SRQ, and polling it. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/numa.h"
#include "transport/rdma/station.h"

/* Room in an SRQ for loans, beyond its links' floors. */
#define LOAN_ROOM 512

struct rdma_link *queue_link_by_tag(const struct rdma_queue *queue, uint32_t tag)
{
	uint32_t slot = tag & ((1U << RDMA_SLOT_BITS) - 1);
	struct rdma_link *rdma = slot < queue->link_max ? queue->slots[slot] : NULL;

	return rdma && rdma->own.tag == tag ? rdma : NULL;
}

/* Slow, and needed only for failures. No number stands twice: a link drains before it leaves. */
struct rdma_link *queue_link_by_qp(const struct rdma_queue *queue, uint32_t qp_number)
{
	struct rdma_link *rdma;

	queue_for_each_link(rdma, queue) {
		if (rdma->own.qp_number == qp_number)
			return rdma;
	}
	return NULL;
}

static void take_send(struct rdma_queue *queue, const struct ibv_wc *completion)
{
	struct rdma_link *rdma = queue_link_by_tag(queue, (uint32_t)completion->wr_id >> 2 &
								  ((1U << RDMA_TAG_BITS) - 1));

	if (unlikely(!rdma))
		return;
	if (unlikely(completion->wr_id & RDMA_WR_MARKER)) {
		rdma->marker_done = true;
		teardown_advance(rdma);
	} else if (unlikely(completion->status != IBV_WC_SUCCESS)) {
		rdma_link_completion_failed(rdma, completion);
	} else {
		frames_sent(rdma, (uint32_t)(completion->wr_id >> 32));
	}
}

static void take_receive(struct rdma_queue *queue, const struct ibv_wc *completion)
{
	struct rdma_buffer *buffer = (struct rdma_buffer *)(uintptr_t)completion->wr_id;

	ring_note_completion(queue, buffer);
	if (likely(completion->status == IBV_WC_SUCCESS)) {
		frames_received(queue, buffer->bytes, completion);
	} else {
		struct rdma_link *rdma = queue_link_by_qp(queue, completion->qp_num);

		if (rdma) {
			credits_consume(rdma, 1);
			rdma_link_completion_failed(rdma, completion);
		}
	}
	ring_recycle(queue, buffer);
}

static int poll_batch(struct rdma_queue *queue)
{
	struct ibv_wc completions[RDMA_BATCH];
	int count = ibv_poll_cq(queue->cq, RDMA_BATCH, completions);

	if (unlikely(count < 0))
		device_report_failure(queue->station->device);
	for (int i = 0; i < count; i++) {
		if (completions[i].wr_id & RDMA_WR_SEND)
			take_send(queue, &completions[i]);
		else
			take_receive(queue, &completions[i]);
	}
	return count;
}

/* It ends: credits are granted only at the end of a turn, so peers soon run out of them. */
void queue_drain(struct rdma_queue *queue)
{
	while (poll_batch(queue) == RDMA_BATCH)
		;
	loop_poll(queue->station->loop, &queue->poller);
}

static bool poll(struct poller *poller)
{
	return poll_batch(container_of(poller, struct rdma_queue, poller)) > 0;
}

static void arm(struct poller *poller)
{
	struct rdma_queue *queue = container_of(poller, struct rdma_queue, poller);

	if (queue->srq)
		ring_refill(queue, NULL);
	if (queue->armed)
		return;
	queue->armed = true;
	if (unlikely(ibv_req_notify_cq(queue->cq, 0)))
		device_report_failure(queue->station->device);
}

void queue_destroy(struct rdma_queue *queue)
{
	struct counters *counters = &queue->station->loop->counters;

	poller_cancel(&queue->poller);
	if (queue->srq) {
		ibv_destroy_srq(queue->srq);
		count_down(counters, rdma_srqs, 1);
		count_down(counters, rdma_srq_depth, queue->ring.posted);
		count_down(counters, rdma_buffers_in_doubt, doubt_count(&queue->doubt));
	}
	if (queue->cq) {
		if (queue->unacked_events)
			ibv_ack_cq_events(queue->cq, queue->unacked_events);
		ibv_destroy_cq(queue->cq);
	}
	pool_destroy(&queue->pool);
	cds_list_del(&queue->entry);
	free(queue);
}

/*
 * When a queue pair fails, every request on it completes, signalled or not. So the CQ has room for
 * all the receives and all the sends at once, and the device's limits bound the links.
 */
static void plan_size(const struct rdma_station *station, uint32_t *links, uint32_t *depth)
{
	const struct rdma_device *device = station->device;
	uint32_t entries = (uint32_t)device->attr.max_cqe;
	uint32_t per_link = station->send_queue_len + 1;
	uint32_t floor = device->use_srq ? RDMA_CREDIT_FLOOR + 1 : RDMA_PRIVATE_DEPTH;
	uint32_t deepest = station->loop->runtime->settings.rdma.receive_queue_len;

	*links = MAX(MIN(*links, entries / (per_link + floor)), 1);
	*depth = *links * floor;
	if (!device->use_srq)
		return;
	deepest = MIN(deepest, (uint32_t)device->attr.max_srq_wr);
	*links = MAX(MIN(*links, deepest / floor), 1);
	*depth = MIN(MIN(*links * floor + LOAN_ROOM, deepest), entries - *links * per_link);
}

static int create_verbs(struct rdma_queue *queue, uint32_t depth)
{
	struct rdma_station *station = queue->station;
	struct ibv_context *verbs = station->device->verbs;
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth, .max_sge = 1 } };
	uint32_t entries = depth + queue->link_max * (station->send_queue_len + 1);
	int vector = numa_vector(station->device, station->loop->index);

	queue->cq = ibv_create_cq(verbs, (int)entries, queue, station->channel, vector);
	if (!queue->cq)
		return verbs_errno(0);
	if (!station->device->use_srq)
		return 0;
	queue->srq = ibv_create_srq(station->device->pd, &init);
	if (!queue->srq)
		return verbs_errno(0);
	count_up(&station->loop->counters, rdma_srqs, 1);
	return 0;
}

int queue_create(struct rdma_station *station, uint32_t links, struct rdma_queue **out,
		 struct rmsg_error *error)
{
	struct rdma_queue *queue;
	uint32_t depth;
	int code;

	plan_size(station, &links, &depth);
	queue = calloc(1, sizeof(*queue) + links * sizeof(struct rdma_link *));
	if (!queue)
		return error_set(error, -ENOMEM, "out of memory");
	queue->station = station;
	queue->link_max = links;
	queue->poller = (struct poller){ .poll = poll, .arm = arm };
	queue->pool = (struct rdma_pool){
		.device = station->device, .loop = station->loop, .receives = true, .max = depth
	};
	queue->ring.unposted = &queue->pool.free;
	cds_list_add_tail(&queue->entry, &station->queues);
	code = create_verbs(queue, depth);
	if (code) {
		queue_destroy(queue);
		error_write(error, "making a queue on %s: %s", station->device->name,
			    strerror(-code));
		memory_explain(station->device->host, code, error);
		return code;
	}
	loop_poll(station->loop, &queue->poller);
	*out = queue;
	return 0;
}
