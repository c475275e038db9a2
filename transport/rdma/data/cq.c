#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/data/credits.h"
#include "transport/rdma/data/poller.h"
#include "transport/rdma/data/reads.h"
#include "transport/rdma/data/receive.h"
#include "transport/rdma/data/send.h"
#include "transport/rdma/data/srq.h"
#include "transport/rdma/device/rings.h"

/* The receive buffers of a CQ for extra credits, beyond the minimum credits of its QPs. */
#define SRQ_EXTRA_DEPTH 512

/* For the kinds of QP and request that the library never creates. */
#define UNUSED(what) \
	"the adapter reports an error in " what ", which is not in use: suspect its firmware"

static const char *const cq_status_texts[] = {
	[IBV_WC_LOC_LEN_ERR] = "the peer sent more than a receive buffer holds",
	[IBV_WC_LOC_QP_OP_ERR] = "the adapter could not send: its address or route may have gone",
	[IBV_WC_LOC_EEC_OP_ERR] = UNUSED("a reliable-datagram operation"),
	[IBV_WC_LOC_PROT_ERR] = "the adapter could not reach a buffer: suspect the IOMMU or a fork",
	[IBV_WC_WR_FLUSH_ERR] = "the queue pair had already failed",
	[IBV_WC_MW_BIND_ERR] = "the adapter could not bind a memory window",
	[IBV_WC_BAD_RESP_ERR] = "the peer's adapter sent an unexpected response",
	[IBV_WC_LOC_ACCESS_ERR] = "the peer tried to write to memory that is not open to it",
	[IBV_WC_REM_INV_REQ_ERR] =
		"the peer's adapter refused a send: suspect differing MTUs or buffer sizes",
	[IBV_WC_REM_ACCESS_ERR] = "the peer's adapter refused access to its memory",
	[IBV_WC_REM_OP_ERR] = "the peer's adapter could not complete a receive",
	[IBV_WC_RETRY_EXC_ERR] = ("the peer's adapter stopped answering: a link or switch is down, "
				  "packets are being dropped, or the peer has dropped the link"),
	[IBV_WC_RNR_RETRY_EXC_ERR] = "the peer had no receive buffer posted",
	[IBV_WC_LOC_RDD_VIOL_ERR] = UNUSED("a reliable-datagram domain"),
	[IBV_WC_REM_INV_RD_REQ_ERR] = UNUSED("a reliable-datagram request"),
	[IBV_WC_REM_ABORT_ERR] = "the peer's adapter aborted a transfer",
	[IBV_WC_INV_EECN_ERR] = UNUSED("a reliable-datagram context's number"),
	[IBV_WC_INV_EEC_STATE_ERR] = UNUSED("a reliable-datagram context's state"),
	[IBV_WC_FATAL_ERR] = "the adapter has failed, and may need a reset: see the kernel's log",
	[IBV_WC_RESP_TIMEOUT_ERR] = "the peer's adapter did not answer in time",
	[IBV_WC_GENERAL_ERR] = "the adapter reports a fault of its own: see the kernel's log",
	[IBV_WC_TM_ERR] = UNUSED("tag matching"),
	[IBV_WC_TM_RNDV_INCOMPLETE] = UNUSED("a tag-matching rendezvous"),
};

const char *rc_cq_status_text(enum ibv_wc_status status)
{
	if ((size_t)status < ARRAY_SIZE(cq_status_texts) && cq_status_texts[status])
		return cq_status_texts[status];
	return "the adapter gave a status that this release does not know: see the kernel's log";
}

static struct rc_qp *cq_find_by_tag(const struct rc_cq *cq, uint32_t tag)
{
	struct rc_qp *qp = (tag & RC_SLOT_MASK) < cq->qp_max ? cq->slots[tag & RC_SLOT_MASK] : NULL;

	return qp && qp->own.tag == tag ? qp : NULL;
}

/*
 * Only failures need this slow search. A QP that a job has just destroyed may share its number with
 * a new QP. The CQ was drained before the new QP took the number, so the completion is the new
 * QP's.
 */
