#include "transport/rdma/data/poller.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/send_queue.h"
#include "transport/rdma/data/credits.h"
#include "transport/rdma/data/send.h"
#include "transport/rdma/data/srq.h"
#include "transport/rdma/device/rings.h"

/* A CQ needs room for every request of all its QPs, so the first is small and later ones grow. */
#define EVENTS_PER_ACK 64

struct rc_poller *rc_poller_find(struct rc_worker *worker, const struct rc_device *device)
{
	struct rc_poller *poller;

	cds_list_for_each_entry(poller, &worker->pollers, entry)
		if (poller->device == device)
			return poller;
	return NULL;
}

/* Confines the worker to its devices' NUMA node, or to none if they are on different nodes. */
static void poller_place_worker(struct rc_worker *worker)
{
	const struct rc_poller *poller;
	int node = PLATFORM_NO_NODE;

	cds_list_for_each_entry(poller, &worker->pollers, entry) {
		if (node == PLATFORM_NO_NODE) {
			node = poller->device->node;
		} else if (poller->device->node != PLATFORM_NO_NODE &&
			   poller->device->node != node) {
			node = PLATFORM_NO_NODE;
			break;
		}
	}
	if (worker->host->runtime->own_threads && node != worker->node &&
	    platform_thread_move(worker->node, node))
		worker->node = node;
}

/* The watch is level-triggered, so reading one event is enough and saves a system call. */
static void poller_on_cq_event(struct watch *watch, unsigned int events)
{
	struct rc_poller *poller = container_of(watch, struct rc_poller, events);
	struct ibv_cq *verbs;
	struct rc_cq *cq;
	void *context;

	(void)events;
	if (unlikely(ibv_get_cq_event(poller->channel, &verbs, &context))) {
		/* A removed device's channel stays readable until it is closed. */
		if (errno == EIO) {
			loop_watch(poller->loop, watch, 0);
			host_report_failure(poller->device);
		}
		return;
	}
	cq = context;
	/* The CQ has been stopped, and its destruction waits for the acknowledgement. */
	if (unlikely(!cq)) {
		ibv_ack_cq_events(verbs, 1);
		return;
	}
	cq->notify.armed = RC_NOT_ARMED;
	if (++cq->unacked_events == EVENTS_PER_ACK) {
		ibv_ack_cq_events(verbs, cq->unacked_events);
		cq->unacked_events = 0;
	}
	loop_poll(poller->loop, &cq->polling);
}

static void poller_on_sweep(struct timer *timer)
{
	struct rc_poller *poller = container_of(timer, struct rc_poller, sweep);
	struct rc_pool *pool = &poller->send_pool;
	struct rc_cq *cq;
	bool again;

	if (!pool->chunks)
		return;
	while (!poller->send_pool_used && pool->free.count == pool->count && pool->chunks->next)
		rc_pool_drop_chunk(pool, pool->chunks);
	poller->send_pool_used = false;
	again = pool->chunks->next;
	cds_list_for_each_entry(cq, &poller->cqs, entry) {
		again |= rc_credits_sweep(cq, false);
		again |= rc_srq_shrink(cq);
	}
	if (again)
		rc_poller_schedule_sweep(poller);
}

static void poller_destroy(struct rc_poller *poller)
{
	assert(cds_list_empty(&poller->cqs) && cds_list_empty(&poller->buffer_waiters));
	assert(cds_list_empty(&poller->attaching) && !poller->job_cq);
	loop_watch(poller->loop, &poller->events, 0);
	loop_timer_cancel(poller->loop, &poller->sweep);
	task_cancel(&poller->cleanup);
	rc_pool_destroy(&poller->send_pool);
	/* On a removed device, destroying the CQs may have failed, and then this fails too. */
	if (poller->channel && !poller->orphaned && ibv_destroy_comp_channel(poller->channel))
		platform_close(poller->channel->fd);
	cds_list_del(&poller->entry);
	poller_place_worker(&poller->device->host->workers[poller->loop->index]);
	rc_device_release(poller->device);
	free(poller);
}

