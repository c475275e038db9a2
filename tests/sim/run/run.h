/* One run: a cluster of daemons in the simulated world, and the account kept of what they do. */
#ifndef TESTS_SIM_RUN_RUN_H
#define TESTS_SIM_RUN_RUN_H

#include <rmsg/rmsg.h>
#include <urcu/list.h>

#include "tests/sim/sim.h"

#define NODES_MAX 5
#define NICS_MAX 3
#define LANES 4
#define RECORDS_MAX 8192
#define KEPT_MAX 64
#define MESSAGE_MAX (1U << 20)
/* The lowest ms_max_message_size that a node may have. */
#define SMALL_MESSAGE_LIMIT 10000
/* Longer than the faults of any run, and than the backoff that follows them. */
#define SESSION_TIMEOUT_S 60

#define require(condition, ...)                \
	do {                                   \
		if (!(condition))              \
			sim_fail(__VA_ARGS__); \
	} while (0)
#define pick(array) ((array)[sim_between(0, ARRAY_SIZE(array) - 1)])

struct machine {
	struct sim_host *host;

	struct sim_nic *nics[NICS_MAX];
	enum sim_model models[NICS_MAX];
	char addresses[NICS_MAX][48];
	size_t nic_count;
};

/* A name and an address, which outlive the daemons that hold them. */
struct node {
	size_t index;
	char name[16];
	/* An OSD listens, and dials OSDs. A client only dials them. */
	bool is_osd;
	bool binds_wildcard;
	bool has_been_down;
	struct machine *machine;
	char addresses[128];
	struct rmsg_conf *conf;
	/* NULL while it is down. */
	struct daemon *daemon;
};

struct daemon {
	struct cds_list_head in_run;
	struct node *node;
	struct sim_process *process;
	/* Both are stale once it is stopping. */
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	bool stopping;
	bool messenger_stopped;
	uint64_t nonce;
};

/* A connection, as its daemon sees it. */
struct handle {
	struct cds_list_head in_run;
	unsigned int id;
	struct rmsg_connection *connection;
	struct daemon *daemon;
	struct node *peer;
	/* The instance that it was told to reach, or 0. */
	uint64_t instance;
	bool lossless;
	bool marked_down;
	bool closing;
	bool closed;
	/* A send gave -ENOTCONN, so `closed` is due. */
	bool refuses;
	bool paused;
	/* A mask of lanes. */
	unsigned int awaits_writable;
	/* That of the last link, or 0. */
	uint64_t open_session;
	/* Messages that may still come although it is paused. */
	unsigned int grace;
	unsigned int open_sends;
	unsigned int open_calls;
	/* Over the text that messages are cut from. NULL until one is sent from there. */
	struct rmsg_region *region;
	struct record *last_sent[LANES];
	struct record *last_delivered[LANES];
};

/* A message. Its index is its tid. */
struct record {
	struct handle *from;
	/* NULL until it is delivered. */
	struct handle *to;
	/* The one before it on its connection and lane. */
	struct record *previous;
	unsigned int lane;
	uint32_t lens[3];
	/* What the library has borrowed. */
	uint8_t *bytes;
	struct iovec *pieces;
	bool completed;
	enum rmsg_outcome outcome;
	enum rmsg_cause cause;
	uint64_t completed_in_step;
};

struct run {
	/* The plan. */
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
	bool ipv6;
	/* Every pair can use RDMA and may, so in the end every link must. */
	bool rdma_expected;
	uint32_t largest;
	/* How many more things callbacks may do of their own accord, and whether that can be
	 * closing. */
	unsigned int whims;
	bool may_close;
	bool quiet;

	struct machine machines[NODES_MAX];
	size_t machine_count;
	struct node nodes[NODES_MAX];
	size_t node_count;
	struct cds_list_head daemons;
	struct cds_list_head handles;
	unsigned int handle_count;

	/* Whether any fault has been made, and the pairs whose session had a reason to end. */
	bool disturbed;
	bool excused[NODES_MAX][NODES_MAX];
	/* Inside a library call, where no callback may run. */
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

/* What all runs so far have done, to show that they did something. */
struct totals {
	uint64_t steps;
	uint64_t acknowledged;
	uint64_t failed;
	uint64_t link_faults;
	uint64_t resets;
	uint64_t rdma_frames;
	uint64_t reads;
	uint64_t tcp_bytes;
	uint64_t lost_buffers;
	uint64_t failed_calls;
};

extern struct totals *totals;
void totals_add_world(void);

/* cluster.c */
void cluster_begin(uint64_t seed);
void cluster_end(void);
struct machine *cluster_add_machine(void);
void cluster_add_nic(struct machine *machine, struct sim_network *network, enum sim_model model);
struct node *cluster_add_node(struct machine *machine, bool is_osd);
void node_set(struct node *node, const char *option, const char *value);
/* The next daemon of the node, not yet started, so that faults can be set on its process. */
struct daemon *daemon_create(struct node *node);
/* Returns whether it started. Without faults it must. */
bool daemon_start(struct daemon *daemon, bool must);
void daemon_stop(struct daemon *daemon, bool messenger_first);
void daemon_kill(struct daemon *daemon, bool silently);
void daemon_mark_down_all(struct daemon *daemon);
/* On the loop's thread or, now and then, on another. */
void enter(const struct daemon *daemon);
/* As sim_run_until(), with the invariants checked after every step. */
bool cluster_run_until(bool (*done)(void *arg), void *arg, uint64_t limit);

/* handles.c. Those that call the library need the daemon's process entered. */
extern const struct rmsg_dispatcher handle_dispatcher;
void excuse(const struct node *a, const struct node *b);
/* NULL if the library could not. */
struct handle *handle_connect(struct daemon *daemon, struct node *peer);
void handle_mark_down(struct handle *handle);
void handle_close(struct handle *handle);
void handle_pause(struct handle *handle, bool paused, bool from_callback);
void handle_call(struct handle *handle);
/* Checks that a callback may run now, and then perhaps does something from within it. */
void handle_check_callback(const struct handle *handle, const char *name);
void handle_indulge(struct handle *handle);
void handle_check_end(const struct handle *handle, enum rmsg_cause cause);

/* ledger.c */
uint32_t ledger_random_size(void);
/* NULL if the send was not accepted. */
struct record *ledger_send(struct handle *handle, unsigned int lane, uint32_t size);
void ledger_receive(struct handle *handle, const struct rmsg_message *message);
void ledger_place(void *arg, struct rmsg_connection *connection, struct rmsg_placement *placement);
void ledger_keep(struct daemon *daemon, const struct rmsg_message *message);
void ledger_release_one(void);

/* quiet.c: ends the faults, and requires everything to drain and to work again. */
void quiet_heal(void);
void quiet_phase(void);

/* credits.c */
void credits_check(void);
/* With every connection closed, all must have come back. */
bool credits_are_home(const struct daemon *daemon);

/* plan.c */
void plan_random_cluster(void);

/* The kinds of run. A seeded one returns a digest of its course. */
uint64_t seeded_run(uint64_t seed);
uint64_t sweep_variants(void);
/* Returns false once `point` lies beyond the end of the exchange. */
bool sweep_run(uint64_t variant, uint64_t point);
void scale_run(uint64_t peers);

#endif
