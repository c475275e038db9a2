/* Registering regions with a device, on demand and off the workers. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/station.h"

#define RETRY_DELAY (5 * SECONDS)
#define WARNING_INTERVAL (60 * SECONDS)

struct registering {
	struct job job;
	struct rmsg_region *region;
	struct registration *slot;
	struct rdma_device *device;
	struct ibv_mr *mr;
	struct rmsg_error error;
};

static void undo(struct rmsg_region *region, struct registration *slot)
{
	struct rdma_host *host = ((struct rdma_device *)slot->device)->host;

	ibv_dereg_mr(slot->handle);
	host->pinned -= region->len;
	host->runtime->pinned_regions -= region->len;
}

/* Neither form gives a peer any access: only a window does. */
static void pin(struct job *job)
{
	struct registering *own = container_of(job, struct registering, job);
	const struct rdma_device *device = own->device;
	const struct rmsg_region *region = own->region;
	unsigned int access = device->can_expose ? IBV_ACCESS_MW_BIND : 0;
	int code;

	if (memory_claim_region(device->host, region->len, &own->error))
		return;
	own->mr =
		ibv_reg_mr(device->pd, region->bytes, region->len, access | IBV_ACCESS_LOCAL_WRITE);
	if (own->mr)
		return;
	code = verbs_errno(0);
	device->host->pinned -= region->len;
	error_write(&own->error, "%s says: %s%s", device->name, strerror(-code),
		    code == -EFAULT ? "; a region must be mapped and writable" : "");
	memory_explain(device->host, code, &own->error);
}

static void pinned(struct job *job)
{
	struct registering *own = container_of(job, struct registering, job);
	struct rdma_host *host = own->device->host;
	uint64_t now = loop_now(job->loop);

	if (own->mr) {
		host->runtime->pinned_regions += own->region->len;
		own->slot->undo = undo;
		own->slot->handle = own->mr;
	} else {
		own->slot->retry_at = now + RETRY_DELAY;
	}
	if (!own->mr && now >= host->next_region_warning) {
		host->next_region_warning = now + WARNING_INTERVAL;
		log_write(&host->runtime->log, RMSG_LOG_WARNING,
			  "cannot register a buffer of %zu KiB, so its messages are copied: %s",
			  own->region->len / 1024, own->error.text);
	}
	rmsg_region_release(own->region);
	device_release(own->device);
	free(own);
}

struct ibv_mr *registration_find(struct rdma_link *rdma, struct rmsg_region *region)
{
	struct ibv_mr *mr = region_handle(region, rdma->device);
	struct registration *slot;
	struct registering *own;

	if (likely(mr))
		return mr;
	slot = region_claim(region, rdma->device, loop_now(rdma->loop));
	own = slot ? malloc(sizeof(*own)) : NULL;
	if (!own) {
		if (slot)
			slot->retry_at = loop_now(rdma->loop) + RETRY_DELAY;
		return NULL;
	}
	own->job = (struct job){ .work = pin, .done = pinned };
	own->region = region_retain(region);
	own->slot = slot;
	own->device = device_retain(rdma->device);
	own->mr = NULL;
	loop_submit(rdma->loop, &own->job);
	return NULL;
}