static bool poller_is_ending(const struct rc_poller *poller)
{
	return poller->device->gone || poller->device->host->stopping;
}

/* An empty CQ is kept for reuse if it is the first, has not grown, and has lost few buffers. */
static bool poller_keeps_cq(const struct rc_poller *poller, const struct rc_cq *cq)
{
	return poller->cqs.next == &cq->entry && !cq->retiring &&
	       (cq->pool.chunks ? !cq->pool.chunks->next : cq->pool.growing != NULL) &&
	       rc_cq_unaccounted(cq) <= cq->pool.count / 2;
}

static void poller_serve(struct rc_poller *poller, int code, const struct rmsg_error *error);

static void poller_on_grown(struct rc_poller *poller, const struct rc_chunk *chunk)
{
	if (chunk->optional && chunk->code)
		poller->grow_after = loop_now(poller->loop) + RC_GROW_RETRY_DELAY;
	else if (chunk->optional)
		rc_poller_schedule_sweep(poller);
	poller_serve(poller, chunk->optional ? 0 : chunk->code, &chunk->error);
}

static void poller_on_send_pool_grown(struct rc_pool *pool, const struct rc_chunk *chunk)
{
	struct rc_poller *poller = container_of(pool, struct rc_poller, send_pool);

	poller_on_grown(poller, chunk);
	rc_send_wake_buffer_waiters(poller);
}

static void poller_on_receive_pool_grown(struct rc_pool *pool, const struct rc_chunk *chunk)
{
	struct rc_cq *cq = container_of(pool, struct rc_cq, pool);
	struct rc_qp *qp;

	if (cq == cq->poller->job_cq)
		return;
	if (cq->srq)
		rc_srq_refill(cq);
	poller_on_grown(cq->poller, chunk);
	rc_cq_for_each_qp(qp, cq) {
		if (!qp->receive.awaits_buffers || !rc_qp_is_live(qp))
			continue;
		qp->receive.awaits_buffers = false;
		/* The send that grants these credits is no sign that still more are needed. */
		qp->receive.granted_alone_at = 0;
		rc_credits_add_extra(qp);
		rc_send_wake(qp);
	}
}

static void poller_submit(struct rc_poller *poller, struct rc_cq *cq, struct job job)
{
	poller->job_cq = cq;
	poller->job = job;
	loop_submit(poller->loop, &poller->job);
}

static void poller_create_cq_job(struct job *job)
{
	struct rc_poller *poller = container_of(job, struct rc_poller, job);

	poller->job_code = rc_cq_create_verbs(poller->job_cq, &poller->job_error);
}

static void poller_on_cq_created(struct job *job)
{
	struct rc_poller *poller = container_of(job, struct rc_poller, job);
	struct rc_cq *cq = poller->job_cq;

	poller->job_cq = NULL;
	if (poller->job_code) {
		rc_cq_free(cq);
	} else {
		rc_cq_start(cq);
		if (cds_list_empty(&poller->attaching) && !poller_is_ending(poller))
			rc_srq_reserve(cq, 1, false, NULL);
	}
	if (poller_is_ending(poller))
		loop_defer(poller->loop, &poller->cleanup);
	poller_serve(poller, poller->job_code, &poller->job_error);
}

/* Returns -EINPROGRESS if a job has to end first. */
static int poller_add_cq(struct rc_poller *poller, uint32_t qps, struct rmsg_error *error)
{
	struct rc_cq *cq;

	if (poller->job_cq)
		return -EINPROGRESS;
	cq = rc_cq_alloc(poller, qps);
	if (!cq)
		return error_set(error, -ENOMEM, "out of memory");
	cq->pool.grown = poller_on_receive_pool_grown;
	poller_submit(poller, cq,
		      (struct job){ poller_create_cq_job, .done = poller_on_cq_created });
	return -EINPROGRESS;
}

static void poller_destroy_cq_job(struct job *job)
{
	rc_cq_destroy_verbs(container_of(job, struct rc_poller, job)->job_cq);
}

