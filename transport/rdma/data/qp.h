/*
 * A reliable-connection queue pair (QP), which carries one link. Only its worker touches it, or a
 * job while `in_job` is set. It outlives its link until the device has finished with its
 * buffers.
 *
 * The struct is divided by job, and the comment on each part names the file that manages the part.
 */
#pragma once

#include "gid/criteria.h"
#include "transport/link/link.h"
#include "transport/rdma/device/memory.h"
#include "transport/wire/qp_handshake.h"
#include "transport/wire/send_header.h"

/* The states only ever advance, so code may compare them with < and >. */
enum rc_qp_state {
	/* A GID is being chosen and parameters exchanged. The QP, if it exists, cannot receive. */
	RC_QP_SETUP,
	/* A job or rdma_cm is taking the QP to RTS, so the QP may already take receive buffers. */
	RC_QP_CONNECTING,
	/* The dialer sends a probe of one MTU, and the listener answers with its own. */
	RC_QP_PROBING,
	/* The peer's probe has arrived. The link carries the messenger's handshake. */
	RC_QP_UP,
	/* The messenger has accepted the peer, which may now have extra credits and buffers. */
	RC_QP_OPEN,
	/* The link is closed. The QP waits for its job to end and for its last frame to arrive. */
	RC_QP_LINGERING,
	/* The QP is in the error state, and waits until the device has flushed its requests. */
	RC_QP_DRAINING,
	/* The device is done with the QP. It is destroyed when no job or rdma_cm id uses it. */
	RC_QP_DESTROYING,
};

struct rc_qp;

/* How the QP calls back to the module that connected it: the TCP bootstrap or rdma_cm. */
struct rc_connector {
	/* For messages: "TCP" or "rdma_cm". */
	const char *name;
	/* Sends the link's cause and detail to the dialer, when a listener's set-up has failed. */
	void (*reject)(struct rc_qp *qp);
	void (*notify)(struct rc_qp *qp, enum wire_notice notice);
	/* Tells the peer that the link has ended. It may be called more than once. */
	void (*disconnect)(struct rc_qp *qp);
	/* May be NULL. Watches for the peer's disconnect while a closed link's QP lingers. */
	void (*linger)(struct rc_qp *qp);
	/* The credits that a check of the path must leave, so that `notify` can still send. */
	uint32_t notice_credits;
};

/* connect/path.c: the local port and GID. */
struct rc_path {
	struct gid_entry entry;
	uint16_t mtu;
	/* NULL except on InfiniBand. */
	const struct rc_pkey *pkey;
	/* The query that selected the entry. It is repeated when the host changes. */
	struct gid_query query;
	/* The query may refer to either: the link's source address, or the hint of path_bind(). */
	struct ip_addr source;
	struct ip_addr local_address;
	/* Changes when a port that is preferred to this one comes or goes. */
	uint32_t rank;
	bool has_equals;
	/* A listener's place among its equal devices. A dialer's connection holds its own. */
	struct spread_place place;
};

/* poller.c: the arguments of rc_poller_attach(), while the QP waits. */
struct rc_attach {
	struct cds_list_head entry;
	void (*done)(struct rc_qp *qp, int code);
	struct rmsg_error *error;
};

/* send.c: the send queue. */
struct rc_send {
	/* The QP's ibv_wr_* interface, or NULL if its provider has none. */
	struct ibv_qp_ex *extended;
	/* How many more sends the peer has buffers for. */
	uint32_t credits;
	/* Work requests are numbered from 0, and the numbers wrap. */
	uint32_t posted;
	uint32_t completed;
	/* The requests that have been posted since the last signalled one. */
	uint32_t unsignalled;
	uint32_t max_inline;
	/* Each request's buffer or NULL, indexed by its number modulo the send queue's length. */
	struct rc_buffer **in_flight;
	uint32_t buffers_held;
	/* The buffer in which the next send is being built, or NULL. */
	struct rc_buffer *buffer;
	/* The link could not have a buffer, and waits for rmsg_link_writable(). */
	bool blocked;
	/* For rc_driver.binds_need_idle_qp: the last request of every batch must be signalled. */
	bool signal_batches;
	/* On such a driver a bind is waiting, so nothing is posted until the queue is empty. */
	bool paused_for_bind;
	bool probe_due;
	/* The request `last_bind` is a bind that has not completed. */
	bool awaits_bind;
	uint32_t last_bind;

