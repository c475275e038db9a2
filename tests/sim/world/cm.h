/* The simulated librdmacm, and the kernel's connection manager behind it. */
#ifndef TESTS_SIM_WORLD_CM_H
#define TESTS_SIM_WORLD_CM_H

#include <rdma/rdma_cma.h>

#include "tests/sim/world/verbs.h"

/* The private data that each message has room for. InfiniBand and RoCE pad it to that. */
#define CM_REQUEST_DATA 56
#define CM_REJECT_DATA 148
#define CM_REPLY_DATA 196

enum cm_state {
	CM_IDLE,
	CM_BOUND,
	CM_LISTENING,
	CM_RESOLVING_ADDRESS,
	CM_HAS_ADDRESS,
	CM_RESOLVING_ROUTE,
	CM_HAS_ROUTE,
	CM_REQUEST_SENT,
	CM_REQUEST_RECEIVED,
	CM_REPLY_SENT,
	CM_REPLY_RECEIVED,
	CM_ESTABLISHED,
	/* Rejected, disconnected, or without its device. */
	CM_OVER,
	/* Not the program's: what is left of an id, until its last message has gone. */
	CM_LEAVING,
};

struct cm_channel {
	struct rdma_event_channel ibv;
	struct fd fd;
	struct cds_list_head events;
};

/* A verbs context of librdmacm's own. */
struct cm_context {
	struct cds_list_head in_process;
	struct context *context;
	uint32_t users;
	/* A rescan has missed its device, so it closes with its last user. */
	bool doomed;
};

struct cm_id {
	struct rdma_cm_id ibv;
	struct sim_process *process;
	struct cds_list_head in_host;
	enum cm_state state;
	struct cm_context *context;
	uint32_t unacked;
	/* The kernel drops the events of a request until it has been accepted. */
	bool muted;

	struct ip_endpoint local;
	struct ip_endpoint remote;
	/* On iWARP, the listener's TCP port; or -1. */
	int tcp_fd;
	struct device *device;
	uint32_t gid_index;
	struct gid gid;
	uint8_t tos;
	struct ibv_sa_path_rec path;

	struct cm_id *peer;
	uint32_t qp_number;
	uint32_t psn;
	uint32_t peer_qp_number;
	uint32_t peer_psn;
	/* Marks an iWARP queue pair as this connection's. */
	uint64_t serial;
	struct event step;
	unsigned int retries;
	uint8_t data[CM_REPLY_DATA];
	uint8_t data_len;
};

/* cm_library.c */
struct cm_id *cm_id_create(struct sim_process *process);
void cm_id_free(struct cm_id *id);
/* `from`, which may be NULL, has the private data. A request is raised on its listener. */
void cm_raise(struct cm_id *id, enum rdma_cm_event_type type, int status, const struct cm_id *from);
void cm_raise_request(struct cm_id *listener, struct cm_id *request);
/* Opens librdmacm's context for the id's device. False if it cannot. */
bool cm_attach(struct cm_id *id);
/* Whether the call goes ahead. If not, errno is set. */
bool cm_allows(const struct cm_id *id, const char *call, enum cm_state state, bool may_block);

/* cm_wire.c */
void cm_step(struct event *event);
/* Ends the id's connection. Unless `silently`, it tells the peer once, with the id's data. */
void cm_leave(struct cm_id *id, bool silently);
void cm_send_soon(struct cm_id *id);
/* Sets the id's device and GID. `type` counts only on RoCE. False if there is none such. */
bool cm_take_gid(struct cm_id *id, struct device *device, enum ibv_gid_type type);
struct cm_id *cm_find_bound(const struct sim_host *host, const struct ip_endpoint *address);
void cm_start_iwarp(struct cm_id *id);

#endif
