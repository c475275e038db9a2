#include "transport/rdma/data/send.h"

#include "transport/rdma/data/credits.h"
#include "transport/rdma/data/post.h"

/* How soon to try again to grant credits whose buffers could not be posted. */
#define CONTROL_RETRY_DELAY (10 * MILLISECONDS)

void rc_send_wake(struct rc_qp *qp)
{
	struct rc_send *send = &qp->send;

	if (send->blocked) {
		send->blocked = false;
		rmsg_link_writable(qp->link);
	}
	if (unlikely(!cds_list_empty(&qp->reads.waiting)))
		loop_defer(qp->loop, &qp->reads.issue);
	/* The control task is queued last, because a frame's header may make it needless. */
	if (send->probe_due || send->return_due || send->spend_due || send->flags_due ||
	    rc_credits_are_due(qp))
		loop_defer(qp->loop, &send->control);
}

/* Each QP is woken only once, although one that still finds no buffer rejoins the list at once. */
void rc_send_wake_buffer_waiters(struct rc_poller *poller)
{
	CDS_LIST_HEAD(waiters);

	cds_list_splice(&poller->buffer_waiters, &waiters);
	CDS_INIT_LIST_HEAD(&poller->buffer_waiters);
	while (!cds_list_empty(&waiters)) {
		struct rc_qp *qp = cds_list_first_entry(&waiters, struct rc_qp, send.buffer_wait);

		cds_list_del_init(&qp->send.buffer_wait);
		rc_send_wake(qp);
	}
}

/* The buffer may come back through any of the poller's CQs. */
NOINLINE static void send_wait_for_buffer(struct rc_qp *qp)
{
	struct rc_poller *poller = qp->cq->poller;
	struct rc_cq *cq;

	if (!cds_list_empty(&qp->send.buffer_wait))
		return;
	cds_list_add_tail(&qp->send.buffer_wait, &poller->buffer_waiters);
	cds_list_for_each_entry(cq, &poller->cqs, entry)
		rc_notify_reconsider(cq);
}

/*
 * Sets `send.buffer`. QPs whose peers have stalled must not take every buffer, so:
 * - a QP that holds buffers must leave as many free, plus a quarter of the pool;
 * - an incoming link that is not open yet must leave that quarter too;
 * - the last buffer is kept for probes and control sends.
 */
static bool send_get_buffer(struct rc_qp *qp, bool for_data)
{
	struct rc_poller *poller = qp->cq->poller;
	struct rc_pool *pool = &poller->send_pool;
	struct rc_send *send = &qp->send;
	bool untrusted = unlikely(qp->state != RC_QP_OPEN) && !qp->dialed;
	uint32_t keep = send->buffers_held || untrusted ? send->buffers_held + pool->count / 4 : 1;

	if (send->buffer)
		return true;
	if (unlikely(pool->free.count <= (for_data || untrusted ? keep : 0))) {
		if (!rc_poller_grow_pool(poller, pool) && untrusted)
			eviction_note_shortage(qp->loop->runtime);
		send_wait_for_buffer(qp);
		return false;
	}
	send->buffer = rc_buffer_pop(&pool->free);
	return true;
}

struct rc_buffer *rc_send_take_buffer(struct rc_qp *qp)
{
	struct rc_buffer *buffer = send_get_buffer(qp, true) ? qp->send.buffer : NULL;

	qp->send.buffer = NULL;
	return buffer;
}

static void send_write_header(struct rc_qp *qp, uint8_t *bytes, bool last)
{
	struct rc_send *send = &qp->send;
	struct wire_send_header header = { .granted = (uint16_t)rc_credits_grant(qp) };

	header.granted += (uint16_t)send->grant_due;
	header.tag = qp->peer.tag;
	header.kind = bytes[WIRE_SEND_AT_KIND];
	header.flags = send->flags_due;
	header.sequence = send->sequence++;
	if (unlikely(send->return_due) && send->credits > RC_MIN_CREDITS) {
		header.returned = (uint16_t)(send->credits - RC_MIN_CREDITS);
		send->credits -= header.returned;
	}
	if (last && send->wants_credits) {
		header.flags |= WIRE_SEND_WANTS_CREDITS;
		send->wants_credits = false;
	}
	if (last && unlikely(qp->link->linger))
		header.flags |= WIRE_SEND_LAST;
	send->return_due = false;
	send->flags_due = 0;
	send->grant_due = 0;
	wire_send_header_write(bytes, &header);
}