static void poller_on_cq_destroyed(struct job *job)
{
	struct rc_poller *poller = container_of(job, struct rc_poller, job);

	rc_cq_free(poller->job_cq);
	poller->job_cq = NULL;
	loop_defer(poller->loop, &poller->cleanup);
	poller_serve(poller, 0, NULL);
}

/* Destroying an empty CQ and its SRQ frees their memory, and recovers any lost buffers. */
static void poller_cleanup(struct task *task)
{
	struct rc_poller *poller = container_of(task, struct rc_poller, cleanup);
	bool ending = poller_is_ending(poller);
	struct rc_cq *cq;

	/* The end of the job, or of the wait, queues this task again. */
	if (poller->job_cq || !cds_list_empty(&poller->attaching))
		return;
	cds_list_for_each_entry(cq, &poller->cqs, entry) {
		if (cq->qp_count || (!ending && poller_keeps_cq(poller, cq)))
			continue;
		rc_cq_stop(cq);
		poller_submit(
			poller, cq,
			(struct job){ poller_destroy_cq_job, .done = poller_on_cq_destroyed });
		return;
	}
	if (!cds_list_empty(&poller->cqs))
		return;
	if (ending)
		poller_destroy(poller);
	else if (poller->send_pool.chunks)
		poller_add_cq(poller, RC_FIRST_CQ_QPS, NULL);
}

static int poller_open_channel(struct rc_poller *poller)
{
	int code;

	poller->channel = ibv_create_comp_channel(poller->device->verbs);
	if (!poller->channel)
		return verbs_errno(0);
	poller->events = (struct watch){ .ready = poller_on_cq_event, .fd = poller->channel->fd };
	code = platform_set_nonblocking(poller->channel->fd);
	return code ? code : loop_watch(poller->loop, &poller->events, RMSG_READABLE);
}

static uint32_t poller_send_queue_len(const struct rc_device *device)
{
	const struct settings *settings = &device->runtime->settings;
	uint32_t len = settings->ms_async_rdma_send_queue_len;

	if (!settings->send_queue_len_is_set && !device->driver->kernel_owns_rings)
		len = send_queue_len_under(device->host->memlock, len);
	return rc_send_queue_len(len, &device->attr);
}

uint64_t rc_poller_first_rings(const struct rc_device *device)
{
	uint32_t sends = poller_send_queue_len(device);
	uint32_t qps = RC_FIRST_CQ_QPS;
	uint32_t depth = rc_cq_plan_size(&device->runtime->settings, &device->attr, device->use_srq,
					 sends, &qps);

	return rc_rings_of_cq(device, depth, qps * sends) + rc_rings_of_qp(device, sends);
}

static int poller_create(struct rc_worker *worker, const struct rc_qp *qp, struct rc_poller **out,
			 struct rmsg_error *error)
{
	const struct settings *settings = &qp->loop->runtime->settings;
	struct rc_poller *poller = calloc(1, sizeof(*poller));
	int code;

	if (!poller)
		return error_set(error, -ENOMEM, "out of memory");
	poller->device = rc_device_retain(qp->device);
	poller->loop = qp->loop;
	poller->next_generation = (uint32_t)loop_random(qp->loop);
	poller->send_queue_len = poller_send_queue_len(qp->device);
	poller->send_pool =
		(struct rc_pool){ qp->device, qp->loop, .max = settings->ms_async_rdma_send_buffers,
				  .grown = poller_on_send_pool_grown };
	poller->sweep.fire = poller_on_sweep;
	poller->cleanup.run = poller_cleanup;
	CDS_INIT_LIST_HEAD(&poller->cqs);
	CDS_INIT_LIST_HEAD(&poller->buffer_waiters);
	CDS_INIT_LIST_HEAD(&poller->attaching);
	cds_list_add_tail(&poller->entry, &worker->pollers);
	poller_place_worker(worker);
	code = poller_open_channel(poller);
	if (!code) {
		*out = poller;
		return 0;
	}
	poller_destroy(poller);
	return error_set(error, code, "creating a completion channel on %s: %s", qp->device->name,
			 strerror(-code));
}

