/* Directed scenarios on the simulated device: a client streams to a server, which streams back. */
#ifndef TESTS_SIM_TEST_FABRICS_H
#define TESTS_SIM_TEST_FABRICS_H

#include <rmsg/rmsg.h>

#include "tests/sim/sim.h"
#include "tests/unit/unit.h"

#define RDMA_ONLY "ms_type=async+rdma "
#define TWO_DEVICES "ms_async_rdma_device_name=mlx5_0,mlx5_1 "
/* For a change that a host announces. */
#define PAUSE_MAX SIM_S
/* The default of ms_failback_interval. */
#define FAILBACK (10 * SIM_S)

struct end {
	struct sim_host *host;
	struct sim_nic *nics[2];
	struct sim_process *process;
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	struct rmsg_connection *connection;
	/* Messages are numbered from 1. These are the last of each. */
	uint64_t sent;
	uint64_t received;
	unsigned int resets;
	unsigned int refusals;
	char log[1 << 16];
};

struct rig {
	/* The first adapter of each host is on the first; hosts are .1 (server) and .2 on both. */
	struct sim_network *networks[2];
	struct end server;
	struct end client;
	/* For `bystander` to dial the server too. It sends nothing. */
	struct end bystander;
	bool lossy;
};

extern struct rig rig;

#define SCENARIO(name) static void name(void **state __attribute__((unused)))
#define LISTED(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

int rig_set_up(void **state);
int rig_tear_down(void **state);
/* Runs a program's scenarios under several seeds, and gives its exit status. */
int rig_run(const struct CMUnitTest *tests, size_t count);

/* Gives both hosts an adapter on one more network. */
void add_adapters(enum sim_model server, enum sim_model client);
/* `options` is "NAME=VALUE ...". `binds` is "ADDRESS ...", where "-" is the default, or NULL. */
int try_start(struct end *end, const char *options, const char *binds, struct rmsg_error *error);
void start(struct end *end, const char *options, const char *binds);
void dial(struct end *end, const char *addresses);
/* Starts both, the server on every address, and dials its first. */
void start_both(const char *server_options, const char *client_options);

/* Streams both ways for that long. */
void stream_for(uint64_t ns);
/* Streams until a message sent from now on has crossed each way, which must be within `limit`. */
void assert_flows_within(uint64_t limit);
/* Likewise, and over RDMA frames of that adapter of the client's, with no session reset. */
void assert_rdma_within(uint64_t limit, unsigned int nic);

/* Valid until the next call. */
const struct rmsg_connection_status *status_of(const struct end *end);
uint64_t counter_of(const struct end *end, const char *name);
unsigned int count_logged(const struct end *end, const char *part);

#endif
