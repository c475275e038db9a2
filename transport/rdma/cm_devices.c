/* librdmacm's hold on the devices, which would keep one from being removed. */
#include "transport/rdma/cm.h"

static bool is_among(const struct ibv_context *context, struct ibv_device *const *present)
{
	while (*present && *present != context->device)
		present++;
	return *present;
}

/*
 * Returns whether it holds exactly those that are present. The others go to the end, because
 * rdma_free_devices() looks at a device again after closing it, if any more follow.
 */
static bool sort_held(struct ibv_context **held, struct ibv_device *const *present)
{
	size_t kept = 0;
	size_t count = 0;

	for (; held[count]; count++) {
		struct ibv_context *context = held[count];

		if (!is_among(context, present))
			continue;
		held[count] = held[kept];
		held[kept++] = context;
	}
	return kept == count && !present[count];
}

void cm_forget_devices(struct rdma_host *host)
{
	if (host->cm_devices)
		rdma_free_devices(host->cm_devices);
	host->cm_devices = NULL;
}

/* One that does not answer may be. */
static bool has_software_device(struct ibv_context **held)
{
	struct ibv_device_attr attr;

	for (; held && *held; held++)
		if (ibv_query_device(*held, &attr) || attr.vendor_id == RXE_VENDOR ||
		    attr.vendor_id == SIW_VENDOR)
			return true;
	return false;
}

/*
 * A software device's removal waits for every context to close, and librdmacm closes one only when
 * rdma_get_devices() finds it missing from a list that is not empty. The last device's files are
 * therefore closed behind its back, which is what the kernel does for hardware.
 */
static int review(struct rdma_host *host, struct ibv_device *const *present)
{
	struct ibv_context **held = host->cm_devices;
	struct ibv_context **fresh = NULL;

	if (held && sort_held(held, present))
		return 0;
	for (size_t i = 0; !present[0] && host->cm_holds_software && held && held[i]; i++) {
		platform_revoke(held[i]->cmd_fd);
		platform_revoke(held[i]->async_fd);
	}
	/* First, so that the next scan closes the missing ones, and rdma_free_devices() does not.
	 */
	cm_forget_devices(host);
	if (present[0] && !(fresh = rdma_get_devices(NULL)) && link_cause_of(verbs_errno(0), 0))
		return verbs_errno(0);
	host->cm_devices = fresh;
	host->cm_holds_software = has_software_device(fresh);
	return 0;
}

int cm_review_devices(struct rdma_host *host)
{
	struct ibv_device **present;
	int code;

	if (!host->runtime->settings.rdma.use_cm)
		return 0;
	present = ibv_get_device_list(NULL);
	if (!present)
		return link_cause_of(verbs_errno(0), 0) ? verbs_errno(0) : 0;
	code = review(host, present);
	ibv_free_device_list(present);
	return code;
}
