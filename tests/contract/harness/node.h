/*
 * A node: a context with a messenger, and a record of its callbacks. The rules that hold for every
 * callback are checked as it runs, and the rest when the scenario ends.
 */
#ifndef TESTS_CONTRACT_NODE_H
#define TESTS_CONTRACT_NODE_H

#include "tests/contract/harness/seqpacket.h"
#include "tests/contract/harness/stage.h"

#define NODE_HANDLES_MAX 256

struct node_spec {
	const char *name;
	enum rmsg_policy policy;
	enum side side;
	/* OPTION=VALUE, separated by spaces. */
	const char *options;
	/* Where to listen. NULL is a free port, or for a client nowhere. */
	const char *address;
};

struct node {
	struct node_spec spec;
	struct player *player;
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	/* These outlast the context. */
	char address[RMSG_ADDRESSES_MAX];
	uint64_t nonce;

	/* How often each callback has run. */
	unsigned int messages, connects, accepts, faults, refusals, resets, remote_resets;
	unsigned int writables, closes, admissions;
	/* From the last of each. */
	enum rmsg_cause fault_cause, reset_cause, close_cause;
	unsigned int firsts;
	enum rmsg_priority writable_priority;
	char fault_detail[512];
	uint64_t fault_at;
	char applicant[RMSG_NAME_MAX];
	enum rmsg_security applicant_security;
	struct rmsg_connection *accepted;
	bool stopped;
	/* Its lines, as far as they fit. A scenario may empty it. */
	char log[8192];

	/* Set by the scenario. Without `on_message`, a message is checked against its stream. */
	void (*on_message)(struct node *node, struct rmsg_connection *connection,
			   const struct rmsg_message *message);
	void (*on_place)(struct rmsg_placement *placement);
	const char *barred;
	struct seqpacket_faults faults_to_send;

	struct rmsg_connection *handles[NODE_HANDLES_MAX];
	size_t handle_count;
};

extern const struct backend *backend;

/* `overrides` ends with NULL, and each OPTION=VALUE in it applies to every node. */
void nodes_begin(const struct backend *chosen, char *const *overrides);
void nodes_end(void);

struct node *node_start(struct node_spec spec);
/* Another messenger in the same context, with the same dispatcher and policy. It only dials. */
struct rmsg_messenger *node_add_messenger(struct node *node, const char *name);
/* Stops and destroys the context. The node's handles stay valid until the scenario ends. */
void node_stop(struct node *node);
/* Stops it, and gives a new instance at the same address. */
struct node *node_restart(struct node *node);
/* While it is held its loop does not run. */
void node_hold(struct node *node);
void node_release(struct node *node);

/* Takes over a reference. */
void node_keep(struct node *node, struct rmsg_connection *connection);
uint64_t node_counter(const struct node *node, const char *name);
size_t node_connections(struct node *node);

struct rmsg_connection_status status_of(struct rmsg_connection *connection);
bool has_closed(const struct rmsg_connection *connection);

/* Makes a call as the node's own thread would, under the lock that its callbacks take. */
#define as(node, ...)             \
	do {                      \
		node_enter(node); \
		__VA_ARGS__;      \
		node_leave();     \
	} while (0)
void node_enter(struct node *node);
void node_leave(void);
/* Takes and drops that lock, which fails if the callback is within a call or another callback. */
void callback_begin(const struct rmsg_connection *connection);
void callback_end(void);

#define await_within(limit, hurry, condition)                       \
	do {                                                        \
		const uint64_t deadline_ = stage_now() + (limit);   \
                                                                    \
		while (!(condition))                                \
			if (!stage_step(deadline_, hurry))          \
				fail("never true: %s", #condition); \
	} while (0)

#define await(condition) await_within(backend->patience, false, condition)
/* For what follows a timeout of `limit`. Any other timeout of a running node may pass too. */
#define await_timeout(limit, condition) await_within((limit) + backend->patience, true, condition)

/* Runs the loops for a moment, in which something that must not happen has its chance. */
void linger(void);
/* Runs them in a hurry. */
void pass_time(uint64_t ns);

#endif