	/* What the next headers must carry. */
	uint16_t sequence;
	uint8_t flags_due;
	bool wants_credits;
	bool return_due;
	/* The credits above the minimum must be used up, if need be by empty sends. */
	bool spend_due;
	/* Credits that already count as granted. */
	uint32_t grant_due;

	/* In the poller's list of QPs that wait for a send buffer, or else an empty list. */
	struct cds_list_head buffer_wait;
	/* In the CQ's rc_notify.senders, or else an empty list. */
	struct cds_list_head in_senders;
	/* Sends the probe, and any header that has no frame to travel with. */
	struct task control;
	struct timer control_retry;
};

/* srq.c: a receive queue, which is either an SRQ or private to one QP. */
struct rc_rq {
	uint32_t posted;
	/* The sum of the credits that its QPs have granted. */
	uint32_t granted;
};

/* credits.c and receive.c: the receive buffers that the peer may fill. */
struct rc_receive {
	/* Points to the SRQ's accounts, or to `private_rq`. */
	struct rc_rq *rq;
	/* The credits that the peer holds, including those of sends that have not been polled. */
	uint32_t granted;
	/* The credits that the peer should hold. */
	uint32_t target;
	/* The buffers that are reserved for the QP: the larger of those two, or all on
	 * `private_rq`. */
	uint32_t committed;
	uint32_t sends_since_sweep;
	/* The sequence number that the next send must have. */
	uint16_t sequence;
	/* Extra credits are due once the pool has grown. */
	bool awaits_buffers;
	/* When the peer was asked to return its extra credits, or 0. */
	uint64_t recalled_at;
	/* When credits last needed a send of their own. */
	uint64_t granted_alone_at;
	struct rc_rq private_rq;
};

#define RC_WINDOWS ((size_t)WIRE_LANES * WIRE_EXTENTS_PER_LANE)

/* reads.c: one RDMA READ, which fetches part of a message. */
struct rc_read_request {
	struct link_read *read;
	/* The send buffer that receives the data if the destination is not registered, or NULL. */
	struct rc_buffer *bounce;
	uint32_t len;
	/* The READ is complete once rc_send.completed has reached this. */
	uint32_t number;
};

/* reads.c: the messages that this end is fetching from the peer. */
struct rc_reads {
	struct cds_list_head waiting;
	/* A ring of the READs in flight. */
	struct rc_read_request requests[RC_READS_MAX];
	uint32_t first;
	uint32_t count;
	struct task issue;
	/* The peer's keys that have been read. Each is invalidated no later than the next frame. */
	uint32_t used_keys[RC_WINDOWS];
	uint32_t used_key_count;
};

/* stall.c: the wait for an acknowledgement of the probe, or of a check of the path. */
struct rc_stall {
	struct timer timer;
	/* The values of rc_send.completed and rc_receive.sequence when the wait began. */
	uint32_t completed;
	uint16_t received;
	/* When the set-up began, and later when the probing began. */
	uint64_t step_began;
	/* How long the probing took, which is at least one round trip. */
	uint64_t round_trip;
};

