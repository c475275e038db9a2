/* The simulated world, which also checks the rules of verbs and that nothing leaks. */
#include <stdlib.h>

#include "tests/contract/harness/stage.h"
#include "tests/sim/sim.h"

const char stage_usage[] = "a model of the simulated device, such as mlx5";

static struct sim_host *hosts[2];

void stage_prepare(const char *name)
{
	(void)name;
}

const struct backend *stage_begin(const char *name, uint64_t seed)
{
	/* Less than any default timeout, so that none can rescue a scenario that has stalled. */
	static struct backend backend = { .transport = "rdma",
					  .ms_type = "async+rdma",
					  .patience = 5 * SECONDS };
	enum sim_model model = SIM_MLX5;
	struct sim_network *network;

	while (strcmp(sim_model_name(model), name) != 0)
		if (++model == SIM_MODELS)
			return NULL;
	backend.reads = model != SIM_IWARP && model != SIM_NO_SRQ && model != SIM_SMALL;
	sim_set_tracing(getenv("CONTRACT_TRACE"));
	sim_begin(seed);
	network = sim_network_create();
	for (int side = 0; side < 2; side++) {
		hosts[side] = sim_host_create(side == SIDE_A ? "a" : "b");
		backend.address[side] =
			sim_nic_address(sim_nic_create(hosts[side], network, model));
	}
	return &backend;
}

void stage_end(void)
{
	sim_end();
}

uint64_t stage_now(void)
{
	return sim_now();
}

static bool has_stepped(void *arg)
{
	return sim_stats()->steps != *(const uint64_t *)arg;
}

bool stage_step(uint64_t deadline, bool hurry)
{
	uint64_t steps = sim_stats()->steps;

	(void)hurry;
	return sim_now() < deadline && sim_run_until(has_stepped, &steps, deadline - sim_now());
}

struct player *player_create(enum side side, const char *name, struct rmsg_context_attr *attr)
{
	struct sim_process *process = sim_process_create(hosts[side], name);

	sim_process_loop(process, attr);
	return (struct player *)process;
}

void player_run(struct player *player, struct rmsg_context *context)
{
	sim_process_attach((struct sim_process *)player, context);
}

void player_enter(struct player *player)
{
	sim_enter((struct sim_process *)player);
}

void player_leave(void)
{
	sim_leave();
}

/* The world owns it. */
void player_destroy(struct player *player)
{
	(void)player;
}