/*
 * A request is known to be complete only when it or a later one is signalled. One request in each
 * half of the queue is signalled, and so is the last of a batch if anything waits for it, or if
 * no credit is left for the send with which stall.c would check the path.
 */
static void send_choose_signal(struct rc_qp *qp, struct ibv_send_wr *request, bool last)
{
	bool awaited = qp->send.buffers_held || qp->link->linger || qp->send.signal_batches ||
		       qp->send.credits < 2 || request->opcode == IBV_WR_RDMA_READ;

	if (++qp->send.unsignalled < qp->cq->poller->send_queue_len / 2 && !(last && awaited) &&
	    !(request->send_flags & IBV_SEND_SIGNALED))
		return;
	request->send_flags |= IBV_SEND_SIGNALED;
	qp->send.unsignalled = 0;
	rc_notify_add_sender(qp);
}

static void send_post_batch(struct rc_qp *qp)
{
	struct rc_poller *poller = qp->cq->poller;
	uint32_t count = poller->batched;
	uint32_t first = qp->send.posted - count;
	int code;

	for (uint32_t i = 0; i < count; i++) {
		struct ibv_send_wr *request = &poller->requests[i];
		bool last = i + 1 == count;

		request->next = last ? NULL : request + 1;
		if (likely(request->opcode == IBV_WR_SEND ||
			   request->opcode == IBV_WR_SEND_WITH_INV))
			send_write_header(qp, (uint8_t *)(uintptr_t)poller->sges[i]->addr, last);
		send_choose_signal(qp, request, last);
	}
	poller->batched = 0;
	code = rc_post_sends(qp, poller->requests);
	if (unlikely(code)) {
		link_fail_errno(qp->link, RMSG_CAUSE_LINK_FAILED, "posting a send", code);
		/* This ends the flush, whose next send would reach the peer after a gap. */
		qp->send.credits = 0;
	}
	/* The provider has copied the inline sends, so their buffers are free already. */
	for (uint32_t i = 0; i < count; i++) {
		uint32_t slot = (first + i) & (poller->send_queue_len - 1);

		if (poller->requests[i].send_flags & IBV_SEND_INLINE) {
			rc_buffer_push(&poller->send_pool.free, qp->send.in_flight[slot]);
			qp->send.in_flight[slot] = NULL;
		}
	}
	/* An answer is likely to arrive soon. */
	if (settings_peek(qp->loop->runtime->settings.ms_async_rdma_polling_us))
		loop_poll(qp->loop, &qp->cq->polling);
}

static inline struct ibv_send_wr *send_next_request(struct rc_qp *qp, enum ibv_wr_opcode opcode,
						    struct rc_buffer *buffer)
{
	struct rc_poller *poller = qp->cq->poller;
	struct ibv_send_wr *request = &poller->requests[poller->batched];

	qp->send.in_flight[qp->send.posted++ & (poller->send_queue_len - 1)] = buffer;
	request->wr_id =
		(uint64_t)qp->send.posted << 32 | qp->own.tag << RC_WR_TAG_SHIFT | RC_WR_SEND;
	request->sg_list = poller->sges[poller->batched++];
	request->opcode = opcode;
	return request;
}

struct ibv_send_wr *rc_send_add_request(struct rc_qp *qp, enum ibv_wr_opcode opcode,
					struct rc_buffer *buffer)
{
	struct ibv_send_wr *request = send_next_request(qp, opcode, buffer);

	qp->send.buffers_held += buffer != NULL;
	qp->cq->poller->send_pool_used |= buffer != NULL;
	/* This field shares its place with the key that an earlier request may have invalidated. */
	request->imm_data = 0;
	request->num_sge = 0;
	request->send_flags = 0;
	return request;
}

/* Queues the first `len` bytes of `send.buffer` as a send. */
static void send_enqueue(struct rc_qp *qp, enum wire_send_kind kind, uint32_t len)
{
	struct rc_buffer *buffer = qp->send.buffer;
	struct ibv_send_wr *request = send_next_request(qp, IBV_WR_SEND, buffer);

	qp->send.buffer = NULL;
	qp->send.credits--;
	count_up(&qp->loop->counters, rdma_frames_sent, 1);
	buffer->bytes[WIRE_SEND_AT_KIND] = (uint8_t)kind;
	*request->sg_list = (struct ibv_sge){ (uintptr_t)buffer->bytes, len, buffer->lkey };
	request->num_sge = 1;
	if (len <= qp->send.max_inline) {
		request->send_flags = IBV_SEND_SOLICITED | IBV_SEND_INLINE;
	} else {
		request->send_flags = IBV_SEND_SOLICITED;
		if (qp->device->driver->signals_every_send)
			request->send_flags |= IBV_SEND_SIGNALED;
		qp->send.buffers_held++;
		qp->cq->poller->send_pool_used = true;
	}
	if (unlikely(qp->reads.used_key_count)) {
		request->opcode = IBV_WR_SEND_WITH_INV;
		request->invalidate_rkey = qp->reads.used_keys[--qp->reads.used_key_count];
	}
}