/* teardown.c: what a closed QP is waiting for. */
struct rc_teardown {
	/* A reference, because a job may read its addresses, and a READ's message its throttle. */
	struct link_endpoint *endpoint;
	/* The last frame should reach the peer, and nothing has failed since the link closed. */
	bool linger;
	/* The peer has sent its own last frame. */
	bool peer_has_closed;
	/* The QP had carried frames, so its teardown may lose one of the SRQ's buffers. */
	bool was_up;
	/* The QP had left RC_QP_SETUP. */
	bool could_receive;
	/* The last-WQE event has arrived, which can also happen before the link closes. */
	bool last_wqe_reached;
	bool marker_completed;
	/* A job is destroying the rdma_cm id, which refers to the QP until then. */
	bool awaits_cm_id;
	/* The verbs QP belongs to the device's remains, which destroy it. */
	bool orphaned;
	/* rc_qp_abort() has been called. */
	bool aborted;
	/* The move to the error state has succeeded. */
	bool stopped;
	uint8_t destroy_attempts;
	struct job job;
	struct timer timer;
	struct task task;
};

struct rc_qp {
	enum rc_qp_state state;
	/* NULL once the link has closed, which is from RC_QP_LINGERING or RC_QP_DESTROYING on. */
	struct rmsg_link *link;
	struct loop *loop;
	struct rc_host *host;
	/* Each of these three is NULL until set-up gets that far. */
	struct rc_device *device;
	struct rc_cq *cq;
	struct ibv_qp *verbs;

	const struct rc_connector *connector;
	/* What connect/setup.c needs until the QP is connected, and then NULL. */
	struct rc_setup *setup;
	bool dialed;
	bool in_job;
	struct rc_path path;
	struct wire_qp_params own;
	struct wire_qp_params peer;

	struct rc_send send;
	struct rc_receive receive;
	struct rc_reads reads;
	/* rendezvous.c: RC_WINDOWS memory windows, or NULL until the first is needed. */
	struct rc_window *windows;
	struct rc_window_batch *window_batch;
	struct rc_stall stall;
	struct rc_attach attach;
	struct rc_teardown teardown;
};

/* Whether the link has neither failed nor closed. */
static inline bool rc_qp_is_live(const struct rc_qp *qp)
{
	return qp->link && !qp->link->ended;
}

static inline bool rc_qp_is_iwarp(const struct rc_qp *qp)
{
	return qp->path.entry.fabric == GID_FABRIC_IWARP;
}

/* If the link has closed, schedules the teardown to advance at the end of the turn. */
static inline void rc_qp_wake_teardown(struct rc_qp *qp)
{
	if (!qp->link)
		loop_defer(qp->loop, &qp->teardown.task);
}

/* Like link_fail(), but it does nothing if the link has closed. */
#define rc_qp_fail(qp, ...) ((qp)->link ? link_fail((qp)->link, __VA_ARGS__) : (void)0)
#define rc_qp_protocol_error(qp, ...) \
	rc_qp_fail(qp, RMSG_CAUSE_PROTOCOL, "the peer broke the protocol: " __VA_ARGS__)

void rc_qp_set_state(struct rc_qp *qp, enum rc_qp_state state);
/* Enters RC_QP_PROBING. On the dialer it also sends the probe. */
void rc_qp_start_probing(struct rc_qp *qp);
/* Enters RC_QP_UP, and reports that the link is up. */
void rc_qp_probe_received(struct rc_qp *qp);
/* Explains a probe that was lost. Returns `text`. */
const char *rc_qp_describe_lost_probe(const struct rc_qp *qp, char text[LINK_DETAIL_MAX]);
/* Starts a migration to a new link, and tells both ends to expect this link to fail. */
void rc_qp_migrate(struct rc_qp *qp);
/* Moves the QP to the error state, which waits for the device. Returns whether it succeeded. */
bool rc_qp_stop(const struct rc_qp *qp);
/*
 * Starts a migration, and stops the QP at once, on the worker. It is only for taking the
 * application's memory away from the device. `purpose` says why.
 */
void rc_qp_abort(struct rc_qp *qp, const char *purpose);

/* Returns true if a software device has a container's GID, from which it can reach no other host.
 */
bool rc_qp_is_confined(const struct rc_qp *qp);
