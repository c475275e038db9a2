#include "transport/rdma/data/rendezvous.h"

#include <stdlib.h>

#include "transport/rdma/data/send.h"
#include "transport/rdma/device/registration.h"

/* A message has a chain of windows, one for each extent. */
struct rc_window {
	struct ibv_mw *mw;
	/* In the first window of a chain: what was registered for this message, or NULL. */
	struct rc_mr *mr;
	/* The key of the current bind, or of the last one. */
	uint32_t key;
	/* The bind, or the last gathered send, is complete once rc_send.completed has reached this.
	 */
	uint32_t bind_number;
	/* The number of the chain's next window, or 0. Windows are numbered from 1. */
	uint32_t next;
	/* For a gathered message, which binds nothing: the region that holds its data, or NULL. */
	struct rmsg_region *region;
	bool gathered;
	/* The device could not allocate `mw` for this message. */
	bool refused;
	bool in_use;
	bool bound;
};

/* The windows that a job is allocating for a QP. */
struct rc_window_batch {
	struct job job;
	/* NULL once the link has closed. */
	struct rc_qp *qp;
	struct rc_device *device;
	bool failed;
	uint32_t count;
	struct ibv_mw *mws[];
};

static void rendezvous_on_registered(void *arg)
{
	struct rc_qp *qp = arg;

	if (!rc_qp_is_live(qp))
		return;
	rmsg_link_writable(qp->link);
	rc_send_wake(qp);
}

struct rc_mr *rc_rendezvous_register(struct rc_qp *qp, struct rmsg_region *region,
				     const struct wire_extent *extents, uint32_t count, bool exact)
{
	uint64_t threshold = qp->loop->runtime->settings.ms_async_rdma_register_bytes;
	struct rc_mr *mr = NULL;
	uint64_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += extents[i].len;
	if (region && !exact)
		mr = rc_mr_start_region(qp->device, qp->loop, region);
	if (mr && len < region->len / 2) {
		rc_mr_destroy(mr);
		mr = NULL;
	}
	if (!mr && (exact || (threshold && len >= count * threshold)))
		mr = rc_mr_start_extents(qp->device, qp->loop, region, extents, count);
	if (mr) {
		mr->ready = rendezvous_on_registered;
		mr->ready_arg = qp;
	}
	return mr;
}

/* Returns NULL for the number 0. */
static struct rc_window *window_at(const struct rc_qp *qp, uint32_t number)
{
	return number ? &qp->windows[number - 1] : NULL;
}

/* Takes `count` free windows. Returns the number of the first, or 0 if there are not enough. */
static uint32_t window_take_chain(struct rc_qp *qp, uint32_t count)
{
	uint32_t first = 0;

	if (!qp->windows && !(qp->windows = calloc(RC_WINDOWS, sizeof(*qp->windows))))
		return 0;
	for (uint32_t i = 0; count; i++) {
		struct rc_window *window = &qp->windows[i];

		if (i == RC_WINDOWS)
			return 0;
		if (window->in_use)
			continue;
		window->refused = false;
		window->next = first;
		first = i + 1;
		count--;
	}
	for (struct rc_window *at = window_at(qp, first); at; at = window_at(qp, at->next))
		at->in_use = true;
	return first;
}

/* Gives a message its windows, and registers its memory if need be. Returns 0 to have it copied. */
static uint32_t window_prepare(struct rc_qp *qp, struct rmsg_region *region,
			       const struct wire_remote *remote, bool gathered)
{
	bool exact = region && !gathered && qp->device->driver->ignores_window_bounds &&
		     remote->extents->len < region->len;
	struct rc_mr *mr = NULL;
	uint32_t first;

	if (exact || !region || !region_handle(region, qp->device)) {
		mr = rc_rendezvous_register(qp, region, remote->extents, remote->count, exact);
		if (!mr)
			return 0;
	}
	first = window_take_chain(qp, gathered ? 1 : remote->count);
	if (first)
		window_at(qp, first)->mr = mr;
	else
		rc_mr_destroy(mr);
	return first;
}

