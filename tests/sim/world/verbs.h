/* The simulated RDMA device. Each object starts with the struct that verbs hands out. */
#ifndef TESTS_SIM_WORLD_VERBS_H
#define TESTS_SIM_WORLD_VERBS_H

#include <infiniband/verbs.h>

#include "tests/sim/world/world.h"

#define PORT 1
#define GIDS_MAX 32
#define PKEYS_MAX 2
#define SGE_MAX 4
#define QPN_FIRST 17
#define PSN_MASK 0xffffffU

struct model {
	const char *name;
	const char *prefix;
	bool infiniband;
	bool iwarp;
	bool roce_v1;
	bool roce_v2;
	/*
	 * Soft-RoCE: completions outlive their QP, 7 retries are for ever, a receive posted in ERR
	 * is not flushed, and removal raises no event.
	 */
	bool software;
	bool no_last_wqe_event;
	/* A QP that goes to ERR in mid-message never completes the SRQ's buffer. */
	bool loses_buffer;
	/* Memory windows of type 2B. */
	bool windows;
	uint32_t mtu;
	uint32_t max_inline;
	uint32_t max_qp_wr;
	/* 0 without SRQs. */
	uint32_t max_srq_wr;
	uint32_t max_cqe;
};

struct gid {
	struct ip_addr addr;
	enum ibv_gid_type type;
	/* Differs for each entry ever made. 0 is a hole. */
	uint32_t serial;
};

struct device {
	struct ibv_device ibv;
	struct sim_nic *nic;
	const struct model *model;
	bool present;
	/* Soft-RoCE's removal waits until every context is closed, and so does its return. */
	bool returning;
	/* Its default_roce_mode. */
	bool defaults_to_v1;
	uint32_t mtu;
	uint16_t lid;
	/* Reported in its place, unless 0. */
	uint16_t false_lid;
	uint16_t pkeys[PKEYS_MAX];
	struct gid gids[GIDS_MAX];
	uint32_t last_serial;
	struct slots qps;
	struct slots keys;
	uint8_t last_key_tag;
	uint32_t last_window;
	struct cds_list_head contexts;
	struct sim_marking marking;
};

/* What every verbs object has. */
struct object {
	const char *kind;
	struct context *context;
	struct cds_list_head in_process;
	/* The objects built on it, and its events that were read and not acknowledged. */
	uint32_t users;
	uint32_t unacked;
	/* Its events that have yet to be read. */
	uint32_t unread;
};

struct context {
	struct ibv_context ibv;
	struct object object;
	struct sim_process *process;
	struct device *device;
	struct cds_list_head in_device;
	/* Its device was removed. It stays so, even if the device returns. */
	bool dead;
	struct fd async;
	struct cds_list_head events;
};

struct pd {
	struct ibv_pd ibv;
	struct object object;
};

struct cq {
	struct ibv_cq ibv;
	struct object object;
	struct cds_list_head entries;
	uint32_t count;
	bool armed;
	/* Notifications in the channel, which lists this CQ while there are any. */
	uint32_t notifications;
	struct cds_list_head in_channel;
};

/* An SRQ, or the private queue of a QP. */
struct receive_queue {
	struct pd *pd;
	struct cds_list_head posted;
	uint32_t max_wr;
	uint32_t max_sge;
	struct sim_census census;
};

struct srq {
	struct ibv_srq ibv;
	struct object object;
	struct receive_queue queue;
};

/* A work request, from when it is posted until its completion is polled. */
struct work {
	struct cds_list_head in_queue;
	struct ibv_wc wc;
	/* NULL once the QP has been destroyed. */
	struct qp *qp;
	/* Of a receive; NULL for a send, or once the queue has been destroyed. */
	struct receive_queue *queue;
	/* The places in the send queue that polling this gives back. */
	uint32_t send_slots;
	bool signalled;
	bool is_inline;
	enum ibv_wr_opcode opcode;
	/* To bind under, read from or invalidate; where to read; whether the bind was made. */
	uint32_t key;
	uint64_t remote;
	bool bound;
	uint32_t psn;
	uint32_t len;
	int sge_count;
	struct ibv_sge sges[SGE_MAX];
	uint8_t inline_data[];
};

