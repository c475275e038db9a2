/* One worker's share of a device: which queue a link goes on, and when queues come and go. */
#include "transport/rdma/station.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/numa.h"

#define SWEEP_INTERVAL SECONDS
#define GROW_RETRY_DELAY (100 * MILLISECONDS)
/* A queue's CQ has room for all of its links' requests, so the first is small and later ones grow.
 */
#define FIRST_QUEUE_LINKS 64
#define EVENTS_PER_ACK 64

struct rdma_station *station_find(struct rdma_worker *worker, const struct rdma_device *device)
{
	struct rdma_station *station;

	cds_list_for_each_entry(station, &worker->stations, entry)
		if (station->device == device)
			return station;
	return NULL;
}

static void fail_all(struct rdma_station *station)
{
	struct rdma_queue *queue;
	struct rdma_link *rdma;

	cds_list_for_each_entry(queue, &station->queues, entry) {
		queue_for_each_link(rdma, queue) {
			path_fade(rdma);
			if (rdma->link)
				link_fail(rdma->link, RMSG_CAUSE_NO_PATH,
					  "%s has been removed, or has failed",
					  station->device->name);
			else
				teardown_advance(rdma);
		}
	}
}

/* The watch is level-triggered, so one read is enough, and saves the one that would find nothing.
 */
static void on_event(struct watch *watch, unsigned int events)
{
	struct rdma_station *station = container_of(watch, struct rdma_station, events);
	struct rdma_queue *queue;
	struct ibv_cq *cq;
	void *context;

	(void)events;
	if (unlikely(ibv_get_cq_event(station->channel, &cq, &context))) {
		/* A removed device's channel stays readable until it is closed. */
		if (errno == EIO) {
			loop_watch(station->loop, watch, 0);
			device_report_failure(station->device);
		}
		return;
	}
	queue = context;
	queue->armed = false;
	if (++queue->unacked_events == EVENTS_PER_ACK) {
		ibv_ack_cq_events(cq, queue->unacked_events);
		queue->unacked_events = 0;
	}
	loop_poll(station->loop, &queue->poller);
}

void station_plan_sweep(struct rdma_station *station)
{
	if (!station->sweep.armed)
		loop_timer_after(station->loop, &station->sweep, SWEEP_INTERVAL);
}

bool station_grow_for_speed(struct rdma_station *station, struct rdma_pool *pool)
{
	if (pool->count == pool->max || loop_now(station->loop) < station->grow_after)
		return false;
	if (pool_grow(pool, true, NULL)) {
		station->grow_after = loop_now(station->loop) + GROW_RETRY_DELAY;
		return false;
	}
	station_plan_sweep(station);
	return true;
}

static bool shrink_send_pool(struct rdma_station *station)
{
	struct rdma_pool *pool = &station->send_pool;

	if (!station->sent_from_buffers && pool->free.count == pool->count)
		while (pool->chunks->next)
			pool_drop_chunk(pool, pool->chunks);
	station->sent_from_buffers = false;
	return pool->chunks->next;
}

static void on_sweep(struct timer *timer)
{
	struct rdma_station *station = container_of(timer, struct rdma_station, sweep);
	bool again = shrink_send_pool(station);
	struct rdma_queue *queue;

	cds_list_for_each_entry(queue, &station->queues, entry) {
		again |= credits_sweep(queue, false);
		again |= ring_shrink(queue);
	}
	if (again)
		station_plan_sweep(station);
}

static void destroy(struct rdma_station *station)
{
	loop_watch(station->loop, &station->events, 0);
	loop_timer_cancel(station->loop, &station->sweep);
	task_cancel(&station->tidy);
	pool_destroy(&station->send_pool);
	/* On a removed device the CQs may refuse to be destroyed, and then so does their channel.
	 */
	if (station->channel && ibv_destroy_comp_channel(station->channel))
		platform_close(station->channel->fd);
	cds_list_del(&station->entry);
	numa_place_worker(&station->device->host->workers[station->loop->index]);
	device_release(station->device);
	free(station);
}

static bool is_as_new(const struct rdma_queue *queue)
{
	return !queue->retiring && queue->pool.chunks && !queue->pool.chunks->next &&
	       doubt_count(&queue->doubt) <= queue->pool.count / 2;
}

/* Destroying an empty queue is what gives back its memory and its lost buffers. One is kept ready.
 */
static void tidy(struct task *task)
{
	struct rdma_station *station = container_of(task, struct rdma_station, tidy);
	bool ending = station->device->gone || station->device->host->stopping;
	struct rdma_queue *queue;
	struct rdma_queue *next;

	cds_list_for_each_entry_safe(queue, next, &station->queues, entry)
		if (!queue->link_count &&
		    (ending || station->queues.next != &queue->entry || !is_as_new(queue)))
			queue_destroy(queue);
	if (!cds_list_empty(&station->queues))
		return;
	if (ending)
		destroy(station);
	else if (!queue_create(station, FIRST_QUEUE_LINKS, &queue, NULL))
		ring_reserve(queue, 1, false, NULL);
}