static struct rc_qp *cq_find_by_number(const struct rc_cq *cq, uint32_t qp_number)
{
	struct rc_qp *found = NULL;
	struct rc_qp *qp;

	rc_cq_for_each_qp(qp, cq)
		if (qp->own.qp_number == qp_number && (!found || qp->state < found->state))
			found = qp;
	return found;
}

/* A failed QP delivers nothing more, so it need not linger. Returns whether its link is live. */
static bool cq_note_qp_failure(struct rc_qp *qp)
{
	qp->teardown.linger = false;
	rc_qp_wake_teardown(qp);
	return rc_qp_is_live(qp);
}

/*
 * Returns the cause with which to fail the link. A device may fail a QP whose GID has gone before
 * the kernel reports the change, and such a failure counts as a migration.
 */
static enum rmsg_cause cq_diagnose_failure(struct rc_qp *qp)
{
	if (!rc_device_has_gid(qp->device, &qp->path.entry))
		rc_qp_migrate(qp);
	host_request_rescan(qp->host);
	return qp->state >= RC_QP_UP ? RMSG_CAUSE_LINK_FAILED : RMSG_CAUSE_RDMA_BROKEN;
}

static void cq_handle_error(struct rc_qp *qp, const struct ibv_wc *wc)
{
	char text[LINK_DETAIL_MAX];
	enum rmsg_cause cause;

	count_up(&qp->loop->counters, rdma_completion_errors, wc->status != IBV_WC_WR_FLUSH_ERR);
	if (!cq_note_qp_failure(qp))
		return;
	/* iWARP flushes a QP when its connection ends. During set-up, rdma_cm gives the reason. */
	if (rc_qp_is_iwarp(qp) && wc->status == IBV_WC_WR_FLUSH_ERR) {
		if (qp->state >= RC_QP_PROBING)
			link_fail(qp->link, RMSG_CAUSE_LINK_FAILED,
				  "the peer closed the link, or its iWARP connection broke");
		return;
	}
	cause = cq_diagnose_failure(qp);
	if (qp->state < RC_QP_OPEN && (wc->status == IBV_WC_RETRY_EXC_ERR || rc_qp_is_confined(qp)))
		link_fail(qp->link, RMSG_CAUSE_RDMA_BROKEN, "%s",
			  rc_qp_describe_lost_probe(qp, text));
	else
		link_fail(qp->link, cause, "%s (%s: %s, vendor code 0x%x)",
			  rc_cq_status_text(wc->status), qp->device->name,
			  ibv_wc_status_str(wc->status), wc->vendor_err);
}

void rc_cq_handle_qp_event(struct rc_cq *cq, uint32_t tag, uint32_t qp_number,
			   enum ibv_event_type type)
{
	struct rc_qp *qp = cq_find_by_tag(cq, tag);

	if (!qp || qp->own.qp_number != qp_number)
		return;
	qp->teardown.last_wqe_reached |= type == IBV_EVENT_QP_LAST_WQE_REACHED;
	/* A failed completion explains more than the event does, so it gets to fail the link. */
	rc_cq_drain(cq);
	if (cq_note_qp_failure(qp))
		link_fail(qp->link, cq_diagnose_failure(qp), "%s has failed the queue pair: %s",
			  qp->device->name, ibv_event_type_str(type));
}

static void cq_handle_send(struct rc_cq *cq, const struct ibv_wc *wc)
{
	struct rc_qp *qp = cq_find_by_tag(cq, (uint32_t)wc->wr_id >> RC_WR_TAG_SHIFT & RC_TAG_MASK);
	uint32_t number = (uint32_t)(wc->wr_id >> 32);

	if (unlikely(!qp))
		return;
	if (unlikely(wc->wr_id & RC_WR_MARKER)) {
		qp->teardown.marker_completed = true;
		rc_qp_wake_teardown(qp);
	} else if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		cq_handle_error(qp, wc);
	} else {
		if (unlikely(qp->reads.count))
			rc_reads_complete(qp, number);
		rc_send_complete(qp, number);
	}
}

