/*
 * Where a scenario runs: a clock, two sides of a network, and a loop for each context, all in one
 * thread. stage_real.c uses the kernel, and stage_sim.c the simulated world.
 */
#ifndef TESTS_CONTRACT_STAGE_H
#define TESTS_CONTRACT_STAGE_H

#include <rmsg/rmsg.h>

#include "tests/contract/harness/check.h"

#define MS UINT64_C(1000000)
#define SECONDS (1000 * MS)

enum side {
	SIDE_A,
	SIDE_B
};

struct backend {
	/* What a connection's status must say. */
	const char *transport;
	const char *ms_type;
	const char *address[2];
	/* How long to wait for something that no timer holds up. */
	uint64_t patience;
	/* Its links take large data by RDMA READ. */
	bool reads;
};

/* The loop of one context. */
struct player;

/* The forms that `name` may take, for the usage text. */
extern const char stage_usage[];

/* Once, before the processes of the scenarios are forked. */
void stage_prepare(const char *name);
/* NULL if there is no such backend. */
const struct backend *stage_begin(const char *name, uint64_t seed);
void stage_end(void);
uint64_t stage_now(void);

/*
 * Gives at most one loop a turn. False once the clock has reached `deadline`. In a hurry the clock
 * jumps to the next timer whenever the loops are idle, even past traffic that is still on its way.
 */
bool stage_step(uint64_t deadline, bool hurry);

/* Sets the loop in `attr`. */
struct player *player_create(enum side side, const char *name, struct rmsg_context_attr *attr);
/* Runs the context from now on. With NULL the loop stands still, and what arrives has to wait. */
void player_run(struct player *player, struct rmsg_context *context);
/* Calls to the library from outside a callback go between these. */
void player_enter(struct player *player);
void player_leave(void);
/* After its context has been destroyed. */
void player_destroy(struct player *player);

#endif