static void window_batch_alloc_job(struct job *job)
{
	struct rc_window_batch *batch = container_of(job, struct rc_window_batch, job);
	uint32_t wanted = batch->count;

	batch->count = 0;
	while (batch->count < wanted &&
	       (batch->mws[batch->count] = ibv_alloc_mw(batch->device->pd, IBV_MW_TYPE_2)))
		batch->count++;
	batch->failed = batch->count < wanted;
}

static void window_batch_dealloc_job(struct job *job)
{
	struct rc_window_batch *batch = container_of(job, struct rc_window_batch, job);

	while (batch->count)
		ibv_dealloc_mw(batch->mws[--batch->count]);
}

static bool window_lacks_mw(const struct rc_window *window)
{
	return window->in_use && !window->gathered && !window->mw && !window->refused;
}

/* The windows that are still wanted get theirs first. Only this function gives windows a `mw`. */
static void window_batch_hand_over(struct rc_window_batch *batch, struct rc_qp *qp)
{
	for (size_t i = 0; i < 2 * RC_WINDOWS && batch->count; i++) {
		struct rc_window *window = &qp->windows[i % RC_WINDOWS];

		if (i < RC_WINDOWS ? !window_lacks_mw(window) : window->mw != NULL)
			continue;
		window->mw = batch->mws[--batch->count];
		window->key = window->mw->rkey;
	}
	for (size_t i = 0; i < RC_WINDOWS && batch->failed; i++)
		qp->windows[i].refused = !qp->windows[i].mw;
	qp->window_batch = NULL;
	rendezvous_on_registered(qp);
}

static void window_batch_on_job_done(struct job *job)
{
	struct rc_window_batch *batch = container_of(job, struct rc_window_batch, job);

	if (batch->qp)
		window_batch_hand_over(batch, batch->qp);
	if (batch->count) {
		job->work = window_batch_dealloc_job;
		loop_submit(job->loop, job);
		return;
	}
	rc_device_release(batch->device);
	free(batch);
}

static bool window_batch_start(struct rc_qp *qp)
{
	struct rc_window_batch *batch;
	uint32_t count = 0;

	for (size_t i = 0; i < RC_WINDOWS; i++)
		count += window_lacks_mw(&qp->windows[i]);
	batch = calloc(1, sizeof(*batch) + count * sizeof(struct ibv_mw *));
	if (!batch)
		return false;
	batch->job = (struct job){ window_batch_alloc_job, .done = window_batch_on_job_done };
	batch->qp = qp;
	batch->device = rc_device_retain(qp->device);
	batch->count = count;
	qp->window_batch = batch;
	loop_submit(qp->loop, &batch->job);
	return true;
}

/* A job allocates a window when a message first needs it, and later messages reuse it. */
static enum wire_bind_result window_check_chain(struct rc_qp *qp, const struct rc_window *window)
{
	while (window && window->mw)
		window = window_at(qp, window->next);
	if (!window)
		return WIRE_BIND_DONE;
	if (window->refused || (!qp->window_batch && !window_batch_start(qp)))
		return WIRE_BIND_REFUSED;
	return WIRE_BIND_PENDING;
}

void rc_windows_stop(struct rc_qp *qp)
{
	if (qp->window_batch)
		qp->window_batch->qp = NULL;
	qp->window_batch = NULL;
}

/*
 * Checks whether the send queue can take a bind now.
 *
 * When Soft-RoCE retransmits a send, it also repeats the binds behind that send, and the QP fails
 * or stops. On that driver the send queue must therefore empty first. A fenced invalidation cannot
 * do that job, because invalidating a free window crashes Linux 6.1.
 */
static enum wire_bind_result window_check_send_queue(struct rc_qp *qp)
{
	const struct rc_poller *poller = qp->cq->poller;