static int open_channel(struct rdma_station *station, struct rmsg_error *error)
{
	int code;

	station->channel = ibv_create_comp_channel(station->device->verbs);
	code = station->channel ? platform_set_nonblocking(station->channel->fd) : verbs_errno(0);
	if (station->channel && !code) {
		station->events = (struct watch){ .ready = on_event, .fd = station->channel->fd };
		code = loop_watch(station->loop, &station->events, RMSG_READABLE);
	}
	return code ? error_set(error, code, "making a completion channel on %s: %s",
				station->device->name, strerror(-code)) :
		      0;
}

static int create(struct rdma_link *rdma, struct rdma_worker *worker, struct rdma_station **out,
		  struct rmsg_error *error)
{
	const struct rdma_settings *settings = &rdma->loop->runtime->settings.rdma;
	const struct ibv_device_attr *attr = &rdma->device->attr;
	struct rdma_station *station = calloc(1, sizeof(*station));
	uint32_t longest = (uint32_t)MIN(attr->max_qp_wr - 1, attr->max_cqe / 2 - 1);
	int code;

	if (!station)
		return error_set(error, -ENOMEM, "out of memory");
	station->device = device_retain(rdma->device);
	station->loop = rdma->loop;
	station->tags = (uint32_t)loop_random(rdma->loop);
	/* A power of two, so that request numbers can wrap. */
	station->send_queue_len =
		1U << (31 - __builtin_clz(MIN(settings->send_queue_len, longest) | 4));
	station->send_pool = (struct rdma_pool){ .device = rdma->device,
						 .loop = rdma->loop,
						 .max = settings->send_buffers };
	station->sweep.fire = on_sweep;
	station->tidy.run = tidy;
	CDS_INIT_LIST_HEAD(&station->queues);
	CDS_INIT_LIST_HEAD(&station->starving);
	cds_list_add_tail(&station->entry, &worker->stations);
	numa_place_worker(worker);
	code = open_channel(station, error);
	if (!code)
		code = pool_grow(&station->send_pool, false, error);
	if (code)
		destroy(station);
	else
		*out = station;
	return code;
}

static int join(struct rdma_link *rdma, struct rdma_queue *queue, struct rmsg_error *error)
{
	uint32_t slot = 0;
	int code;

	rdma->queue = queue;
	code = credits_attach(rdma, error);
	if (code) {
		rdma->queue = NULL;
		return code;
	}
	while (queue->slots[slot])
		slot++;
	queue->slots[slot] = rdma;
	queue->link_count++;
	rdma->own.tag =
		(queue->station->tags++ << RDMA_SLOT_BITS | slot) & ((1U << RDMA_TAG_BITS) - 1);
	return 0;
}

static int find_room(struct rdma_link *rdma, struct rdma_station *station, struct rmsg_error *error)
{
	uint32_t links = FIRST_QUEUE_LINKS;
	struct rdma_queue *queue;
	int code;

	cds_list_for_each_entry(queue, &station->queues, entry) {
		if (queue->retiring)
			continue;
		links = MIN(2 * links, 1U << RDMA_SLOT_BITS);
		code = queue->link_count < queue->link_max ? join(rdma, queue, error) : -ENOSPC;
		if (code != -ENOSPC)
			return code;
	}
	code = queue_create(station, links, &queue, error);
	return code ? code : join(rdma, queue, error);
}

int station_attach(struct rdma_link *rdma, struct rmsg_error *error)
{
	struct rdma_worker *worker = &rdma->device->host->workers[rdma->loop->index];
	struct rdma_station *station = station_find(worker, rdma->device);
	int code;

	if (rdma->device->gone)
		return error_set(error, -ENODEV, "%s has been removed, or has failed",
				 rdma->device->name);
	code = station ? 0 : create(rdma, worker, &station, error);
	if (code)
		return code;
	code = find_room(rdma, station, error);
	if (code)
		loop_defer(station->loop, &station->tidy);
	return code;
}

void station_detach(struct rdma_link *rdma)
{
	struct rdma_queue *queue = rdma->queue;

	credits_detach(rdma);
	queue->slots[rdma->own.tag & ((1U << RDMA_SLOT_BITS) - 1)] = NULL;
	if (!--queue->link_count)
		loop_defer(rdma->loop, &queue->station->tidy);
	else
		station_plan_sweep(queue->station);
	rdma->queue = NULL;
}

void station_review(struct rdma_station *station)
{
	struct rdma_queue *queue;
	struct rdma_link *rdma;

	if (station->device->gone || station->device->host->stopping)
		loop_defer(station->loop, &station->tidy);
	if (station->device->gone) {
		fail_all(station);
		return;
	}
	cds_list_for_each_entry(queue, &station->queues, entry) {
		queue_for_each_link(rdma, queue)
			path_review(rdma);
	}
}

void station_qp_event(struct rdma_station *station, uint32_t tag, uint32_t qp_number,
		      enum ibv_event_type type)
{
	const struct rdma_queue *queue;

	cds_list_for_each_entry(queue, &station->queues, entry) {
		struct rdma_link *rdma = queue_link_by_tag(queue, tag);

		if (rdma && rdma->own.qp_number == qp_number) {
			rdma_link_event(rdma, type);
			return;
		}
	}
}
