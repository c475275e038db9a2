#include "transport/rdma/connect/cm_channel.h"

#include <stdlib.h>

#include "transport/rdma/data/teardown.h"

/* How long a context that is stopping waits for an iWARP peer at most. */
#define STOP_CHECK_INTERVAL (500 * MILLISECONDS)

static int cm_channel_init(struct cm_channel *channel, struct rdma_cm_id *id)
{
	int code;

	channel->events = rdma_create_event_channel();
	if (!channel->events)
		return verbs_errno(0);
	code = platform_set_nonblocking(channel->events->fd);
	if (code)
		return code;
	if (id ? rdma_migrate_id(id, channel->events) :
		 rdma_create_id(channel->events, &id, NULL, RDMA_PS_TCP))
		return verbs_errno(0);
	channel->id = id;
	return 0;
}

int cm_channel_open(struct cm_channel **out, struct rdma_cm_id *request)
{
	int code;

	*out = calloc(1, sizeof(**out));
	code = *out ? cm_channel_init(*out, request) : -ENOMEM;
	if (code)
		cm_channel_close(out);
	return code;
}

static struct cm_channel *cm_channel_of(struct job *job)
{
	return container_of(job, struct cm_channel, job.job);
}

/* Destroying an id sends the peer a reject or a disconnect, whichever suits the id's state. */
static void cm_channel_destroy(struct job *job)
{
	struct cm_channel *channel = cm_channel_of(job);

	if (channel->rejects)
		rdma_reject(channel->id, channel->reject, sizeof(channel->reject));
	if (channel->id)
		rdma_destroy_id(channel->id);
	if (channel->events)
		rdma_destroy_event_channel(channel->events);
}

void cm_channel_close(struct cm_channel **channel)
{
	if (*channel)
		cm_channel_destroy(&(*channel)->job.job);
	free(*channel);
	*channel = NULL;
}

static void cm_channel_on_abandoned(struct detached_job *job)
{
	struct cm_channel *channel = cm_channel_of(&job->job);

	if (job->job.work != cm_channel_destroy)
		cm_channel_destroy(&job->job);
	rc_remains_release(channel->remains);
	free(channel);
}

static void cm_channel_release_qp(struct rc_qp *qp)
{
	qp->teardown.awaits_cm_id = false;
	rc_qp_wake_teardown(qp);
}

static void cm_channel_on_stop_check(struct timer *timer)
{
	struct cm_channel *channel = container_of(timer, struct cm_channel, stop_check);
	void (*requested)(struct rc_qp * qp, struct cm_channel * channel) = channel->requested;
	struct rc_qp *qp = channel->qp;
	/* A QP that is still being drained has not begun to wait for its id. */
	bool waits = requested ? !qp->link : qp->state == RC_QP_DESTROYING && qp->verbs;
	struct rc_orphan *orphan = qp->host->stopping && waits ? malloc(sizeof(*orphan)) : NULL;

	/* An iWARP QP has no READs, and this job reads no addresses. */
	if (waits)
		rc_teardown_release_endpoint(qp);
	if (!orphan) {
		loop_timer_after(qp->loop, timer, STOP_CHECK_INTERVAL);
		return;
	}
	channel->remains = rc_remains_retain(qp->device->remains);
	if (!loop_abandon(&channel->job)) {
		rc_remains_release(channel->remains);
		free(orphan);
		loop_timer_after(qp->loop, timer, STOP_CHECK_INTERVAL);
		return;
	}
	log_write(&qp->loop->runtime->log, RMSG_LOG_NOTICE,
		  "stopping without QP %u of %s, whose iWARP peer does not answer",
		  qp->own.qp_number, qp->device->name);
	rc_teardown_orphan(qp, orphan);
	if (requested)
		requested(qp, NULL);
	else
		cm_channel_release_qp(qp);
}

/*
 * On iWARP, rdma_connect() and rdma_destroy_id() can wait for a silent peer until TCP gives up.
 * Such a job must neither hold up the pool's other jobs nor keep the context from stopping.
 */
static void cm_channel_submit(struct cm_channel *channel, struct loop *loop, struct job job)
{
	const struct rc_qp *qp = channel->qp;

	channel->job.job = job;
	if (!qp || !rc_qp_is_iwarp(qp) || !qp->verbs) {
		loop_submit(loop, &channel->job.job);
		return;
	}
	channel->job.job.waits_for_network = true;
	channel->job.abandoned = cm_channel_on_abandoned;
	channel->stop_check.fire = cm_channel_on_stop_check;
	loop_timer_after(loop, &channel->stop_check, STOP_CHECK_INTERVAL);
	loop_submit_detached(loop, &channel->job, "rmsg-iwarp");
}

static void cm_channel_on_destroyed(struct job *job)
{
	struct cm_channel *channel = cm_channel_of(job);

	loop_timer_cancel(job->loop, &channel->stop_check);
	if (channel->qp)
		cm_channel_release_qp(channel->qp);
	free(channel);
}

void cm_channel_close_later(struct cm_channel **channel, struct loop *loop, struct rc_qp *qp)
{
	if (!*channel)
		return;
	if (qp)
		qp->teardown.awaits_cm_id = true;
	(*channel)->qp = qp;
	(*channel)->requested = NULL;
	cm_channel_submit(*channel, loop,
			  (struct job){ cm_channel_destroy, .done = cm_channel_on_destroyed });
	*channel = NULL;
}

static void cm_channel_request_job(struct job *job)
{
	struct cm_channel *channel = cm_channel_of(job);

	channel->code = rdma_connect(channel->id, &channel->param) ? verbs_errno(0) : 0;
}

static void cm_channel_on_requested(struct job *job)
{
	struct cm_channel *channel = cm_channel_of(job);

	loop_timer_cancel(job->loop, &channel->stop_check);
	channel->requested(channel->qp, channel);
}

void cm_channel_request(struct cm_channel *channel, struct rc_qp *qp,
			const struct rdma_conn_param *param,
			void (*requested)(struct rc_qp *qp, struct cm_channel *channel))
{
	channel->qp = qp;
	channel->requested = requested;
	channel->param = *param;
	channel->param.private_data =
		memcpy(channel->request, param->private_data, sizeof(channel->request));
	cm_channel_submit(channel, qp->loop,
			  (struct job){ cm_channel_request_job, .done = cm_channel_on_requested });
}

int cm_channel_set_traffic_class(struct cm_channel *channel, const struct runtime *runtime)
{
	uint8_t tos = runtime->settings.ms_async_rdma_traffic_class;
	int result =
		rdma_set_option(channel->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos));

	return result ? verbs_errno(0) : 0;
}

int cm_channel_read(struct cm_channel *channel, struct cm_event *event)
{
	struct rdma_cm_event *raised;

	if (rdma_get_cm_event(channel->events, &raised))
		return errno == EINTR ? -EAGAIN : verbs_errno(0);
	*event = (struct cm_event){ raised->event, raised->status, .id = raised->id };
	if (raised->param.conn.private_data) {
		event->len = MIN(raised->param.conn.private_data_len, sizeof(event->data));
		memcpy(event->data, raised->param.conn.private_data, event->len);
	}
	rdma_ack_cm_event(raised);
	return 0;
}
