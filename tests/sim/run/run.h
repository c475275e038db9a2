/* One run: a cluster of daemons in the simulated world, and the records of what they do. */
#pragma once

#include <rmsg/rmsg.h>
#include <urcu/list.h>

#include "tests/sim/run/bounds.h"
#include "tests/sim/sim.h"

#define NODES_MAX 5
#define NICS_MAX 3
#define LANES 4
#define RECORDS_MAX 8192
#define KEPT_MAX 64
#define MESSAGE_MAX (1U << 20)
/* The lowest ms_max_message_size that a node may have. */
#define SMALL_MESSAGE_LIMIT 10000
/* This is longer than the faults of any run plus the backoff that follows them. */
#define SESSION_TIMEOUT_S 60

#define pick(array) ((array)[sim_between(0, ARRAY_SIZE(array) - 1)])

struct machine {
	struct sim_host *host;

	struct sim_nic *nics[NICS_MAX];
	enum sim_model models[NICS_MAX];
	char addresses[NICS_MAX][48];
	size_t nic_count;
};

/* A name and an address. A node outlives the daemons that run under it. */
struct node {
	size_t index;
	char name[16];
	/* An OSD listens, and dials other OSDs. A client only dials OSDs. */
	bool is_osd;
	bool binds_wildcard;
	/* Peers are given the host's name instead of its addresses. */
	bool known_by_name;
	size_t port;
	bool has_been_down;
	/* One of its daemons has begun a drain. */
	bool has_drained;
	struct machine *machine;
	char addresses[128];
	struct rmsg_conf *conf;
	/* NULL while the node is down. */
	struct daemon *daemon;
};

struct daemon {
	struct cds_list_head in_run;
	struct node *node;
	struct sim_process *process;
	/* These two pointers must not be used once `stopping` is set. */
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	bool stopping;
	bool messenger_stopped;
	/* The `drained` callback is awaited, and the earliest time for its timeout, or 0. */
	bool draining;
	uint64_t drain_deadline;
	struct receive_bounds bounds;
	/* How often the daemon's own option has been changed, and how often that was reported. */
	unsigned int epoch;
	struct rmsg_counter *epochs_reported;
	uint64_t nonce;
};

/* A connection, as its daemon sees it. */
struct handle {
	struct cds_list_head in_run;
	unsigned int id;
	struct rmsg_connection *connection;
	struct daemon *daemon;
	struct node *peer;
	/* The nonce that was passed to rmsg_connect(), or 0. */
	uint64_t instance;
	bool lossless;
	/* rmsg_connect() created the connection. */
	bool dialed;
	bool independent;
	/* RMSG_CONNECT_ONCE is in force, and the cause with which that attempt has failed. */
	bool once;
	enum rmsg_cause once_cause;
	bool marked_down;
	bool closing;
	bool closed;
	/* A send returned -ENOTCONN, so the `closed` callback must follow. */
	bool refuses;
	bool paused;
	/* `place` has deferred a message since the last resume. */
	bool deferred;
	/* The mask of the lanes that wait for `writable`. */
	unsigned int awaits_writable;
	/* The session in which the last link opened, or 0. */
	uint64_t open_session;
	/* The number of messages that may still be delivered although the connection is paused. */
	unsigned int grace;
	/* When the recovery phase sent a keepalive, on the daemon's clock. */
	uint64_t asked_at;
	unsigned int open_sends;
	unsigned int open_calls;
	/* Requests that await `done`, and those of them that have a timeout. */
	unsigned int open_requests;
	unsigned int timed_requests;
	/*
	 * A region that covers the bytes from which messages are cut. It is registered at first
	 * use.
	 */
	struct rmsg_region *region;
	struct record *last_sent[LANES];
	struct record *last_delivered[LANES];
	/*
	 * The session and link at the previous step, and how far each lane had sent on that link.
	 */
	uint64_t cookie;
	uint64_t generation;
	uint64_t positions[LANES];
};