/* The queue's last entry is kept for the teardown's marker. */
uint32_t rc_send_room(const struct rc_qp *qp)
{
	if (unlikely(qp->send.paused_for_bind))
		return 0;
	return qp->cq->poller->send_queue_len - 1 - (qp->send.posted - qp->send.completed);
}

/* A frame must leave one credit and one work request for a control send. */
static inline bool send_prepare_frame(struct rc_qp *qp)
{
	struct rc_poller *poller = qp->cq->poller;
	/* A QP that uses rendezvous needs a further work request, to bind a window. */
	uint32_t requests = qp->windows ? 3 : 2;

	if (unlikely(qp->send.credits < 2)) {
		count_up(&qp->loop->counters, rdma_credit_waits, !qp->send.blocked);
		qp->send.wants_credits = true;
		return false;
	}
	if (unlikely(rc_send_room(qp) < requests || qp->send.probe_due))
		return false;
	/* Posting frees the buffers of inline sends. It may also return credits to the peer. */
	if (unlikely(poller->batched + 2 > RC_BATCH ||
		     (poller->batched && poller->send_pool.free.count <= 1)))
		send_post_batch(qp);
	return likely(qp->send.credits >= 2) && send_get_buffer(qp, true);
}

/*
 * The frame may acknowledge every message that has been read, but a send invalidates only one key.
 * Control sends therefore go ahead of the frame, and invalidate all keys but the last.
 */
FUSED uint8_t *rc_send_lend(struct rmsg_link *link)
{
	struct rc_qp *qp = link->state;

	while (likely(send_prepare_frame(qp))) {
		if (likely(qp->reads.used_key_count <= 1))
			return qp->send.buffer->bytes + WIRE_SEND_HEADER_SIZE;
		send_enqueue(qp, WIRE_SEND_CONTROL, WIRE_SEND_HEADER_SIZE);
	}
	qp->send.blocked = true;
	return NULL;
}

FUSED void rc_send_commit(struct rmsg_link *link, size_t len)
{
	send_enqueue(link->state, WIRE_SEND_FRAME, (uint32_t)len + WIRE_SEND_HEADER_SIZE);
}

/* The data is longer than any inline send, so the request holds its buffer until it completes. */
void rc_send_commit_gathered(struct rc_qp *qp, size_t len, struct ibv_sge data)
{
	uint32_t head = (uint32_t)len + WIRE_SEND_HEADER_SIZE - WIRE_CHECK_SIZE;
	struct rc_poller *poller = qp->cq->poller;
	struct ibv_sge *sges = poller->sges[poller->batched];

	send_enqueue(qp, WIRE_SEND_FRAME, head + data.length + WIRE_CHECK_SIZE);
	poller->requests[poller->batched - 1].num_sge = RC_GATHER_SGES;
	sges[0].length = head;
	sges[1] = data;
	sges[2] = (struct ibv_sge){ sges[0].addr + head, WIRE_CHECK_SIZE, sges[0].lkey };
	count_up(&qp->loop->counters, rdma_bytes_gathered, data.length);
}

FUSED void rc_send_flush(struct rmsg_link *link)
{
	struct rc_qp *qp = link->state;
	struct rc_poller *poller = qp->cq->poller;

	if (unlikely(qp->send.buffer))
		rc_buffer_push(&poller->send_pool.free, qp->send.buffer);
	qp->send.buffer = NULL;
	if (poller->batched)
		send_post_batch(qp);
	rc_notify_reconsider(qp->cq);
}

/* Posts a probe or a control send. It is zeroed, so that no old data reaches the peer. */
static void send_post_zeroed(struct rc_qp *qp, enum wire_send_kind kind, uint32_t len,
			     unsigned int flags)
{
	struct rc_poller *poller = qp->cq->poller;

	memset(qp->send.buffer->bytes, 0, len);
	send_enqueue(qp, kind, len);
	poller->requests[poller->batched - 1].send_flags |= flags;
	send_post_batch(qp);
}

