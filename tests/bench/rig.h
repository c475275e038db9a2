/* A simulated hub with any number of lossless peers, and traffic from the hub to them. */
#ifndef TESTS_BENCH_RIG_H
#define TESTS_BENCH_RIG_H

#include <rmsg/rmsg.h>

#include "tests/sim/sim.h"

#define RIG_MESSAGE_MAX ((size_t)4 << 20)

struct rig_plan {
	enum sim_model model;
	size_t peers;
	/* Names and values in turn, ending with NULL. They apply to every context. */
	const char *const *options;
};

struct rig {
	struct rig_plan plan;
	struct sim_process *hub;
	struct rmsg_context *hub_context;
	/* The first host's: each host has up to 1,000 peers in one context. */
	struct sim_process *peer;
	struct rmsg_context *peer_context;
	/* The hub's ends. */
	struct rmsg_connection **connections;
	size_t accepted;

	/* The traffic. Each acknowledgement, or each echo, sends the next message. */
	size_t size;
	/* Where its data is, or NULL for memory that is not registered. */
	struct rmsg_region *region;
	bool echo;
	uint64_t to_send;
	uint64_t unfinished;
	size_t turn;
	/* By the peers. */
	uint64_t delivered;
	uint64_t urgent_delivered;
};

/* Begins a world, and runs it until every peer is connected. */
void rig_begin(struct rig *rig, const struct rig_plan *plan);
void rig_end(struct rig *rig);

/* Starts `count` messages, `depth` at a time, to each peer in turn. */
void rig_start(struct rig *rig, size_t size, uint64_t count, size_t depth, bool echo);
void rig_finish(struct rig *rig);
/* From now on the hub sends from registered memory. */
void rig_use_region(struct rig *rig);
/* To the first peer, at high priority. */
void rig_send_urgent(struct rig *rig);
uint64_t rig_counter(const struct rmsg_context *context, const char *name);

#endif