/* The record of one message. The message's type is the complement of the record's index. */
struct record {
	struct handle *from;
	/* NULL until the message is delivered. */
	struct handle *to;
	/* The previous message on the same connection and lane. */
	struct record *previous;
	unsigned int lane;
	uint32_t lens[3];
	/* The buffers that the library may read until the send completes. */
	uint8_t *bytes;
	struct iovec *iovecs;
	bool completed;
	enum rmsg_outcome outcome;
	enum rmsg_cause cause;
	uint64_t completed_in_session;
	/* The tid and sequence number that the receiver saw, and the receiver's session. */
	uint64_t tid;
	uint64_t sequence;
	uint64_t session;
	/* The sequence number that `place` was shown, or 0, and whether it last declined. */
	uint64_t placed_sequence;
	bool declined;
	/* Its lane had a debt when it was delivered. */
	bool on_debt;
	/* The daemon whose drain must not finish without it, or NULL. */
	const struct daemon *awaited_by;
	bool is_request;
	/* The ID for rmsg_cancel(), or 0, and whether that call has accepted it. */
	uint64_t id;
	bool cancelled;
	/*
	 * For a request: the earliest time at which it may time out, or 0, and whether `done` has
	 * run.
	 */
	uint64_t deadline;
	bool done;
	enum rmsg_cause done_cause;
	/* For a request: a reply has been sent, and `place` has declined a reply. */
	bool answered;
	bool reply_declined;
	/*
	 * For a request: the memory that was last chosen for its reply, until that memory is
	 * released.
	 */
	struct placement *placement;
	/* For a request: the reply for which memory was last chosen. */
	const struct record *placed_reply;
	/* For a reply: the request that it answers. */
	struct record *answers;
};

struct run {
	/* These fields are chosen before the run starts. */
	const char *ms_type;
	bool use_cm;
	bool osds_lossless;
	bool clients_lossless;
	bool short_timeouts;
	bool injecting;
	bool checksums;
	enum rmsg_security security;
	/* Messages are sent from, and placed in, registered regions. */
	bool registers;
	/* Many messages fill a link's window, so a device that has no memory windows gathers them.
	 */
	bool gathers;
	/* Some messages are requests. */
	bool requests;
	/* Some calls of rmsg_connect() have flags or a source address. */
	bool varies_connects;
	/* Nodes may have low limits on their queued sends, and so may evict sessions. */
	bool bounded;
	/* `place` defers and declines some messages. */
	bool screens;
	bool ipv6;
	/* RDMA works and is allowed between every pair, so in the end every link must use it. */
	bool rdma_expected;
	uint32_t largest;
	/*
	 * How many more random actions the callbacks may take, and whether they may close a
	 * connection.
	 */
	unsigned int callback_actions;
	bool may_close;
	bool recovering;

	struct machine machines[NODES_MAX];
	size_t machine_count;
	struct node nodes[NODES_MAX];
	size_t node_count;
	struct cds_list_head daemons;
	struct cds_list_head handles;
	unsigned int handle_count;

	/*
	 * Whether any fault has been injected, and the pairs whose session has had a reason to end.
	 */
	bool disturbed;
	bool may_end_session[NODES_MAX][NODES_MAX];
	/* The pairs between which a message over its receiver's limit has been sent. */
	bool oversize[NODES_MAX][NODES_MAX];
	/* The test is inside a library call, where no callback may run. */
	bool calling;
	unsigned int open_sends;
	size_t record_count;
	struct record *records;
	struct kept {
		struct rmsg_message *message;
		struct daemon *daemon;
	} kept[KEPT_MAX];
	size_t kept_count;
};

extern struct run run;

/* Totals over all runs, which show that the runs exercised something. */
struct totals {
	uint64_t steps;
	uint64_t acknowledged;
	uint64_t failed;
	uint64_t link_faults;
	uint64_t resets;
	uint64_t rdma_frames;
	uint64_t reads;
	uint64_t gathers;
	uint64_t tcp_bytes;
	uint64_t lost_buffers;
	uint64_t failed_calls;
	uint64_t replies;
	uint64_t timeouts;
	uint64_t cancellations;
	uint64_t evictions;
	uint64_t deferrals;
	uint64_t declines;
	/* Drains that finished, and the messages that they were seen not to lose. */
	uint64_t drains;
	uint64_t drained_messages;
	uint64_t frame_faults[SIM_FRAME_FAULTS];
};

extern struct totals *totals;
void totals_add_world(void);

/* cluster.c */
void cluster_begin(uint64_t seed);
void cluster_end(void);
struct machine *cluster_add_machine(void);
void cluster_add_nic(struct machine *machine, struct sim_network *network, enum sim_model model);
struct node *cluster_add_node(struct machine *machine, bool is_osd);
/* The application's feature bits that the node supports. They differ from node to node. */
uint64_t node_features(const struct node *node);
void node_set(struct node *node, const char *option, const char *value);
/*
 * Creates the node's next daemon without starting it, so that faults can first be set on its
 * process.
 */
struct daemon *daemon_create(struct node *node);
/* Returns whether the daemon started. With `must`, a failure to start fails the run. */
bool daemon_start(struct daemon *daemon, bool must);
void daemon_stop(struct daemon *daemon, bool messenger_first);
/* Moves the daemon to a new port, and marks its connections down at both ends. */
void daemon_rebind(struct daemon *daemon);
void daemon_kill(struct daemon *daemon, bool silently);
void daemon_mark_down_all(struct daemon *daemon);
/* Enters the daemon's process, usually as its loop and sometimes as another thread. */
void daemon_enter(const struct daemon *daemon);
/* Like sim_run_until(), but checks the invariants after every step. */
bool cluster_run_until(bool (*done)(void *arg), void *arg, uint64_t limit);

