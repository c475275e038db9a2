/*
 * From a closed link to a destroyed queue pair: stop posting, move to the error state, wait until
 * the device takes no more of the SRQ's buffers for it, drain the CQ, destroy.
 */
#include <stdlib.h>

#include "transport/rdma/station.h"

#define LINGER_TIMEOUT SECONDS
#define DRAIN_TIMEOUT (2 * SECONDS)
/* How long after the marker to wait for a last-WQE event, on a device not known to raise them. */
#define EVENT_PATIENCE (100 * MILLISECONDS)
#define DESTROY_RETRY_DELAY (100 * MILLISECONDS)
#define DESTROY_ATTEMPTS 20

/*
 * Some devices drop a destroyed queue pair's completions, and with them the buffers; others keep
 * them, under a number that the next may be given. So the CQ is drained before and after.
 */
static bool destroy_qp(struct rdma_link *rdma)
{
	queue_drain(rdma->queue);
	windows_release(rdma);
	if (ibv_destroy_qp(rdma->qp) && !rdma->device->gone &&
	    ++rdma->destroy_attempts < DESTROY_ATTEMPTS)
		return false;
	queue_drain(rdma->queue);
	reads_release(rdma);
	frames_release(rdma);
	count_down(&rdma->loop->counters, rdma_qps, 1);
	return true;
}

static void finish(struct task *task)
{
	struct rdma_link *rdma = container_of(task, struct rdma_link, finish);
	struct loop *loop = rdma->loop;

	if (rdma->qp && !destroy_qp(rdma)) {
		task_cancel(&rdma->finish);
		loop_timer_after(loop, &rdma->timer, DESTROY_RETRY_DELAY);
		return;
	}
	task_cancel(&rdma->finish);
	loop_timer_cancel(loop, &rdma->timer);
	if (rdma->queue)
		station_detach(rdma);
	device_release(rdma->device);
	free(rdma->in_flight);
	rdma->connector->free(rdma);
	count_down(&loop->counters, rdma_links_draining, 1);
	runtime_release(loop->runtime);
}

/* A send posted in the error state completes after everything before it. */
static bool post_marker(const struct rdma_link *rdma)
{
	struct ibv_send_wr request = { .wr_id = rdma->own.tag << 2 | RDMA_WR_MARKER | RDMA_WR_SEND,
				       .opcode = IBV_WR_SEND,
				       .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *failed;

	return !ibv_post_send(rdma->qp, &request, &failed);
}

static bool awaits_event(const struct rdma_link *rdma)
{
	return rdma->queue->srq && rdma->device->last_wqe != LAST_WQE_NEVER;
}

static void begin_draining(struct rdma_link *rdma)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	rdma->state = RDMA_LINK_DRAINING;
	rdma->connector->hang_up(rdma);
	if (!rdma->may_receive || rdma->device->gone ||
	    ibv_modify_qp(rdma->qp, &attr, IBV_QP_STATE)) {
		loop_defer(rdma->loop, &rdma->finish);
		return;
	}
	loop_timer_after(rdma->loop, &rdma->timer, DRAIN_TIMEOUT);
	if (rdma->queue->srq && rdma->device->last_wqe == LAST_WQE_RAISED)
		return;
	if (!post_marker(rdma))
		loop_timer_after(rdma->loop, &rdma->timer, EVENT_PATIENCE);
	loop_poll(rdma->loop, &rdma->queue->poller);
}

void teardown_advance(struct rdma_link *rdma)
{
	if (rdma->in_job)
		return;
	if (rdma->state == RDMA_LINK_LINGERING) {
		/* iWARP completes a send before it has arrived, so there the peer must close first.
		 */
		bool unsure =
			rdma->completed != rdma->posted || rdma->row.fabric == GID_FABRIC_IWARP;

		if (rdma->linger && unsure && !rdma->device->gone)
			return;
		begin_draining(rdma);
	}
	if (!rdma->may_receive || rdma->last_wqe || rdma->device->gone ||
	    (rdma->marker_done && !awaits_event(rdma)))
		loop_defer(rdma->loop, &rdma->finish);
	else if (rdma->marker_done && rdma->device->last_wqe == LAST_WQE_UNKNOWN)
		loop_timer_after(rdma->loop, &rdma->timer, EVENT_PATIENCE);
}

static void on_timeout(struct timer *timer)
{
	struct rdma_link *rdma = container_of(timer, struct rdma_link, timer);
	enum last_wqe unknown = LAST_WQE_UNKNOWN;

	if (rdma->state == RDMA_LINK_LINGERING) {
		rdma->linger = false;
		teardown_advance(rdma);
		return;
	}
	if (rdma->marker_done && rdma->queue->srq)
		atomic_compare_exchange_strong(&rdma->device->last_wqe, &unknown, LAST_WQE_NEVER);
	loop_defer(rdma->loop, &rdma->finish);
}

void teardown_close(struct rmsg_link *link)
{
	struct rdma_link *rdma = link->state;

	runtime_hold(rdma->loop->runtime);
	count_up(&rdma->loop->counters, rdma_links_draining, 1);
	frames_stop(rdma);
	if (rdma->queue)
		credits_freeze(rdma);
	rdma->link = NULL;
	rdma->unwanted = true;
	rdma->state = RDMA_LINK_LINGERING;
	rdma->linger = link->linger;
	rdma->finish.run = finish;
	rdma->timer.fire = on_timeout;
	if (rdma->linger)
		loop_timer_after(rdma->loop, &rdma->timer, LINGER_TIMEOUT);
	else
		rdma->connector->hang_up(rdma);
	teardown_advance(rdma);
}
