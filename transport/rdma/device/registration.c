#include "transport/rdma/device/registration.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"

#define RETRY_DELAY (5 * SECONDS)
#define WARNING_INTERVAL (60 * SECONDS)

static void mr_deregister(const struct rc_device *device, struct ibv_mr *verbs, size_t len)
{
	ibv_dereg_mr(verbs);
	device->host->pinned -= len;
	device->runtime->pinned_regions -= len;
}

static void mr_deregister_job(struct job *job)
{
	struct rc_mr *mr = container_of(job, struct rc_mr, job);

	for (struct rc_mr_range *range = mr->ranges; range < mr->ranges + mr->count; range++) {
		if (range->verbs)
			mr_deregister(mr->device, range->verbs, range->len);
		range->verbs = NULL;
	}
}

static void mr_deregister_region(struct rmsg_region *region, struct registration *slot)
{
	mr_deregister(slot->device, slot->handle, region->len);
}

static bool mr_register_range(struct rc_mr *mr, struct rc_mr_range *range)
{
	const struct rc_device *device = mr->device;
	unsigned int bind = device->has_windows ? IBV_ACCESS_MW_BIND : 0;
	int code;

	/* The application may already have its memory back. */
	if (mr->abandoned && !mr->slot)
		return false;
	if (rc_memory_claim_region(device->host, range->len, &mr->error))
		return false;
	range->verbs = ibv_reg_mr(device->pd, range->bytes, range->len, bind | RC_ACCESS);
	if (range->verbs) {
		device->runtime->pinned_regions += range->len;
		return true;
	}
	code = verbs_errno(0);
	device->host->pinned -= range->len;
	error_write(&mr->error, "%s says: %s%s", device->name, strerror(-code),
		    code == -EFAULT ?
			    "; only memory that is mapped and writable can be registered" :
			    "");
	rc_memory_explain(device->host, code, &mr->error);
	return false;
}

/* Registers all of the ranges or none. */
static void mr_register_job(struct job *job)
{
	struct rc_mr *mr = container_of(job, struct rc_mr, job);

	for (size_t i = 0; i < mr->count; i++) {
		if (!mr_register_range(mr, &mr->ranges[i])) {
			mr->device->runtime->regions->short_of_room = true;
			mr_deregister_job(job);
			return;
		}
	}
}

static void mr_free(struct job *job)
{
	struct rc_mr *mr = container_of(job, struct rc_mr, job);

	rmsg_region_release(mr->region);
	rc_device_release(mr->device);
	free(mr);
}

static void mr_on_deregistered(struct job *job)
{
	const struct rc_mr *mr = container_of(job, struct rc_mr, job);
	struct host_unpinning *unpinning = &mr->device->host->unpinning[job->loop->index];

	unpinning->jobs--;
	while (unpinning->waiting) {
		struct rc_mr *waiting = unpinning->waiting;

		unpinning->waiting = waiting->next;
		loop_submit(job->loop, &waiting->job);
	}
	mr_free(job);
}

/*
 * Under a tight limit, a message fits only once the one before it has been deregistered. It then
 * waits for the worker's next deregistration.
 */
static void mr_submit(struct rc_mr *mr, struct loop *loop)
{
	struct host_unpinning *unpinning = &mr->device->host->unpinning[loop->index];

	if (unpinning->jobs && !rc_memory_fits_region(mr->device->host, mr->len)) {
		mr->next = unpinning->waiting;
		unpinning->waiting = mr;
	} else {
		loop_submit(loop, &mr->job);
	}
}

static void mr_warn(const struct rc_mr *mr)
{
	struct rc_host *host = mr->device->host;
	uint64_t now = loop_now(mr->job.loop);

	if (now < host->next_region_warning)
		return;
	host->next_region_warning = now + WARNING_INTERVAL;
	log_write(&host->runtime->log, RMSG_LOG_WARNING,
		  "cannot register a buffer of %zu KiB, so its messages are copied: %s",
		  mr->len / 1024, mr->error.text);
}

static void mr_on_registered(struct job *job)
{
	struct rc_mr *mr = container_of(job, struct rc_mr, job);
	struct ibv_mr *verbs = mr->ranges->verbs;

	mr->state = verbs ? RC_MR_READY : RC_MR_FAILED;
	if (!verbs && (mr->slot || !mr->abandoned))
		mr_warn(mr);
	if (mr->slot && verbs) {
		mr->slot->undo = mr_deregister_region;
		mr->slot->handle = verbs;
	} else if (mr->slot) {
		mr->slot->retry_at = loop_now(job->loop) + RETRY_DELAY;
	}
	if (mr->abandoned)
		rc_mr_destroy(mr);
	else if (mr->ready)
		mr->ready(mr->ready_arg);
}

static struct rc_mr *mr_create(struct rc_device *device, struct rmsg_region *region, size_t count)
{
	struct rc_mr *mr = calloc(1, sizeof(*mr) + count * sizeof(*mr->ranges));

	if (!mr)
		return NULL;
	mr->job = (struct job){ .work = mr_register_job, .done = mr_on_registered };
	mr->region = region ? region_retain(region) : NULL;
	mr->device = rc_device_retain(device);
	mr->count = count;
	return mr;
}

struct rc_mr *rc_mr_start_region(struct rc_device *device, struct loop *loop,
				 struct rmsg_region *region)
{
	struct registration *slot = region_claim(region, device, loop_now(loop));
	struct rc_mr *mr = slot ? mr_create(device, region, 1) : NULL;

	if (!mr) {
		if (slot)
			slot->retry_at = loop_now(loop) + RETRY_DELAY;
		return NULL;
	}
	mr->slot = slot;
	mr->ranges->bytes = region->bytes;
	mr->len = mr->ranges->len = region->len;
	mr_submit(mr, loop);
	return mr;
}

struct rc_mr *rc_mr_start_extents(struct rc_device *device, struct loop *loop,
				  struct rmsg_region *region, const struct wire_extent *extents,
				  size_t count)
{
	struct rc_mr *mr;

	/* Borrowed memory shares its first and last pages with data that a child may need. */
	if (!region && device->hides_pages_from_fork)
		return NULL;
	mr = mr_create(device, region, count);
	if (!mr)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		mr->ranges[i].bytes = (void *)(uintptr_t)extents[i].address;
		mr->ranges[i].len = extents[i].len;
		mr->len += extents[i].len;
	}
	mr_submit(mr, loop);
	return mr;
}

void rc_mr_destroy(struct rc_mr *mr)
{
	if (!mr)
		return;
	mr->abandoned = true;
	if (mr->state == RC_MR_PENDING)
		return;
	if (mr->slot || mr->state == RC_MR_FAILED) {
		mr_free(&mr->job);
		return;
	}
	mr->job.work = mr_deregister_job;
	mr->job.done = mr_on_deregistered;
	mr->device->host->unpinning[mr->job.loop->index].jobs++;
	loop_submit(mr->job.loop, &mr->job);
}
