#include "transport/rdma/data/credits.h"

#include "transport/rdma/data/poller.h"
#include "transport/rdma/data/srq.h"

/*
 * A QP's credits grow by this factor, and are recalled when it uses fewer than it had before the
 * last step. A link with a light, bursty load would otherwise earn and lose them in every sweep.
 */
#define GROWTH 4

static bool credits_has_extra(const struct rc_qp *qp)
{
	return qp->receive.committed > RC_MIN_CREDITS;
}

/* Sets the target, and updates the QP's commitment and the CQ's sums to match. */
static void credits_set_target(struct rc_qp *qp, uint32_t target)
{
	struct rc_receive *receive = &qp->receive;
	uint32_t committed = MAX(MAX(target, receive->granted), receive->private_rq.posted);

	count_up(&qp->loop->counters, rdma_credits_committed,
		 (uint64_t)committed - receive->committed);
	qp->cq->committed += committed - receive->committed;
	qp->cq->qps_with_extra -= credits_has_extra(qp);
	receive->target = target;
	receive->committed = committed;
	if (credits_has_extra(qp))
		qp->cq->qps_with_extra++;
	else
		receive->recalled_at = 0;
}

int rc_credits_attach(struct rc_qp *qp, struct rc_cq *cq, struct rmsg_error *error)
{
	struct rc_receive *receive = &qp->receive;
	int code = rc_srq_reserve(cq, RC_MIN_CREDITS, false, error);

	if (code) {
		/* Recall all extra credits, so that there is room when the peer tries again. */
		if (code != -ENOSPC && code != -EINPROGRESS)
			rc_credits_sweep(cq, true);
		return code;
	}
	qp->cq = cq;
	receive->rq = cq->srq ? &cq->rq : &receive->private_rq;
	credits_set_target(qp, RC_MIN_CREDITS);
	return 0;
}

void rc_credits_stop(struct rc_qp *qp)
{
	if (qp->cq)
		credits_set_target(qp, 0);
}

/* Returns how many of the SRQ's buffers a destroyed QP may have taken and never completed. */
static uint32_t credits_possible_losses(const struct rc_qp *qp)
{
	const struct rc_teardown *teardown = &qp->teardown;

	/* If its flush was not reported, the QP may have taken a buffer for each credit. */
	if (!teardown->stopped || qp->device->driver->discards_srq_flushes)
		return teardown->could_receive ? qp->receive.granted : 0;
	/* Before the QP is up, the peer sends only a probe. One packet cannot be half received. */
	return teardown->was_up && qp->receive.granted;
}

void rc_credits_detach(struct rc_qp *qp)
{
	uint32_t lost = credits_possible_losses(qp);

	rc_credits_consume(qp, qp->receive.granted);
	if (!qp->cq->srq)
		rc_srq_reclaim_private(qp);
	else if (lost)
		rc_srq_note_possible_loss(qp->cq, lost);
	credits_set_target(qp, 0);
	/* The QP's last completions may have freed too few buffers to make a batch. */
	if (qp->cq->srq && !qp->device->gone && !qp->cq->orphaned)
		rc_srq_refill(qp->cq);
}

bool rc_credits_consume(struct rc_qp *qp, uint32_t count)
{
	if (unlikely(count > qp->receive.granted))
		return false;
	qp->receive.granted -= count;
	qp->receive.rq->granted -= count;
	if (unlikely(qp->receive.committed > qp->receive.target))
		credits_set_target(qp, qp->receive.target);
	return true;
}

static uint32_t credits_owed(const struct rc_receive *receive)
{
	return receive->target > receive->granted ? receive->target - receive->granted : 0;
}

static uint32_t credits_available(const struct rc_qp *qp)
{
	uint32_t taken = qp->receive.rq->granted + rc_cq_unaccounted(qp->cq);

	return qp->receive.rq->posted > taken ? qp->receive.rq->posted - taken : 0;
}

uint32_t rc_credits_grant(struct rc_qp *qp)
{
	uint32_t count = credits_owed(&qp->receive);

	/* An SRQ is refilled only when needed or when the worker is idle, and so in batches. */
	if (credits_available(qp) < count) {
		if (qp->cq->srq)
			rc_srq_refill(qp->cq);
		else
			rc_srq_post_private(qp, count - credits_available(qp));
		count = MIN(count, credits_available(qp));
	}
	qp->receive.granted += count;
	qp->receive.rq->granted += count;
	return count;
}