void rc_send_empty(struct rc_qp *qp)
{
	struct rc_send *send = &qp->send;

	if (send->credits <= qp->connector->notice_credits || !rc_send_room(qp) ||
	    !send_get_buffer(qp, false))
		return;
	/* A send on the last credit must grant credits, so the peer is given extra ones. */
	if (send->credits == 1) {
		rc_credits_add_extra(qp);
		send->grant_due = rc_credits_grant(qp);
	}
	if (send->credits > 1 || send->grant_due)
		send_post_zeroed(qp, WIRE_SEND_CONTROL, WIRE_SEND_HEADER_SIZE, IBV_SEND_SIGNALED);
	rc_send_flush(qp->link);
}

/*
 * The last credit may be used only for a send that grants credits. The peer then has a credit to
 * answer with, so the two ends can never both be left with none. The notice of a migration may take
 * it too, because the link is being given up, and a lossy session would otherwise end with it.
 */
static void send_control(struct task *task)
{
	struct rc_qp *qp = container_of(task, struct rc_qp, send.control);
	struct rc_send *send = &qp->send;
	bool has_news;

	send->return_due &= send->credits > RC_MIN_CREDITS;
	send->spend_due &= send->credits > RC_MIN_CREDITS;
	if (!rc_qp_is_live(qp) || !send->credits || !rc_send_room(qp))
		return;
	if (send->probe_due) {
		if (send_get_buffer(qp, false)) {
			send->probe_due = false;
			send_post_zeroed(qp, WIRE_SEND_PROBE, qp->path.mtu, IBV_SEND_SIGNALED);
			rc_send_wake(qp);
		}
		return;
	}
	has_news = (send->flags_due || send->return_due || send->spend_due) &&
		   (send->credits > 1 || send->flags_due & WIRE_SEND_NOTICE(WIRE_NOTICE_MIGRATING));
	if ((!has_news && !rc_credits_are_due(qp)) || !send_get_buffer(qp, false))
		return;
	if (!has_news)
		rc_credits_note_lone_grant(qp);
	send->grant_due = rc_credits_grant(qp);
	if (has_news || send->grant_due)
		send_post_zeroed(qp, WIRE_SEND_CONTROL, WIRE_SEND_HEADER_SIZE, 0);
	rc_send_flush(qp->link);
	if (send->spend_due)
		loop_defer(qp->loop, task);
	else if (rc_credits_are_due(qp))
		loop_timer_after(qp->loop, &send->control_retry, CONTROL_RETRY_DELAY);
}

static void send_retry_control(struct timer *timer)
{
	send_control(&container_of(timer, struct rc_send, control_retry)->control);
}

void rc_send_init(struct rc_qp *qp)
{
	CDS_INIT_LIST_HEAD(&qp->send.buffer_wait);
	CDS_INIT_LIST_HEAD(&qp->send.in_senders);
	qp->send.control.run = send_control;
	qp->send.control_retry.fire = send_retry_control;
}

void rc_send_notice(struct rc_qp *qp, enum wire_notice notice)
{
	/* That notice could arrive only after the stall has ended. */
	if (notice == WIRE_NOTICE_STALLED)
		return;
	qp->send.flags_due |= (uint8_t)WIRE_SEND_NOTICE(notice);
	loop_defer(qp->loop, &qp->send.control);
}

void rc_send_complete(struct rc_qp *qp, uint32_t count)
{
	struct rc_poller *poller = qp->cq->poller;
	struct rc_send *send = &qp->send;

	for (; send->completed != count; send->completed++) {
		struct rc_buffer *buffer =
			send->in_flight[send->completed & (poller->send_queue_len - 1)];

		if (buffer) {
			rc_buffer_push(&poller->send_pool.free, buffer);
			send->buffers_held--;
		}
	}
	if (unlikely(!cds_list_empty(&poller->buffer_waiters)))
		rc_send_wake_buffer_waiters(poller);
	if (unlikely(send->awaits_bind))
		send->awaits_bind = (int32_t)(count - send->last_bind) < 0;
	send->paused_for_bind &= send->completed != send->posted;
	if (unlikely(!qp->link)) {
		rc_qp_wake_teardown(qp);
		return;
	}
	if (send->posted - send->completed == send->unsignalled)
		rc_notify_remove_sender(qp);
	rc_send_wake(qp);
}

void rc_send_stop(struct rc_qp *qp)
{
	cds_list_del_init(&qp->send.buffer_wait);
	task_cancel(&qp->send.control);
	task_cancel(&qp->reads.issue);
	loop_timer_cancel(qp->loop, &qp->send.control_retry);
	if (!qp->cq)
		return;
	rc_notify_add_sender(qp);
	rc_notify_reconsider(qp->cq);
}
