#include "transport/rdma/data/notify.h"

#include "transport/rdma/data/poller.h"

#define SOLICITED_ONLY_LIMIT (100 * MILLISECONDS)

void rc_notify_reconsider(struct rc_cq *cq)
{
	if (cq->notify.armed == RC_ARMED_FOR_SOLICITED)
		loop_poll(cq->poller->loop, &cq->polling);
}

static void notify_on_limit(struct timer *timer)
{
	rc_notify_reconsider(container_of(timer, struct rc_cq, notify.limit));
}

void rc_notify_init(struct rc_cq *cq)
{
	CDS_INIT_LIST_HEAD(&cq->notify.senders);
	cq->notify.limit.fire = notify_on_limit;
}

void rc_notify_add_sender(struct rc_qp *qp)
{
	struct rc_notify *notify = &qp->cq->notify;

	if (cds_list_empty(&qp->send.in_senders)) {
		cds_list_add(&qp->send.in_senders, &notify->senders);
		count_up(&qp->loop->counters, rdma_qps_sending, 1);
	}
	if (!notify->limit.armed && qp->state == RC_QP_OPEN)
		loop_timer_after(qp->loop, &notify->limit, SOLICITED_ONLY_LIMIT);
}

void rc_notify_remove_sender(struct rc_qp *qp)
{
	count_down(&qp->loop->counters, rdma_qps_sending, !cds_list_empty(&qp->send.in_senders));
	cds_list_del_init(&qp->send.in_senders);
}

static bool notify_qp_waits(struct rc_qp *qp)
{
	return qp->state != RC_QP_OPEN || qp->send.blocked || qp->send.paused_for_bind ||
	       qp->send.awaits_bind ||
	       qp->send.posted - qp->send.completed > qp->cq->poller->send_queue_len / 2 ||
	       qp->reads.count || !cds_list_empty(&qp->reads.waiting);
}

static enum rc_armed notify_choose(struct rc_cq *cq)
{
	struct rc_qp *qp;

	if (!cq->notify.limit.armed || !cds_list_empty(&cq->poller->buffer_waiters))
		return RC_ARMED_FOR_ALL;
	cds_list_for_each_entry(qp, &cq->notify.senders, send.in_senders)
		if (notify_qp_waits(qp))
			return RC_ARMED_FOR_ALL;
	return RC_ARMED_FOR_SOLICITED;
}

int rc_notify_arm(struct rc_cq *cq)
{
	struct rc_notify *notify = &cq->notify;
	enum rc_armed wanted = notify_choose(cq);

	if (notify->armed >= wanted)
		return 0;
	notify->armed = wanted;
	return ibv_req_notify_cq(cq->verbs, wanted == RC_ARMED_FOR_SOLICITED);
}