struct qp {
	struct ibv_qp ibv;
	struct object object;
	struct device *device;
	/* The truth. As in libibverbs, ibv.state is only what the program last set. */
	enum ibv_qp_state state;
	struct ibv_qp_attr attr;
	bool signal_all;
	struct gid source;
	const struct sim_host *far_host;
	/* On iWARP: the rdma_cm id that has it, and where that leads. */
	uint64_t connection;
	/* On iWARP, the same at both ends: packets follow their TCP stream, not a QP's number. */
	uint64_t stream;
	struct device *far_device;
	struct sim_counts counts;

	struct receive_queue own_queue;
	struct receive_queue *receives;
	struct work *filling;
	uint32_t expected_psn;

	/* Sends move from the first list to the last. */
	struct cds_list_head unsent;
	struct cds_list_head unanswered;
	struct cds_list_head answered;
	uint32_t next_psn;
	uint32_t send_slots_used;
	uint32_t unsignalled;
	uint8_t retries;
	uint8_t rnr_retries;
	bool last_wqe_due;
	struct event transmit;
	struct event acknowledge;
	struct event flush;
};

#define first_work(list) cds_list_first_entry(list, struct work, in_queue)

/* device.c */
void device_raise(struct device *device, enum ibv_event_type type);

/* context.c */
void object_open(struct object *object, struct ibv_context *context, const char *kind);
void object_close(struct object *object);
/* 0, or the errno with which this call is to fail, which is then in `errno` too. */
int verbs_refusal(struct ibv_context *ibv, const char *call);
/* `object` is NULL for an event of the port or device. */
void context_raise(struct context *context, struct object *object, struct ibv_async_event event);

/* regions.c: whether a region of `pd` holds the bytes, with that access. */
bool region_covers(const struct pd *pd, const struct ibv_sge *sge, unsigned int access);
/* That region, or NULL. */
struct object *region_covering(const struct pd *pd, const struct ibv_sge *sge, unsigned int access);

/* windows.c. Those that return bool return whether the key was good. */
struct ibv_mw *window_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int window_dealloc(struct ibv_mw *mw);
void window_check_bind(const struct ibv_send_wr *wr);
bool window_bind(struct qp *qp, const struct work *work);
bool window_invalidate(struct qp *qp, uint32_t key);
bool window_read(struct qp *qp, const struct work *work, const struct qp *far);

/* cq.c */
/* Takes the work, which is in no list. */
void cq_complete(struct ibv_cq *ibv, struct qp *qp, struct work *work, enum ibv_wc_status status);
void cq_forget_qp(struct ibv_cq *ibv, const struct qp *qp);
void cq_forget_queue(struct sim_process *process, const struct receive_queue *queue);
int cq_poll(struct ibv_cq *ibv, int count, struct ibv_wc *wc);
int cq_request_notify(struct ibv_cq *ibv, int solicited_only);

/* receive.c */
void receive_queue_init(struct receive_queue *queue, struct ibv_pd *pd, uint32_t max_wr,
			uint32_t max_sge);
void receive_queue_clear(struct receive_queue *queue);
/* Moves the next posted buffer to qp->filling. False if there is none. */
bool receive_take(struct qp *qp);
/* Each ends qp->filling. */
void receive_complete(struct qp *qp, enum ibv_wc_status status);
void receive_lose(struct qp *qp);
/* A completed receive leaves its CQ, polled or dropped. */
void receive_release(struct work *work, bool polled);
int receive_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int receive_post(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* qp.c */
void qp_enter_error(struct qp *qp);
/* The device itself fails the QP, and says so. */
void qp_break(struct qp *qp, enum ibv_event_type type);
void qp_flush_soon(struct qp *qp);

/* send.c */
void send_init(struct qp *qp);
int send_post(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
/* Completes every send of a QP in ERR. */
void send_flush(struct qp *qp);
void send_discard(struct qp *qp);
/* Lets a frame that is about to land do so now, in the middle of a turn. */
void send_hurry(void);

/* addressing.c */
uint32_t mtu_bytes(enum ibv_mtu mtu);
/* The device that the QP's address leads to, whether or not the way is open; or NULL. */
struct device *addressing_target(const struct qp *qp);
/* The QP that would take a packet of `len` bytes from this one now, or NULL. */
struct qp *addressing_reach(const struct qp *qp, uint32_t len);

#endif
