/* The command. Runs go on in a child, so that a crash or a hang names its run like any failure. */
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sim/run/run.h"

#define FAILURES_MAX 20
#define HANG_SECONDS 30
/* One seed in this many runs twice, to show that it replays. */
#define REPLAY_EVERY 32

static const char usage[] = "usage: rmsg-sim [-v] seeds FIRST [COUNT]\n"
			    "       rmsg-sim [-v] sweep [VARIANT [POINT]]\n"
			    "       rmsg-sim [-v] scale PEERS\n"
			    "  -v  show the library's log and every action, on the virtual clock\n";

/* Shared with the child. */
static struct progress {
	bool sweeping;
	/* A seed, or a variant of the sweep. */
	uint64_t current;
	uint64_t end;
	uint64_t point;
	uint64_t runs;
	struct totals totals;
} * progress;

struct totals *totals;
static bool verbose;

static void run_seed(uint64_t seed)
{
	uint64_t digest = seeded_run(seed);
	struct totals once = *totals;

	if (seed % REPLAY_EVERY)
		return;
	sim_set_tracing(false);
	require(seeded_run(seed) == digest, "the same seed took another course");
	sim_set_tracing(verbose);
	*totals = once;
}

static bool run_one(void)
{
	alarm(HANG_SECONDS);
	progress->runs++;
	if (progress->sweeping)
		return sweep_run(progress->current, progress->point);
	run_seed(progress->current);
	return false;
}

static void run_rest(void)
{
	for (; progress->current < progress->end; progress->current++)
		for (progress->point = 0; run_one();)
			progress->point++;
}

static bool child_succeeds(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		run_rest();
		exit(EXIT_SUCCESS);
	}
	require(child > 0 && waitpid(child, &status, 0) == child, "fork: %s", strerror(errno));
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
		fprintf(stderr, "FAILED: %s\n",
			WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status)));
	return !status;
}

static unsigned int supervise(const char *program)
{
	unsigned int failures = 0;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	while (failures < FAILURES_MAX && progress->current < progress->end && !child_succeeds()) {
		failures++;
		fprintf(stderr, "  replay: %s -v %s %" PRIu64, program,
			progress->sweeping ? "sweep" : "seeds", progress->current++);
		if (progress->sweeping)
			fprintf(stderr, " %" PRIu64, progress->point);
		fputc('\n', stderr);
	}
	return failures;
}

static int report(unsigned int failures)
{
	printf("%" PRIu64 " runs, %u failed: %" PRIu64 " steps; sends: %" PRIu64
	       " acknowledged, %" PRIu64 " failed; %" PRIu64 " link faults, %" PRIu64
	       " resets, %" PRIu64 " failed calls; %" PRIu64 " RDMA frames, %" PRIu64
	       " reads, %" PRIu64 " lost buffers, %" PRIu64 " TCP bytes\n",
	       progress->runs, failures, totals->steps, totals->acknowledged, totals->failed,
	       totals->link_faults, totals->resets, totals->failed_calls, totals->rdma_frames,
	       totals->reads, totals->lost_buffers, totals->tcp_bytes);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static _Noreturn void misuse(const char *problem, const char *word)
{
	fprintf(stderr, "rmsg-sim: %s%s\n%s", problem, word, usage);
	exit(2);
}

static uint64_t number(const char *text, uint64_t low, uint64_t high)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || value < low || value > high)
		misuse("not a number in range: ", text);
	return value;
}

/* Returns whether it names a single run, which stays in this process for a debugger's sake. */
static bool parse(const char *command, int count, char **words)
{
	progress->sweeping = !strcmp(command, "sweep");
	if (count > 2 || (!progress->sweeping && (strcmp(command, "seeds") != 0 || !count)))
		misuse("wrong command or arguments: ", command);
	if (!progress->sweeping) {
		progress->current = number(words[0], 0, INT64_MAX);
		progress->end =
			progress->current + (count == 2 ? number(words[1], 1, INT64_MAX) : 1);
		return count == 1;
	}
	progress->current = count ? number(words[0], 0, sweep_variants() - 1) : 0;
	progress->end = count ? progress->current + 1 : sweep_variants();
	progress->point = count == 2 ? number(words[1], 0, INT32_MAX) : 0;
	return count == 2;
}

int main(int argc, char **argv)
{
	int first = argc > 1 && !strcmp(argv[1], "-v") ? 2 : 1;

	if (argc <= first)
		misuse("no command", "");
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	require(progress != MAP_FAILED, "mmap: %s", strerror(errno));
	totals = &progress->totals;
	verbose = first == 2;
	sim_set_tracing(verbose);
	/* Each run would otherwise give its memory back, and the next fault it in again. */
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	if (!strcmp(argv[first], "scale") && argc == first + 2) {
		progress->runs++;
		scale_run(number(argv[first + 1], 1, 65536));
	} else if (parse(argv[first], argc - first - 1, argv + first + 1)) {
		run_one();
	} else {
		return report(supervise(argv[0]));
	}
	return report(0);
}
