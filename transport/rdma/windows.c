/*
 * The sending half of zero copy. No memory region is open to peers. Each large message gets a type
 * 2 memory window, which opens its data alone, to this queue pair alone. The peer invalidates the
 * window when it has read it; if it has not by the time the send completes, the window is
 * destroyed.
 */
#include <stdlib.h>

#include "transport/rdma/station.h"

#define WINDOWS ((size_t)WIRE_LANES * WIRE_OFFERS_PER_LANE)

struct window {
	struct ibv_mw *mw;
	/* The key that it is bound under, or was last. */
	uint32_t key;
	/* The bind has been made once this many requests have completed. */
	uint32_t number;
	bool taken;
	bool bound;
};

/* A window's number is one more than its place, so that 0 is none. */
static struct window *take(struct rdma_link *rdma, uint32_t *number)
{
	struct window *window;

	if (*number)
		return &rdma->windows[*number - 1];
	for (window = rdma->windows; window->taken;)
		if (++window == rdma->windows + WINDOWS)
			return NULL;
	if (!window->mw) {
		window->mw = ibv_alloc_mw(rdma->device->pd, IBV_MW_TYPE_2);
		if (!window->mw)
			return NULL;
		window->key = window->mw->rkey;
	}
	window->taken = true;
	*number = (uint32_t)(window - rdma->windows) + 1;
	return window;
}

/*
 * When Soft-RoCE repeats a send, it repeats the binds behind it too, and the queue pair fails or
 * stops. So there the send queue empties first. It has no fence to do that: invalidating a free
 * window crashes Linux 6.1.
 */
static enum wire_exposure clear_the_way(struct rdma_link *rdma)
{
	const struct rdma_station *station = rdma->queue->station;

	rdma->binds_alone = rdma->device->attr.vendor_id == RXE_VENDOR;
	if (!rdma->binds_alone || rdma->completed == rdma->posted ||
	    (station->batched && station->requests[station->batched - 1].opcode == IBV_WR_BIND_MW))
		return WIRE_EXPOSURE_OPEN;
	/* No completion will come for what was sent before the link's first offer. */
	if (rdma->unsignalled && !station->batched)
		return WIRE_EXPOSURE_REFUSED;
	rdma->bind_waits = true;
	return WIRE_EXPOSURE_LATER;
}

enum wire_exposure windows_expose(struct rmsg_link *link, struct rmsg_region *region,
				  const void *bytes, uint32_t len, uint32_t *number, uint32_t *key)
{
	struct rdma_link *rdma = link->state;
	struct ibv_mr *mr = registration_find(rdma, region);
	struct ibv_send_wr *request;
	enum wire_exposure way;
	struct window *window;

	if (!mr || (!rdma->windows && !(rdma->windows = calloc(WINDOWS, sizeof(*rdma->windows)))))
		return WIRE_EXPOSURE_REFUSED;
	/* The frame that is being built needs a place too, and so do credits. */
	if (frames_room(rdma) < 3 || rdma->queue->station->batched + 2 > RDMA_BATCH)
		return WIRE_EXPOSURE_LATER;
	way = clear_the_way(rdma);
	if (way != WIRE_EXPOSURE_OPEN)
		return way;
	window = take(rdma, number);
	if (!window)
		return WIRE_EXPOSURE_REFUSED;
	if (!window->bound) {
		window->bound = true;
		/* A bind names the window by its last key, and verbs leaves it to us to track. */
		window->mw->rkey = window->key;
		window->key = ibv_inc_rkey(window->key);
		request = frames_add_request(rdma, IBV_WR_BIND_MW, NULL);
		window->number = rdma->posted;
		request->bind_mw.mw = window->mw;
		request->bind_mw.rkey = window->key;
		request->bind_mw.bind_info = (struct ibv_mw_bind_info){ mr, (uintptr_t)bytes, len,
									IBV_ACCESS_REMOTE_READ };
	}
	*key = window->key;
	return WIRE_EXPOSURE_OPEN;
}

void windows_invalidated(struct rdma_link *rdma, uint32_t key)
{
	for (size_t i = 0; rdma->windows && i < WINDOWS; i++) {
		if (rdma->windows[i].bound && rdma->windows[i].key == key) {
			rdma->windows[i].bound = false;
			return;
		}
	}
}

/* Failing the queue pair closes its windows, and stops a bind that has yet to be made. */
static void slam(struct rdma_link *rdma)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (!rdma->link)
		return;
	path_fade(rdma);
	ibv_modify_qp(rdma->qp, &attr, IBV_QP_STATE);
	link_fail(rdma->link, RMSG_CAUSE_LINK_FAILED,
		  "the link was given up, to close a memory window that the peer had not read");
}

static void destroy(struct rdma_link *rdma, struct window *window)
{
	/* A bind that came after this could name some other link's new window. */
	if (window->bound && (int32_t)(rdma->completed - window->number) < 0)
		slam(rdma);
	if (window->mw && ibv_dealloc_mw(window->mw) && window->bound)
		slam(rdma);
	*window = (struct window){ 0 };
}

void windows_withdraw(struct rmsg_link *link, uint32_t number)
{
	struct rdma_link *rdma = link->state;
	struct window *window = &rdma->windows[number - 1];

	window->taken = false;
	if (window->bound)
		destroy(rdma, window);
}

void windows_release(struct rdma_link *rdma)
{
	for (size_t i = 0; rdma->windows && i < WINDOWS; i++)
		destroy(rdma, &rdma->windows[i]);
	free(rdma->windows);
	rdma->windows = NULL;
}
