/*
 * 64 B messages on the simulated device, for callgrind to count within measured_part().
 *
 *	bench_simulated stream|echo PEERS MESSAGES DEPTH [OPTION VALUE]...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/rig.h"

void measured_part(struct rig *rig, uint64_t count, size_t depth, bool echo);

__attribute__((noinline)) void measured_part(struct rig *rig, uint64_t count, size_t depth,
					     bool echo)
{
	rig_start(rig, 64, count, depth, echo);
	rig_finish(rig);
}

int main(int argc, char **argv)
{
	struct rig_plan plan = { .model = SIM_MLX5 };
	uint64_t count = 0;
	size_t depth = 0;
	struct rig rig;
	bool echo;

	if (argc >= 5 && argc % 2) {
		plan.peers = strtoul(argv[2], NULL, 10);
		count = strtoul(argv[3], NULL, 10);
		depth = strtoul(argv[4], NULL, 10);
	}
	if (!plan.peers || !count || !depth) {
		fprintf(stderr, "usage: %s stream|echo PEERS MESSAGES DEPTH [OPTION VALUE]...\n",
			argv[0]);
		return 2;
	}
	echo = !strcmp(argv[1], "echo");
	plan.options = (const char *const *)argv + 5;
	rig_begin(&rig, &plan);
	rig_start(&rig, 64, 4 * depth + plan.peers, depth, echo);
	rig_finish(&rig);
	measured_part(&rig, count, depth, echo);
	rig_end(&rig);
	return 0;
}