/* A send that grants credits also uses one, so granting single credits would echo for ever. */
bool rc_credits_are_due(const struct rc_qp *qp)
{
	return credits_owed(&qp->receive) >= MAX(qp->receive.target / 2, 2);
}

/* The QPs with extra credits share evenly the buffers that all the minimum credits leave. */
static uint32_t credits_fair_share(const struct rc_qp *qp)
{
	const struct rc_cq *cq = qp->cq;
	uint32_t minimums = cq->qp_count * RC_MIN_CREDITS;
	uint32_t extra = cq->pool.count > minimums ? cq->pool.count - minimums : 0;

	return RC_MIN_CREDITS + extra / (cq->qps_with_extra + !credits_has_extra(qp));
}

void rc_credits_add_extra(struct rc_qp *qp)
{
	struct rc_receive *receive = &qp->receive;
	struct rc_cq *cq = qp->cq;
	int code = 0;
	uint32_t target = MIN(GROWTH * receive->target, cq->poller->send_queue_len);

	if (qp->state != RC_QP_OPEN || cq->retiring || receive->recalled_at)
		return;
	if (target > receive->committed)
		code = rc_srq_reserve(cq, target - receive->committed, true, NULL);
	receive->awaits_buffers = code == -EINPROGRESS;
	if (receive->awaits_buffers)
		return;
	if (code)
		target = MIN(target, receive->committed + rc_srq_spare(cq));
	/* When buffers are short, this also cuts back a QP that has more than its share. */
	if (rc_srq_spare(cq) + receive->committed < target + RC_MIN_CREDITS)
		target = MIN(target, credits_fair_share(qp));
	credits_set_target(qp, MAX(target, RC_MIN_CREDITS));
	rc_poller_schedule_sweep(cq->poller);
}

/*
 * With few credits, almost every exchange needs a send that only grants credits, although the peer
 * never runs out. With more, the grants can wait for a frame.
 */
void rc_credits_note_lone_grant(struct rc_qp *qp)
{
	struct rc_receive *receive = &qp->receive;
	uint64_t now = loop_now(qp->loop);

	if (receive->target < qp->cq->poller->send_queue_len &&
	    now - receive->granted_alone_at < RC_SWEEP_INTERVAL / receive->target / 4)
		rc_credits_add_extra(qp);
	receive->granted_alone_at = now;
}

static void credits_recall(struct rc_qp *qp)
{
	credits_set_target(qp, RC_MIN_CREDITS);
	if (!credits_has_extra(qp))
		return;
	qp->receive.recalled_at = loop_now(qp->loop);
	qp->send.flags_due |= qp->cq->srq ? WIRE_SEND_RECALL : WIRE_SEND_SPEND;
	loop_defer(qp->loop, &qp->send.control);
}

static void credits_sweep_qp(struct rc_qp *qp, bool all)
{
	uint64_t timeout = qp->loop->runtime->settings.ms_keepalive_timeout;
	struct rc_receive *receive = &qp->receive;

	if (receive->recalled_at) {
		if (loop_now(qp->loop) - receive->recalled_at > timeout + RC_SWEEP_INTERVAL)
			link_fail(qp->link, RMSG_CAUSE_SILENT,
				  "the peer did not return %u extra credits within "
				  "ms_keepalive_timeout",
				  receive->committed - RC_MIN_CREDITS);
	} else if (all || receive->sends_since_sweep < receive->committed / GROWTH) {
		credits_recall(qp);
	} else if (receive->target > credits_fair_share(qp)) {
		credits_set_target(qp, credits_fair_share(qp));
	}
	receive->sends_since_sweep = 0;
}

bool rc_credits_sweep(struct rc_cq *cq, bool all)
{
	struct rc_qp *qp;

	if (!cq->qps_with_extra)
		return false;
	rc_cq_for_each_qp(qp, cq)
		if (credits_has_extra(qp) && rc_qp_is_live(qp))
			credits_sweep_qp(qp, all);
	return true;
}