/*
 * handles.c. The caller must have entered the daemon's process for functions that call the library.
 */
extern const struct rmsg_dispatcher handle_dispatcher;
void allow_session_end(const struct node *a, const struct node *b);
/* Returns NULL if rmsg_connect() failed for a legitimate reason. */
struct handle *handle_connect(struct daemon *daemon, struct node *peer);
void handle_mark_down(struct handle *handle);
void handle_close(struct handle *handle);
void handle_pause(struct handle *handle, bool paused, bool from_callback);
void handle_call(struct handle *handle);
/* Checks that a callback is allowed to run now. */
void handle_check_callback(const struct handle *handle, const char *name);
void handle_check_delivery(struct handle *handle);
void handle_act_at_random(struct handle *handle);
void handle_check_end(const struct handle *handle, enum rmsg_cause cause);

/* tracker.c */
uint32_t tracker_random_size(void);
/* Returns NULL if the library did not accept the send. */
struct record *tracker_send(struct handle *handle, unsigned int lane, uint32_t size);
void tracker_reply(struct handle *handle, struct record *request);
size_t tracker_number(const struct record *record);
/* The library may no longer use the message's buffers. */
void tracker_reclaim(struct record *record);
struct record *tracker_receive(struct handle *handle, const struct rmsg_message *message);
struct record *tracker_record_of_type(uint16_t type);
/* Checks the beginning of the front that `place` is shown. */
void tracker_check_front(const struct record *record, const void *front, size_t len);
/* Returns whether the message is undelivered for a reason that leaves its session intact. */
bool tracker_may_be_missing(const struct record *record);
void tracker_retain(struct daemon *daemon, const struct rmsg_message *message);
void tracker_release_one(void);

/* placements.c */
void on_place(void *arg, struct rmsg_connection *connection, struct rmsg_placement *placement);
/* The request has ended, so the library may no longer write to the memory for its reply. */
void placement_reclaim(struct placement *placement);

/* requests.c */
void on_request_done(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
		     enum rmsg_cause cause);
void answer_request(struct handle *handle, struct record *request);
void answer_requests_late(struct handle *handle);
void answer_all_requests(void);

/* sends.c */
void sends_configure(struct node *node);
/* Checks every daemon's queued sends against their bounds, and against the counter. */
void sends_check_bounds(void);
/* Whether an eviction may have ended the handle's session with this cause. */
bool sends_may_be_evicted(const struct handle *handle, enum rmsg_cause cause);
void sends_cancel_some(struct handle *handle);
/* Checks that the blocking calls refuse to run in a callback. */
void sends_check_no_waiting(const struct handle *handle);

/* flow.c */
void flow_start(struct daemon *daemon);
void flow_change_throttle(struct daemon *daemon);
void flow_limit_a_type(struct daemon *daemon);
/* Whether the lane has let in, or has sent, messages beyond the receiver's throttle. */
bool flow_has_debt(const struct handle *handle, unsigned int lane);
bool flow_owes(const struct handle *handle, unsigned int lane);
bool flow_pause_may_fail_link(const struct handle *handle);
/* Checks every daemon's received messages against their bounds, and that nothing is resent. */
void flow_check(void);

/* drains.c */
void drains_start(struct daemon *daemon);
/* Returns a daemon whose `drained` callback has yet to run, or NULL. */
const struct daemon *drains_find_unfinished(void);

/* recovery.c: ends the faults, and requires that everything drains and works again. */
void recovery_end_faults(void);
void recovery_run(void);

/* application.c */
extern const struct rmsg_option_table application_options;
int application_start(struct daemon *daemon, struct rmsg_error *error);
void application_raise_epoch(struct daemon *daemon);
void application_on_option(void *arg, const struct rmsg_conf *conf, const char *option);

/* credits.c */
void credits_check(void);
/* Returns whether all connections, QPs and credits have been released. */
bool credits_all_released(const struct daemon *daemon);

/* plan.c */
void plan_random_cluster(void);

/* seeded.c: from now on, random runs inject no other frame fault, and flip no bits. */
void seeded_limit_faults(enum sim_frame_fault fault);

/* The kinds of run. The first three return a digest of the run, to check that a seed replays. */
uint64_t seeded_run(uint64_t seed);
uint64_t replicas_run(uint64_t seed);
uint64_t crowd_run(uint64_t seed);
uint64_t sweep_variants(void);
/* Returns false once `point` lies beyond the end of the exchange. */
bool sweep_run(uint64_t variant, uint64_t point);
void scale_run(uint64_t peers);