/*
 * Handles a receive that failed, or whose header does not identify its QP. Two QPs that are being
 * destroyed can have the same number, so a buffer of a private queue names its QP itself.
 */
static void cq_handle_bad_receive(const struct rc_cq *cq, const struct rc_buffer *buffer,
				  const struct ibv_wc *wc)
{
	struct rc_qp *qp = buffer->private_rq ? container_of(buffer->private_rq, struct rc_qp,
							     receive.private_rq) :
						cq_find_by_number(cq, wc->qp_num);

	if (!qp)
		return;
	rc_credits_consume(qp, 1);
	if (wc->status != IBV_WC_SUCCESS) {
		cq_handle_error(qp, wc);
		return;
	}
	count_up(&qp->loop->counters, crc_errors, 1);
	rc_qp_fail(qp, RMSG_CAUSE_CORRUPT,
		   "a send of %u bytes on QP %u has a damaged header, or is for an earlier link",
		   wc->byte_len, wc->qp_num);
}

static void cq_handle_receive(struct rc_cq *cq, const struct ibv_wc *wc)
{
	struct rc_buffer *buffer = (struct rc_buffer *)(uintptr_t)wc->wr_id;
	struct wire_send_header header;
	struct rc_qp *qp = NULL;

	rc_srq_note_completion(cq, buffer);
	if (likely(wc->status == IBV_WC_SUCCESS && wc->byte_len >= WIRE_SEND_HEADER_SIZE &&
		   wire_send_header_read(&header, buffer->bytes)))
		qp = cq_find_by_tag(cq, header.tag);
	if (likely(qp && qp->own.qp_number == wc->qp_num))
		rc_receive(qp, &header, buffer->bytes + WIRE_SEND_HEADER_SIZE, wc);
	else
		cq_handle_bad_receive(cq, buffer, wc);
	rc_srq_recycle(cq, buffer);
}

FUSED static int cq_poll_batch(struct rc_cq *cq)
{
	struct ibv_wc completions[RC_BATCH];
	int count = ibv_poll_cq(cq->verbs, RC_BATCH, completions);

	if (unlikely(count < 0))
		host_report_failure(cq->poller->device);
	for (int i = 0; i < count; i++) {
		if (completions[i].wr_id & RC_WR_SEND)
			cq_handle_send(cq, &completions[i]);
		else
			cq_handle_receive(cq, &completions[i]);
	}
	return count;
}

/* The loop ends because credits are granted only at the end of a turn, so peers run out of them. */
void rc_cq_drain(struct rc_cq *cq)
{
	if (!cq)
		return;
	while (cq_poll_batch(cq) == RC_BATCH)
		;
	loop_poll(cq->poller->loop, &cq->polling);
}

static bool cq_poll(struct loop_poller *polling)
{
	return cq_poll_batch(container_of(polling, struct rc_cq, polling)) > 0;
}

static void cq_arm(struct loop_poller *polling)
{
	struct rc_cq *cq = container_of(polling, struct rc_cq, polling);

	if (cq->srq && cq->pool.free.count >= RC_BATCH / 2)
		rc_srq_refill(cq);
	if (unlikely(rc_notify_arm(cq)))
		host_report_failure(cq->poller->device);
}

void rc_cq_stop(struct rc_cq *cq)
{
	struct counters *counters = &cq->poller->loop->counters;

	assert(!cq->qp_count && !cq->committed && !cq->qps_with_extra && !cq->rq.granted);
	loop_poller_cancel(&cq->polling);
	loop_timer_cancel(cq->poller->loop, &cq->notify.limit);
	if (cq->srq) {
		count_down(counters, rdma_srqs, 1);
		count_down(counters, rdma_buffers_in_doubt, rc_cq_unaccounted(cq));
	}
	count_down(counters, rdma_srq_depth, cq->rq.posted);
	if (cq->unacked_events)
		ibv_ack_cq_events(cq->verbs, cq->unacked_events);
	cq->verbs->cq_context = NULL;
	cds_list_del(&cq->entry);
}

