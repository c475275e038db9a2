/*
 * The rmsg-sim command. A series of runs is made in a child process, so that the parent can name
 * the run that crashed or hung.
 */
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
/* It shares no factor with the numbers of sides, faults and pairings, so a short sweep mixes them.
 */
#define SHORT_SWEEP_STRIDE 5

static const char usage[] = "usage: rmsg-sim [-v] seeds|replicas|crowd FIRST [COUNT]\n"
			    "       rmsg-sim [-v] -f FAULT seeds FIRST [COUNT]\n"
			    "       rmsg-sim [-v] sweep [VARIANT [POINT]]\n"
			    "       rmsg-sim [-v] short-sweep\n"
			    "       rmsg-sim [-v] scale PEERS\n"
			    "  -v  show the library's log and every action, on the virtual clock\n"
			    "  -f  inject only this frame fault, such as 'short READ' or 'none',\n"
			    "      and flip no bits\n";

static const struct seeded_kind {
	const char *command;
	uint64_t (*run)(uint64_t seed);
} seeded_kinds[] = { { "seeds", seeded_run },
		     { "replicas", replicas_run },
		     { "crowd", crowd_run } };

/* NULL in a sweep. */
static const struct seeded_kind *kind;

/* Shared with the child. */
static struct progress {
	/* A seed, or a variant of the sweep. */
	uint64_t current;
	uint64_t end;
	uint64_t point;
	uint64_t runs;
	struct totals totals;
} * progress;

struct totals *totals;
static bool verbose;
/* The argument of -f, or NULL. */
static const char *fault_name;
static uint64_t stride = 1;

static void run_seed(uint64_t seed)
{
	uint64_t digest = kind->run(seed);
	struct totals once = *totals;

	if (seed % REPLAY_EVERY)
		return;
	sim_set_tracing(false);
	check_that(kind->run(seed) == digest, "the same seed gave a different run");
	sim_set_tracing(verbose);
	*totals = once;
}

static bool run_one(void)
{
	alarm(HANG_SECONDS);
	progress->runs++;
	if (!kind)
		return sweep_run(progress->current, progress->point);
	run_seed(progress->current);
	return false;
}

static void run_rest(void)
{
	for (; progress->current < progress->end; progress->current += stride)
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
	check_that(child > 0 && waitpid(child, &status, 0) == child, "fork: %s", strerror(errno));
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
		fprintf(stderr, "FAILED: %s\n",
			WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status)));
	return !status;
}

static unsigned int run_series(const char *program)
{
	unsigned int failures = 0;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	while (failures < FAILURES_MAX && progress->current < progress->end && !child_succeeds()) {
		failures++;
		fprintf(stderr, "  replay: %s -v", program);
		if (fault_name)
			fprintf(stderr, " -f '%s'", fault_name);
		fprintf(stderr, " %s %" PRIu64, kind ? kind->command : "sweep",
			progress->current++);
		if (!kind)
			fprintf(stderr, " %" PRIu64, progress->point);
		fputc('\n', stderr);
	}
	return failures;
}

static int print_totals(unsigned int failures)
{
	printf("%" PRIu64 " runs, %u failed: %" PRIu64 " steps; sends: %" PRIu64
	       " acknowledged, %" PRIu64 " failed; %" PRIu64 " link faults, %" PRIu64
	       " resets, %" PRIu64 " failed calls; %" PRIu64 " RDMA frames, %" PRIu64
	       " reads, %" PRIu64 " gathered sends, %" PRIu64 " lost buffers, %" PRIu64
	       " TCP bytes\n",
	       progress->runs, failures, totals->steps, totals->acknowledged, totals->failed,
	       totals->link_faults, totals->resets, totals->failed_calls, totals->rdma_frames,
	       totals->reads, totals->gathers, totals->lost_buffers, totals->tcp_bytes);
	printf("requests: %" PRIu64 " answered, %" PRIu64 " timed out", totals->replies,
	       totals->timeouts);
	printf("; %" PRIu64 " cancellations, %" PRIu64 " reports of eviction",
	       totals->cancellations, totals->evictions);
	printf("; %" PRIu64 " deferred, %" PRIu64 " declined; %" PRIu64
	       " drains finished with %" PRIu64 " messages checked",
	       totals->deferrals, totals->declines, totals->drains, totals->drained_messages);
	for (enum sim_frame_fault fault = SIM_DROP_FRAME; fault < SIM_FRAME_FAULTS; fault++)
		printf("; %s: %" PRIu64, sim_frame_fault_name(fault), totals->frame_faults[fault]);
	putchar('\n');
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static _Noreturn void usage_error(const char *problem, const char *word)
{
	fprintf(stderr, "rmsg-sim: %s%s\n%s", problem, word, usage);
	exit(2);
}

static uint64_t parse_number(const char *text, uint64_t low, uint64_t high)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || value < low || value > high)
		usage_error("not a number in range: ", text);
	return value;
}

static enum sim_frame_fault parse_fault(const char *name)
{
	for (enum sim_frame_fault fault = SIM_NO_FRAME_FAULT; fault < SIM_FRAME_FAULTS; fault++)
		if (!strcmp(name, sim_frame_fault_name(fault)))
			return fault;
	usage_error("not a frame fault that the totals of a run list: ", name);
}

/* Returns the index of the command in `argv`. */
static int parse_options(int argc, char **argv)
{
	int first = 1;

	verbose = first < argc && !strcmp(argv[first], "-v");
	first += verbose;
	if (first + 1 < argc && !strcmp(argv[first], "-f")) {
		fault_name = argv[first + 1];
		seeded_limit_faults(parse_fault(fault_name));
		first += 2;
	}
	if (first == argc)
		usage_error("no command", "");
	if (fault_name && strcmp(argv[first], "seeds") != 0)
		usage_error("-f does not apply to the command ", argv[first]);
	return first;
}

/*
 * Returns whether the arguments name a single run, which stays in this process so that a debugger
 * can stop in it.
 */
static bool parse_command(const char *command, int count, char **words)
{
	for (size_t i = 0; i < ARRAY_SIZE(seeded_kinds); i++)
		if (!strcmp(command, seeded_kinds[i].command))
			kind = &seeded_kinds[i];
	if (!count && !strcmp(command, "short-sweep"))
		stride = SHORT_SWEEP_STRIDE;
	else if (count > 2 || (kind ? !count : strcmp(command, "sweep") != 0))
		usage_error("wrong command or arguments: ", command);
	if (kind) {
		progress->current = parse_number(words[0], 0, INT64_MAX);
		progress->end =
			progress->current + (count == 2 ? parse_number(words[1], 1, INT64_MAX) : 1);
		return count == 1;
	}
	progress->current = count ? parse_number(words[0], 0, sweep_variants() - 1) : 0;
	progress->end = count ? progress->current + 1 : sweep_variants();
	progress->point = count == 2 ? parse_number(words[1], 0, INT32_MAX) : 0;
	return count == 2;
}

int main(int argc, char **argv)
{
	int first = parse_options(argc, argv);

	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	check_that(progress != MAP_FAILED, "mmap: %s", strerror(errno));
	totals = &progress->totals;
	sim_set_tracing(verbose);
	/*
	 * Without these, each run would return its memory to the kernel and the next would fault it
	 * in again.
	 */
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	if (!strcmp(argv[first], "scale") && argc == first + 2) {
		progress->runs++;
		scale_run(parse_number(argv[first + 1], 1, 65536));
	} else if (parse_command(argv[first], argc - first - 1, argv + first + 1)) {
		run_one();
	} else {
		return print_totals(run_series(argv[0]));
	}
	return print_totals(0);
}
