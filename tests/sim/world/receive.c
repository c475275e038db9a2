/*
 * Verbs: receive queues, shared and private. The device stamps each buffer that it is given, which
 * shows a buffer that is posted twice, or used after it was posted.
 */
#include <errno.h>
#include <string.h>

#include "tests/sim/world/verbs.h"

#define STAMP UINT64_C(0xd15ea5edb0ffe75a)

static bool is_registered(const struct work *work)
{
	for (int i = 0; i < work->sge_count; i++)
		if (!region_covers(work->queue->pd, &work->sges[i], IBV_ACCESS_LOCAL_WRITE))
			return false;
	return true;
}

/* Returns whether the buffer had the stamp. */
static bool set_stamp(const struct work *work, bool stamped)
{
	uint64_t stamp = STAMP ^ work->sges[0].addr;
	uint64_t after = stamped ? stamp : 0;
	void *bytes = (void *)(uintptr_t)work->sges[0].addr;
	uint64_t before;

	if (work->sges[0].length < sizeof(stamp))
		return !stamped;
	memcpy(&before, bytes, sizeof(before));
	memcpy(bytes, &after, sizeof(after));
	return before == stamp;
}

void receive_queue_init(struct receive_queue *queue, struct ibv_pd *pd, uint32_t max_wr,
			uint32_t max_sge)
{
	*queue = (struct receive_queue){ .pd = (struct pd *)pd,
					 .max_wr = max_wr,
					 .max_sge = max_sge };
	CDS_INIT_LIST_HEAD(&queue->posted);
}

void receive_queue_clear(struct receive_queue *queue)
{
	struct work *work;
	struct work *next;

	cds_list_for_each_entry_safe(work, next, &queue->posted, in_queue) {
		if (is_registered(work))
			set_stamp(work, false);
		world_free(work);
	}
	CDS_INIT_LIST_HEAD(&queue->posted);
	queue->census.posted = 0;
}

static void post_one(struct receive_queue *queue, const struct ibv_recv_wr *wr)
{
	struct sim_census *census = &queue->census;
	struct work *work = sim_alloc(sizeof(*work));

	/* A provider frees the place only when the completion is polled. */
	if (census->posted + census->filling + census->completed >= queue->max_wr)
		sim_fail("a receive queue of %u entries overflowed", queue->max_wr);
	if (wr->num_sge < 0 || (uint32_t)wr->num_sge > queue->max_sge)
		sim_fail("a receive has %d pieces, of %u allowed", wr->num_sge, queue->max_sge);
	work->wc.wr_id = wr->wr_id;
	work->queue = queue;
	work->sge_count = wr->num_sge;
	for (int i = 0; i < wr->num_sge; i++) {
		work->sges[i] = wr->sg_list[i];
		work->len += wr->sg_list[i].length;
	}
	if (!is_registered(work))
		sim_fail("a receive buffer is outside its region, or the region is not writable");
	if (set_stamp(work, true))
		sim_fail("a receive buffer was posted twice");
	cds_list_add_tail(&work->in_queue, &queue->posted);
	census->posted++;
}

static int post(struct receive_queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	for (; wr; wr = wr->next) {
		if (process_call_fails(SIM_CALL_VERBS, "posting a receive")) {
			*bad = wr;
			return ENOMEM;
		}
		post_one(queue, wr);
	}
	return 0;
}

int receive_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post(&((struct srq *)srq)->queue, wr, bad);
}

int receive_post(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)ibv;

	if (ibv->srq || qp->state == IBV_QPS_RESET)
		sim_fail("a receive was posted to a QP that has an SRQ, or is in RESET");
	if (qp->state == IBV_QPS_ERR && !qp->device->model->software)
		qp_flush_soon(qp);
	return post(&qp->own_queue, wr, bad);
}

bool receive_take(struct qp *qp)
{
	struct receive_queue *queue = qp->receives;

	if (!queue->census.posted)
		return false;
	qp->filling = first_work(&queue->posted);
	cds_list_del(&qp->filling->in_queue);
	queue->census.posted--;
	queue->census.filling++;
	if (!is_registered(qp->filling))
		sim_fail("a posted receive buffer was deregistered");
	if (!set_stamp(qp->filling, false))
		sim_fail("a receive buffer was written to after it was posted");
	return true;
}

void receive_complete(struct qp *qp, enum ibv_wc_status status)
{
	qp->receives->census.filling--;
	qp->receives->census.completed++;
	qp->filling->wc.opcode = IBV_WC_RECV;
	cq_complete(qp->ibv.recv_cq, qp, qp->filling, status);
	qp->filling = NULL;
}

static void count_loss(struct receive_queue *queue)
{
	queue->census.lost++;
	world.stats.lost_buffers++;
}

void receive_lose(struct qp *qp)
{
	sim_trace("QP %u loses a receive buffer", qp->ibv.qp_num);
	qp->receives->census.filling--;
	qp->counts.lost++;
	count_loss(qp->receives);
	world_free(qp->filling);
	qp->filling = NULL;
}

void receive_release(struct work *work, bool polled)
{
	work->queue->census.completed--;
	if (!polled)
		count_loss(work->queue);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	const struct model *model = ((struct context *)pd->context)->device->model;
	const struct ibv_srq_attr *attr = &srq_init_attr->attr;
	struct srq *srq;

	if (!model->max_srq_wr) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (!attr->max_wr || attr->max_wr > model->max_srq_wr || attr->max_sge > SGE_MAX)
		sim_fail("an SRQ of %u entries is invalid on %s", attr->max_wr, model->name);
	if (verbs_refusal(pd->context, __func__))
		return NULL;
	srq = sim_alloc(sizeof(*srq));
	srq->ibv.context = pd->context;
	srq->ibv.srq_context = srq_init_attr->srq_context;
	srq->ibv.pd = pd;
	receive_queue_init(&srq->queue, pd, attr->max_wr, attr->max_sge);
	srq->queue.pd->object.users++;
	object_open(&srq->object, pd->context, "SRQ");
	return &srq->ibv;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct srq *own = (struct srq *)srq;

	object_close(&own->object);
	receive_queue_clear(&own->queue);
	if (own->queue.census.completed)
		cq_forget_queue(own->object.context->process, &own->queue);
	own->queue.pd->object.users--;
	world_free(own);
	return 0;
}

const struct sim_census *sim_srq_census(const struct ibv_srq *srq)
{
	return &((const struct srq *)srq)->queue.census;
}

const struct sim_census *sim_qp_census(const struct ibv_qp *qp)
{
	return &((const struct qp *)qp)->own_queue.census;
}
