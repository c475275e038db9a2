/* Out of descriptors. The simulator's sweep fails each such call in turn; this is the kernel's
 * limit.
 */
#include <fcntl.h>
#include <sys/resource.h>

#include "tests/hostile/raw.h"

#define LIMIT 256
#define WAIT_SECONDS 10

static int spares[LIMIT];
static size_t spare_count;

static void take_every_descriptor(void)
{
	struct rlimit limit;

	check_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = LIMIT;
	check_ok(setrlimit(RLIMIT_NOFILE, &limit));
	while ((spares[spare_count] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
		spare_count++;
	check_equal(errno, EMFILE);
}

/*
 * The listener pauses ten times a second. One that spun would never let the clock jump, and no step
 * of the stage takes more than 10 ms, so it would need a hundred steps a second.
 */
static void check_no_spin(void)
{
	const uint64_t deadline = stage_now() + WAIT_SECONDS * SECONDS;
	unsigned int steps = 0;

	while (stage_step(deadline, true))
		steps++;
	check_at_most(steps, WAIT_SECONDS * 60);
}

static void shortage_of_descriptors(void)
{
	struct stream *newcomer;
	struct raw raw;

	scene_begin("ms_connection_ready_timeout=1000");
	rogue_join();
	node_hold(scene.server);
	raw_stall(&raw, STALL_AFTER_THE_GREETING);
	take_every_descriptor();
	node_release(scene.server);
	await(strstr(scene.server->log, "cannot accept: Too many open files; raise ulimit -n"));
	check_no_spin();
	check_neighbour();

	close(spares[--spare_count]);
	await(raw_has_heard(&raw, LINK_GREETING_SIZE));
	check_equal(raw.heard[AT_WORD], DOOR_ADMITTED);

	while (spare_count)
		close(spares[--spare_count]);
	raw_close(&raw);
	newcomer = newcomer_dial();
	stream_prove(newcomer);
	check_neighbour();
}

const struct scenario descriptor_scenarios[] = {
	SCENARIO(shortage_of_descriptors),
	{ 0 },
};
