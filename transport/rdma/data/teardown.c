#include "transport/rdma/data/teardown.h"

#include <assert.h>
#include <stdlib.h>

#include "transport/rdma/data/credits.h"
#include "transport/rdma/data/reads.h"
#include "transport/rdma/data/rendezvous.h"
#include "transport/rdma/data/send.h"

#define LINGER_TIMEOUT SECONDS
#define DRAIN_TIMEOUT (2 * SECONDS)
/* How long after the marker to wait for a last-WQE event, on a device not known to raise them. */
#define LAST_WQE_TIMEOUT (100 * MILLISECONDS)
#define DESTROY_RETRY_DELAY (100 * MILLISECONDS)
#define DESTROY_ATTEMPTS 20

/* iWARP completes a send before it has arrived, so there the QP lingers until the peer closes. */
static bool teardown_must_linger(const struct rc_qp *qp)
{
	return qp->teardown.linger && !qp->device->gone &&
	       (qp->send.completed != qp->send.posted ||
		(rc_qp_is_iwarp(qp) && !qp->teardown.peer_has_closed));
}

/* The marker is a send posted in the error state. It completes after all earlier requests. */
static bool teardown_post_marker(const struct rc_qp *qp)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *failed;

	request.wr_id = qp->own.tag << RC_WR_TAG_SHIFT | RC_WR_MARKER | RC_WR_SEND;
	return !ibv_post_send(qp->verbs, &request, &failed);
}

static void teardown_submit(struct rc_qp *qp, struct job job)
{
	qp->in_job = true;
	qp->teardown.job = job;
	/* An iWARP driver may wait for the QP's TCP connection to close. */
	qp->teardown.job.waits_for_network = rc_qp_is_iwarp(qp);
	loop_submit(qp->loop, &qp->teardown.job);
}

/*
 * Whether the device may still reach memory that the application has been given back, or may be
 * given back at any moment. Such a QP cannot wait for a job to stop it.
 */
static bool teardown_is_urgent(const struct rc_qp *qp)
{
	return !qp->teardown.stopped && !qp->device->gone &&
	       (qp->teardown.aborted || rc_rendezvous_in_flight(qp));
}

/*
 * In the error state, the last-WQE event shows that the QP takes no more buffers from its SRQ.
 * Where that event may never come, the marker's completion stands in for it.
 */
static void teardown_await_flush(struct rc_qp *qp)
{
	if (!qp->teardown.stopped || qp->device->driver->flushes_at_once) {
		rc_qp_set_state(qp, RC_QP_DESTROYING);
		return;
	}
	loop_timer_after(qp->loop, &qp->teardown.timer, DRAIN_TIMEOUT);
	if (qp->cq->srq && qp->device->last_wqe == RC_LAST_WQE_RAISED)
		return;
	if (!teardown_post_marker(qp))
		loop_timer_after(qp->loop, &qp->teardown.timer, LAST_WQE_TIMEOUT);
	loop_poll(qp->loop, &qp->cq->polling);
}

static void teardown_stop_job(struct job *job)
{
	struct rc_qp *qp = container_of(job, struct rc_qp, teardown.job);

	qp->teardown.stopped = rc_qp_stop(qp);
}

static void teardown_on_stopped(struct job *job)
{
	struct rc_qp *qp = container_of(job, struct rc_qp, teardown.job);

	qp->in_job = false;
	teardown_await_flush(qp);
	rc_qp_wake_teardown(qp);
}

static void teardown_start_draining(struct rc_qp *qp)
{
	rc_qp_set_state(qp, RC_QP_DRAINING);
	loop_timer_cancel(qp->loop, &qp->teardown.timer);
	qp->connector->disconnect(qp);
	if (teardown_is_urgent(qp)) {
		qp->teardown.stopped = rc_qp_stop(qp);
	} else if (!qp->teardown.stopped && !qp->device->gone) {
		teardown_submit(qp, (struct job){ teardown_stop_job, .done = teardown_on_stopped });
		return;
	}
	teardown_await_flush(qp);
}

static void teardown_end_lingering(struct rc_qp *qp)
{
	if (qp->state == RC_QP_LINGERING && !qp->in_job && !teardown_must_linger(qp))
		teardown_start_draining(qp);
}

static void teardown_check_drained(struct rc_qp *qp)
{
	struct rc_teardown *teardown = &qp->teardown;
	bool event_may_come = qp->cq->srq && qp->device->last_wqe != RC_LAST_WQE_NEVER;

	if (teardown->last_wqe_reached || qp->device->gone ||
	    (teardown->marker_completed && !event_may_come))
		rc_qp_set_state(qp, RC_QP_DESTROYING);
	else if (teardown->marker_completed && qp->device->last_wqe == RC_LAST_WQE_UNKNOWN)
		loop_timer_after(qp->loop, &teardown->timer, LAST_WQE_TIMEOUT);
}

static void teardown_destroy_job(struct job *job)
{
	struct rc_qp *qp = container_of(job, struct rc_qp, teardown.job);

	rc_windows_dealloc(qp);
	if (qp->teardown.orphaned || !ibv_destroy_qp(qp->verbs) || qp->device->gone ||
	    ++qp->teardown.destroy_attempts == DESTROY_ATTEMPTS)
		qp->verbs = NULL;
}