static int poller_add_to_cq(struct rc_qp *qp, struct rc_cq *cq, struct rmsg_error *error)
{
	int code = rc_credits_attach(qp, cq, error);
	uint32_t slot = 0;

	if (code)
		return code;
	while (cq->slots[slot])
		slot++;
	assert(slot < cq->qp_max);
	cq->slots[slot] = qp;
	cq->qp_count++;
	qp->host->rings += rc_rings_of_qp(cq->poller->device, cq->poller->send_queue_len);
	qp->own.tag = (cq->poller->next_generation++ << RC_SLOT_BITS | slot) & RC_TAG_MASK;
	return 0;
}

static int poller_add_to_any_cq(struct rc_poller *poller, struct rc_qp *qp,
				struct rmsg_error *error)
{
	uint32_t qps = RC_FIRST_CQ_QPS;
	struct rc_cq *cq;
	int code;

	cds_list_for_each_entry(cq, &poller->cqs, entry) {
		if (cq->retiring)
			continue;
		qps = rc_next_cq_qps(qps);
		code = cq->qp_count < cq->qp_max ? poller_add_to_cq(qp, cq, error) : -ENOSPC;
		if (code != -ENOSPC)
			return code;
	}
	return poller_add_cq(poller, qps, error);
}

static int poller_try_attach(struct rc_poller *poller, struct rc_qp *qp, struct rmsg_error *error)
{
	if (!rc_qp_is_live(qp))
		return -ECANCELED;
	if (qp->device->gone)
		return error_set(error, -ENODEV, "%s has been removed, or has failed",
				 qp->device->name);
	if (!poller->send_pool.chunks)
		return rc_pool_grow(&poller->send_pool, false, error);
	return poller_add_to_any_cq(poller, qp, error);
}

/*
 * Attaches the waiting QPs until one needs a job. `code` is the result of the job that has just
 * ended, and a failure goes to the first QP.
 */
static void poller_serve(struct rc_poller *poller, int code, const struct rmsg_error *error)
{
	for (; !cds_list_empty(&poller->attaching); code = 0) {
		struct rc_qp *qp =
			cds_list_first_entry(&poller->attaching, struct rc_qp, attach.entry);

		if (code)
			*qp->attach.error = *error;
		else
			code = poller_try_attach(poller, qp, qp->attach.error);
		if (code == -EINPROGRESS)
			return;
		cds_list_del(&qp->attach.entry);
		loop_defer(poller->loop, &poller->cleanup);
		qp->attach.done(qp, code);
	}
}

void rc_poller_attach(struct rc_qp *qp, void (*done)(struct rc_qp *qp, int code),
		      struct rmsg_error *error)
{
	struct rc_worker *worker = &qp->host->workers[qp->loop->index];
	struct rc_poller *poller = rc_poller_find(worker, qp->device);
	int code = poller ? 0 : poller_create(worker, qp, &poller, error);

	if (code) {
		done(qp, code);
		return;
	}
	qp->attach = (struct rc_attach){ .done = done, .error = error };
	cds_list_add_tail(&qp->attach.entry, &poller->attaching);
	poller_serve(poller, 0, NULL);
}

void rc_poller_detach(struct rc_qp *qp)
{
	struct rc_cq *cq = qp->cq;

	assert(cq->slots[qp->own.tag & RC_SLOT_MASK] == qp);
	rc_credits_detach(qp);
	qp->host->rings -= rc_rings_of_qp(cq->poller->device, cq->poller->send_queue_len);
	rc_notify_remove_sender(qp);
	cq->slots[qp->own.tag & RC_SLOT_MASK] = NULL;
	if (--cq->qp_count)
		rc_poller_schedule_sweep(cq->poller);
	else
		loop_defer(qp->loop, &cq->poller->cleanup);
}