	/* The frame that is being built needs a work request too, and so does a control send. */
	if (rc_send_room(qp) < 3 || poller->batched + 2 > RC_BATCH)
		return WIRE_BIND_LATER;
	qp->send.signal_batches = qp->device->driver->binds_need_idle_qp;
	if (!qp->send.signal_batches || qp->send.completed == qp->send.posted ||
	    (poller->batched && poller->requests[poller->batched - 1].opcode == IBV_WR_BIND_MW))
		return WIRE_BIND_DONE;
	/* The sends before the QP's first bind were not signalled, so no completion will come. */
	if (qp->send.unsignalled && !poller->batched)
		return WIRE_BIND_REFUSED;
	qp->send.paused_for_bind = true;
	return WIRE_BIND_LATER;
}

static void window_post_bind(struct rc_qp *qp, struct rc_window *window, struct ibv_mr *mr,
			     const struct wire_extent *extent)
{
	struct ibv_send_wr *request = rc_send_add_request(qp, IBV_WR_BIND_MW, NULL);

	/* Until its completion is seen, withdrawing the message would have to abort the QP. */
	request->send_flags = IBV_SEND_SIGNALED;
	qp->send.awaits_bind = true;
	window->bound = true;
	window->bind_number = qp->send.last_bind = qp->send.posted;
	/* A bind names the window by its previous key, which verbs does not track. */
	window->mw->rkey = window->key;
	window->key = ibv_inc_rkey(window->key);
	request->bind_mw.mw = window->mw;
	request->bind_mw.rkey = window->key;
	request->bind_mw.bind_info = (struct ibv_mw_bind_info){ mr, extent->address, extent->len,
								IBV_ACCESS_REMOTE_READ };
}

/* If the send queue fills, the next call goes on with the windows that are not bound yet. */
enum wire_bind_result rc_window_bind(struct rmsg_link *link, struct rmsg_region *region,
				     struct wire_remote *remote, uint32_t *number)
{
	struct rc_qp *qp = link->state;
	enum wire_bind_result result;
	struct rc_window *window;
	const struct rc_mr *mr;

	if (!*number && !(*number = window_prepare(qp, region, remote, false)))
		return WIRE_BIND_REFUSED;
	window = window_at(qp, *number);
	result = window_check_chain(qp, window);
	if (result != WIRE_BIND_DONE)
		return result;
	mr = window->mr;
	if (mr && mr->state != RC_MR_READY)
		return mr->state == RC_MR_PENDING ? WIRE_BIND_PENDING : WIRE_BIND_REFUSED;
	for (size_t i = 0; window; i++, window = window_at(qp, window->next)) {
		if (!window->bound) {
			result = window_check_send_queue(qp);
			if (result != WIRE_BIND_DONE)
				return result;
			window_post_bind(qp, window,
					 mr ? mr->ranges[i].verbs :
					      region_handle(region, qp->device),
					 &remote->extents[i]);
		}
		remote->extents[i].key = window->key;
	}
	return WIRE_BIND_DONE;
}

/*
 * The end of a gathered message waits for a round trip, as rc_gather_has_finished() explains. That
 * is worth it only for a message that takes at least as long to send.
 */
enum wire_bind_result rc_gather_begin(struct rmsg_link *link, struct rmsg_region *region,
				      const struct wire_remote *remote, uint32_t *number)
{
	struct rc_qp *qp = link->state;
	struct rc_window *window;
	uint64_t len = 0;

	for (size_t i = 0; i < remote->count; i++)
		len += remote->extents[i].len;
	if (len < qp->cq->poller->send_queue_len * link->max_frame ||
	    (!*number && !(*number = window_prepare(qp, region, remote, true))))
		return WIRE_BIND_REFUSED;
	window = window_at(qp, *number);
	window->gathered = true;
	window->region = region;
	window->bind_number = qp->send.completed;
	if (!window->mr || window->mr->state == RC_MR_READY)
		return WIRE_BIND_DONE;
	return window->mr->state == RC_MR_PENDING ? WIRE_BIND_PENDING : WIRE_BIND_REFUSED;
}