static void teardown_on_destroyed(struct job *job)
{
	struct rc_qp *qp = container_of(job, struct rc_qp, teardown.job);

	qp->in_job = false;
	rc_cq_drain(qp->cq);
	if (!qp->verbs) {
		rc_qp_wake_teardown(qp);
		return;
	}
	task_cancel(&qp->teardown.task);
	loop_timer_after(qp->loop, &qp->teardown.timer, DESTROY_RETRY_DELAY);
}

void rc_teardown_release_endpoint(struct rc_qp *qp)
{
	if (qp->teardown.endpoint)
		endpoint_release(qp->teardown.endpoint);
	qp->teardown.endpoint = NULL;
}

static void teardown_free(struct rc_qp *qp)
{
	struct loop *loop = qp->loop;

	if (qp->cq) {
		rc_windows_destroy(qp);
		rc_reads_cancel(qp);
		rc_send_complete(qp, qp->send.posted);
		rc_poller_detach(qp);
		count_down(&loop->counters, rdma_qps, 1);
	}
	/* The QP's last completions may have queued the task again. */
	task_cancel(&qp->teardown.task);
	assert(!qp->send.buffers_held && !qp->send.control.queued && !qp->reads.issue.queued);
	loop_timer_cancel(loop, &qp->teardown.timer);
	rc_device_release(qp->device);
	rc_teardown_release_endpoint(qp);
	free(qp->send.in_flight);
	free(qp->setup);
	free(qp);
	count_down(&loop->counters, rdma_links_draining, 1);
	runtime_release(loop->runtime);
}

/*
 * Some devices drop the completions of a destroyed QP, and their buffers are then lost. Others keep
 * them under a QP number that may be reused. The CQ is therefore drained both before and after.
 */
static void teardown_destroy(struct rc_qp *qp)
{
	/* A QP that was closed during a set-up job has not been disconnected yet. */
	qp->connector->disconnect(qp);
	if (qp->verbs && teardown_is_urgent(qp)) {
		/* The device has refused to stop the QP, and only its destruction can. */
		rc_cq_drain(qp->cq);
		teardown_destroy_job(&qp->teardown.job);
		teardown_on_destroyed(&qp->teardown.job);
	} else if (qp->teardown.awaits_cm_id) {
		return;
	} else if (qp->verbs) {
		rc_cq_drain(qp->cq);
		teardown_submit(
			qp, (struct job){ teardown_destroy_job, .done = teardown_on_destroyed });
	} else {
		teardown_free(qp);
	}
}

/* Takes the QP as far through its last three states as it can go now. */
static void teardown_run(struct task *task)
{
	struct rc_qp *qp = container_of(task, struct rc_qp, teardown.task);

	teardown_end_lingering(qp);
	if (qp->in_job)
		return;
	if (qp->state == RC_QP_DRAINING)
		teardown_check_drained(qp);
	if (qp->state == RC_QP_DESTROYING)
		teardown_destroy(qp);
}

static void teardown_on_timeout(struct timer *timer)
{
	struct rc_qp *qp = container_of(timer, struct rc_qp, teardown.timer);
	enum rc_last_wqe unknown = RC_LAST_WQE_UNKNOWN;

	qp->teardown.linger = false;
	if (qp->state == RC_QP_DRAINING) {
		/* If no event followed the marker, later teardowns need not wait for one. */
		if (qp->teardown.marker_completed && qp->cq->srq)
			atomic_compare_exchange_strong(&qp->device->last_wqe, &unknown,
						       RC_LAST_WQE_NEVER);
		rc_qp_set_state(qp, RC_QP_DESTROYING);
	}
	rc_qp_wake_teardown(qp);
}

void rc_teardown_begin(struct rc_qp *qp)
{
	struct rc_teardown *teardown = &qp->teardown;

	runtime_hold(qp->loop->runtime);
	count_up(&qp->loop->counters, rdma_links_draining, 1);
	rc_send_stop(qp);
	rc_credits_stop(qp);
	rc_windows_stop(qp);
	teardown->endpoint = endpoint_retain(qp->link->endpoint);
	teardown->linger = qp->link->linger;
	teardown->was_up = qp->state >= RC_QP_UP;
	teardown->could_receive = qp->state > RC_QP_SETUP;
	teardown->task.run = teardown_run;
	teardown->timer.fire = teardown_on_timeout;
	if (teardown->linger && qp->connector->linger)
		qp->connector->linger(qp);
	qp->link = NULL;
	/* A QP that could never receive has nothing to drain. */
	rc_qp_set_state(qp, qp->state == RC_QP_SETUP ? RC_QP_DESTROYING : RC_QP_LINGERING);
	if (teardown->linger)
		loop_timer_after(qp->loop, &teardown->timer, LINGER_TIMEOUT);
	else
		qp->connector->disconnect(qp);
	/* An urgent QP stops at once, but any QP is freed only after the caller has returned. */
	teardown_end_lingering(qp);
	rc_qp_wake_teardown(qp);
}

void rc_teardown_orphan(struct rc_qp *qp, struct rc_orphan *orphan)
{
	struct rc_cq *cq = qp->cq;

	*orphan = (struct rc_orphan){ .qp = qp->verbs };
	if (!cq->orphaned) {
		orphan->srq = cq->srq;
		orphan->cq = cq->verbs;
	}
	if (!cq->poller->orphaned)
		orphan->channel = cq->poller->channel;
	qp->teardown.orphaned = cq->orphaned = cq->poller->orphaned = true;
	rc_remains_add(qp->device->remains, orphan);
}
