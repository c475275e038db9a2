/* A context's view of the host, and its open devices. */
#ifndef TRANSPORT_RDMA_HOST_H
#define TRANSPORT_RDMA_HOST_H

#include <errno.h>
#include <infiniband/verbs.h>

#include "gid/gid.h"
#include "transport/rdma/rdma.h"

/* The most rows that one selection considers. */
#define RDMA_RANK_MAX 16

#define RXE_VENDOR 0xffffff
#define SIW_VENDOR 0x626d74

/* Whether a device raises IBV_EVENT_QP_LAST_WQE_REACHED. Verbs does not say; teardowns show. */
enum last_wqe {
	LAST_WQE_UNKNOWN,
	LAST_WQE_RAISED,
	LAST_WQE_NEVER,
};

/* Shared by the workers. The first loop takes its events and, in the end, closes it. */
struct rdma_device {
	struct rdma_host *host;
	char name[GID_DEVICE_MAX];
	struct ibv_context *verbs;
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	bool use_srq;
	/* Its NUMA node, if that is known and heeded; and the completion vectors to use. */
	int node;
	uint32_t vectors;
	/* It has RDMA READ without remote write access, and type 2 memory windows. */
	bool can_expose;
	_Atomic enum last_wqe last_wqe;
	/* Removed or dead. Everything built on it is being released. */
	atomic_bool gone;
	atomic_size_t references;
	/* Among the host's devices, which counts as a reference. */
	struct cds_list_head entry;
	bool listed;
	struct watch events;
	struct timer rewatch;
	struct post opened;
	struct post unused;
	struct post failure;
	atomic_bool failure_posted;
};

/* What one worker has of the RDMA transport. */
struct rdma_worker {
	struct rdma_host *host;
	struct cds_list_head stations;
	/* The NUMA node that the library has confined it to. */
	int node;
	/* Checks its links against the inventory. */
	struct post review;
	atomic_bool review_posted;
};

struct snapshot {
	struct rmsg_inventory *inventory;
	struct retired retired;
};

/* Follows the host, on the first loop. */
struct monitor {
	struct post start;
	struct post stop;
	struct post nudge;
	atomic_bool nudge_posted;
	struct watch watches[2];
	struct timer timer;
	struct job job;
	bool running;
	bool reading;
	/* The host has announced a change, which no read has yet begun to look at; or has. */
	bool announced;
	bool reading_announced;
	uint64_t read_at;
	uint64_t told_until;
	struct rmsg_inventory *fresh;
};

struct rdma_host {
	struct runtime *runtime;
	void (*changed)(struct runtime *runtime);
	/* Published by RCU. NULL until a site has started. */
	struct snapshot *_Atomic snapshot;
	struct monitor monitor;
	struct rdma_worker *workers;
	atomic_bool stopping;

	/* librdmacm's own contexts, or NULL. The monitor's job has them, once it has started. */
	struct ibv_context **cm_devices;
	bool cm_holds_software;

	pthread_mutex_t lock;
	struct cds_list_head devices;

	/* All that is registered; the part of it that only buys speed; and the receive buffers. */
	_Atomic uint64_t pinned;
	_Atomic uint64_t pinned_for_speed;
	_Atomic uint64_t receive_buffers;
	uint64_t memlock;
	atomic_bool told_of_huge_pages;
	_Atomic uint64_t next_region_warning;
};

/* host.c */

/* Ranks the current inventory's rows, as gid_rank() does. Any thread. */
int host_rank(struct rdma_host *host, const struct gid_query *query,
	      struct gid_row ranked[RDMA_RANK_MAX], struct rmsg_error *error);
struct gid_query site_query(const struct link_site *site);
/* Has every worker check its links. */
void host_review(struct rdma_host *host);

/* monitor.c */

/* Any thread. Takes over the inventory. */
int monitor_start(struct rdma_host *host, struct rmsg_inventory *inventory);
void monitor_stop(struct rdma_host *host);
/* Any thread: the inventory may be out of date. */
void monitor_nudge(struct rdma_host *host);
/* On the first loop: the host has announced a change. */
void monitor_announce(struct rdma_host *host);
void snapshot_free(struct retired *retired);

/* device.c */

/* Any thread, and may block. Gives a reference. */
int device_open(struct rdma_host *host, const char *name, struct rdma_device **device,
		struct rmsg_error *error);
struct rdma_device *device_retain(struct rdma_device *device);
/* Any thread. NULL is allowed. */
void device_release(struct rdma_device *device);
/* From a worker: the device is of no more use, and must be released and opened afresh. */
void device_report_failure(struct rdma_device *device);
/* Whether the device has this GID at this index right now. Any thread. */
bool device_has_gid(const struct rdma_device *device, const struct gid_row *row);
/* On the first loop: gives up the devices that the inventory lacks, or with NULL all of them. */
void devices_prune(struct rdma_host *host, const struct rmsg_inventory *inventory);

/* cm_socket.c and cm_devices.c. Each may block. */

/* Whether rdma_cm can be used at all. */
int cm_check(struct rmsg_error *error);
/*
 * Has librdmacm let go of the devices that have been removed. Call it after reading an inventory
 * and before using it. It fails only for a shortage.
 */
int cm_review_devices(struct rdma_host *host);
void cm_forget_devices(struct rdma_host *host);

/* A verbs call that gives a pointer sets errno; one that gives an int returns it, or -1. */
static inline int verbs_errno(int result)
{
	if (result > 0)
		return -result;
	return errno > 0 ? -errno : -EIO;
}

#endif