static uint32_t gather_find_key(const struct rc_qp *qp, const struct rc_window *window,
				const struct iovec *data)
{
	const struct rc_mr_range *range;

	if (!window->mr)
		return ((const struct ibv_mr *)region_handle(window->region, qp->device))->lkey;
	range = window->mr->ranges;
	while ((uintptr_t)data->iov_base < (uintptr_t)range->bytes ||
	       (uintptr_t)data->iov_base + data->iov_len > (uintptr_t)range->bytes + range->len)
		range++;
	return range->verbs->lkey;
}

void rc_gather_commit(struct rmsg_link *link, size_t len, const struct wire_writer *frame)
{
	const struct iovec *data = &frame->bulk[frame->bulk_count - 1];
	struct rc_qp *qp = link->state;
	struct rc_window *window = window_at(qp, frame->gathered_from);

	rc_send_commit_gathered(qp, len,
				(struct ibv_sge){ (uintptr_t)data->iov_base,
						  (uint32_t)data->iov_len,
						  gather_find_key(qp, window, data) });
	window->bind_number = qp->send.posted;
}

static bool window_request_is_pending(const struct rc_qp *qp, const struct rc_window *window)
{
	return (int32_t)(qp->send.completed - window->bind_number) < 0;
}

/*
 * The device may read the data until its sends have completed. The peer's ack is no proof of that,
 * because a peer can send it early and then read whatever the application puts in the buffer. The
 * message's last bytes are therefore held back until this returns true.
 */
bool rc_gather_has_finished(struct rmsg_link *link, uint32_t number)
{
	struct rc_qp *qp = link->state;
	bool pending = window_request_is_pending(qp, window_at(qp, number));

	qp->send.blocked |= pending;
	return !pending;
}

void rc_window_note_invalidated(struct rc_qp *qp, uint32_t key)
{
	for (size_t i = 0; qp->windows && i < RC_WINDOWS; i++) {
		if (qp->windows[i].bound && qp->windows[i].key == key) {
			qp->windows[i].bound = false;
			return;
		}
	}
}

/* Aborting the QP makes its windows unreachable, and stops a bind that has not been executed. */
static void window_destroy(struct rc_qp *qp, struct rc_window *window)
{
	static const char purpose[] = "close a memory window that the peer had not read";

	/* If the bind were executed later, it could name a new window of some other QP. */
	if (window->bound && window_request_is_pending(qp, window))
		rc_qp_abort(qp, purpose);
	if (window->mw && ibv_dealloc_mw(window->mw) && window->bound)
		rc_qp_abort(qp, purpose);
	window->mw = NULL;
	window->bound = false;
}

void rc_window_invalidate(struct rmsg_link *link, uint32_t number, bool answered)
{
	struct rc_qp *qp = link->state;
	struct rc_window *first = &qp->windows[number - 1];

	if (first->gathered && window_request_is_pending(qp, first))
		rc_qp_abort(qp, "stop the sends from a buffer that it had to give back");
	first->gathered = false;
	for (struct rc_window *window = first; window; window = window_at(qp, window->next)) {
		window->in_use = false;
		/* The frame was posted after the bind, so the bind has been executed. */
		if (answered)
			window->bind_number = qp->send.completed;
		if (window->bound)
			window_destroy(qp, window);
	}
	rc_mr_destroy(first->mr);
	first->mr = NULL;
}

bool rc_rendezvous_in_flight(const struct rc_qp *qp)
{
	for (size_t i = 0; qp->windows && i < RC_WINDOWS; i++)
		if (qp->windows[i].bound)
			return true;
	return qp->reads.count;
}

void rc_windows_dealloc(struct rc_qp *qp)
{
	for (size_t i = 0; qp->windows && i < RC_WINDOWS; i++) {
		if (qp->windows[i].mw)
			ibv_dealloc_mw(qp->windows[i].mw);
		qp->windows[i].mw = NULL;
	}
}

void rc_windows_destroy(struct rc_qp *qp)
{
	for (size_t i = 0; qp->windows && i < RC_WINDOWS; i++)
		rc_mr_destroy(qp->windows[i].mr);
	free(qp->windows);
	qp->windows = NULL;
}