void rc_cq_destroy_verbs(struct rc_cq *cq)
{
	if (cq->orphaned)
		return;
	if (cq->srq)
		ibv_destroy_srq(cq->srq);
	ibv_destroy_cq(cq->verbs);
}

static uint64_t cq_rings(const struct rc_cq *cq)
{
	return rc_rings_of_cq(cq->poller->device, cq->pool.max,
			      cq->qp_max * cq->poller->send_queue_len);
}

void rc_cq_free(struct rc_cq *cq)
{
	cq->poller->device->host->rings -= cq_rings(cq);
	rc_pool_destroy(&cq->pool);
	free(cq);
}

/*
 * When a QP fails, every request on it completes, signalled or not. The CQ must therefore have room
 * for all receives and all sends at once.
 */
uint32_t rc_cq_plan_size(const struct settings *settings, const struct ibv_device_attr *attr,
			 bool use_srq, uint32_t sends, uint32_t *qps)
{
	uint32_t entries = (uint32_t)attr->max_cqe;
	uint32_t receives = RC_MIN_CREDITS + 1;
	uint32_t deepest = settings->ms_async_rdma_receive_queue_len;

	*qps = MAX(MIN(*qps, entries / (sends + receives)), 1);
	if (use_srq)
		deepest = MIN(deepest, (uint32_t)attr->max_srq_wr);
	*qps = MAX(MIN(*qps, deepest / receives), 1);
	return MIN(MIN(*qps * receives + SRQ_EXTRA_DEPTH, deepest), entries - *qps * sends);
}

/* A kernel may report SRQs that its provider cannot create. Each QP then has its own queue. */
static struct ibv_srq *cq_create_srq(struct rc_device *device, uint32_t depth)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(device->pd, &init);
	int code = verbs_errno(0);

	if (!srq && !atomic_exchange(&device->warned_of_srq, true))
		log_write(&device->runtime->log, RMSG_LOG_NOTICE,
			  "%s cannot create an SRQ (%s), so links use private receive queues",
			  device->name, strerror(-code));
	return srq;
}

int rc_cq_create_verbs(struct rc_cq *cq, struct rmsg_error *error)
{
	const struct rc_poller *poller = cq->poller;
	struct rc_device *device = poller->device;
	uint32_t entries = cq->pool.max + cq->qp_max * poller->send_queue_len;
	int vector = rc_device_vector(device, poller->loop->index);
	int code;

	cq->verbs = ibv_create_cq(device->verbs, (int)entries, cq, poller->channel, vector);
	if (cq->verbs) {
		cq->srq = device->use_srq ? cq_create_srq(device, cq->pool.max) : NULL;
		return 0;
	}
	code = verbs_errno(0);
	error_write(error, "creating a CQ on %s: %s", device->name, strerror(-code));
	rc_memory_explain(device->host, code, error);
	return code;
}

struct rc_cq *rc_cq_alloc(struct rc_poller *poller, uint32_t qps)
{
	const struct rc_device *device = poller->device;
	uint32_t depth = rc_cq_plan_size(&device->runtime->settings, &device->attr, device->use_srq,
					 poller->send_queue_len, &qps);
	struct rc_cq *cq = calloc(1, sizeof(*cq) + qps * sizeof(struct rc_qp *));

	if (!cq)
		return NULL;
	cq->poller = poller;
	cq->qp_max = qps;
	cq->polling = (struct loop_poller){ .poll = cq_poll, .arm = cq_arm };
	cq->pool = (struct rc_pool){ poller->device, poller->loop, .for_receives = true,
				     .max = depth };
	rc_notify_init(cq);
	device->host->rings += cq_rings(cq);
	return cq;
}

void rc_cq_start(struct rc_cq *cq)
{
	struct rc_poller *poller = cq->poller;

	count_up(&poller->loop->counters, rdma_srqs, cq->srq != NULL);
	cds_list_add_tail(&cq->entry, &poller->cqs);
	loop_poll(poller->loop, &cq->polling);
}
