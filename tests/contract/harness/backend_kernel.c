/*
 * The backend on the kernel's sockets and devices. Its clock follows the real clock, but leaves out
 * the time for which a busy machine kept the test waiting.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

#include "tests/contract/harness/backend.h"

#define RUNLOOPS_MAX 8
#define EVENTS_PER_TURN 32
#define SLEEP_MAX (5 * MS)
#define SLEEP_WHILE_FAST (MS / 2)
#define TICK_MAX (10 * MS)

struct runloop {
	bool in_use;
	int epoll;
	unsigned int watched;
	struct rmsg_context *context;
	/* When rmsg_loop_prepare() wants to be called again. */
	uint64_t due;
};

const char backend_usage[] = "tcp, seqpacket or rdma:ADDRESS,ADDRESS";

static struct runloop runloops[RUNLOOPS_MAX];
static size_t last_turn;
static uint64_t now = 1000 * SECONDS;
static uint64_t real_now;

static uint64_t read_real_clock(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECONDS + (uint64_t)time.tv_nsec;
}

static void advance_clock(void)
{
	uint64_t before = real_now;

	real_now = read_real_clock();
	now += MIN(real_now - before, TICK_MAX);
}

uint64_t backend_now(void)
{
	return now;
}

/* libibverbs loads its drivers at first use, which is slow under emulation. */
void backend_prepare(const char *name)
{
	struct rmsg_inventory *inventory;

	if (!strncmp(name, "rdma:", 5) && !rmsg_inventory_read_host(&inventory, NULL))
		rmsg_inventory_destroy(inventory);
}

const struct backend *backend_begin(const char *name, uint64_t seed)
{
	static char addresses[2][48];
	static struct backend backend = { .ms_type = "async+posix",
					  .address = { addresses[0], addresses[1] },
					  .wait_limit = 30 * SECONDS };
	unsigned int pid = (unsigned int)getpid();

	(void)seed;
	real_now = read_real_clock();
	if (sscanf(name, "rdma:%47[^,],%47s", addresses[0], addresses[1]) == 2) {
		backend.transport = "rdma";
		backend.ms_type = "async+rdma";
		backend.reads = true;
		return &backend;
	}
	/*
	 * The test uses loopback addresses of its own, so that no other test takes a port that it
	 * frees.
	 */
	for (unsigned int side = 0; side < 2; side++)
		snprintf(addresses[side], sizeof(addresses[side]), "127.%u.%u.%u",
			 64 + 64 * side + (pid >> 16), pid >> 8 & 255, pid & 255);
	backend.transport = name;
	return !strcmp(name, "tcp") || !strcmp(name, "seqpacket") ? &backend : NULL;
}

void backend_end(void)
{
	for (size_t i = 0; i < RUNLOOPS_MAX; i++)
		check(!runloops[i].in_use);
}

static int runloop_watch(void *arg, int fd, unsigned int before, unsigned int events)
{
	struct runloop *runloop = arg;
	struct epoll_event event = { .events = (events & RMSG_READABLE ? EPOLLIN : 0U) |
					       (events & RMSG_WRITABLE ? EPOLLOUT : 0U),
				     .data.fd = fd };
	int change = !events ? EPOLL_CTL_DEL : before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (epoll_ctl(runloop->epoll, change, fd, &event))
		fatal("watching %d for %u, after %u: %s", fd, events, before, strerror(errno));
	runloop->watched += !before;
	runloop->watched -= !events;
	return 0;
}

static uint64_t read_clock(void *arg)
{
	(void)arg;
	return now;
}

struct runloop *runloop_create(enum side side, const char *name, struct rmsg_context_attr *attr)
{
	static const struct rmsg_loop_ops ops = { .size = sizeof(ops),
						  .watch = runloop_watch,
						  .now = read_clock };
	struct runloop *runloop = runloops;

	(void)side;
	(void)name;
	while (runloop->in_use)
		check(++runloop < runloops + RUNLOOPS_MAX);
	*runloop = (struct runloop){ .in_use = true, .epoll = epoll_create1(EPOLL_CLOEXEC) };
	check_at_least(runloop->epoll, 0);
	attr->loop_ops = &ops;
	attr->loop_arg = runloop;
	return runloop;
}

void runloop_run(struct runloop *runloop, struct rmsg_context *context)
{
	runloop->context = context;
	runloop->due = 0;
}

void runloop_enter(struct runloop *runloop)
{
	runloop->due = 0;
}

void runloop_leave(void)
{
}

void runloop_destroy(struct runloop *runloop)
{
	check_equal(runloop->watched, 0);
	close(runloop->epoll);
	*runloop = (struct runloop){ 0 };
}

static void runloop_iterate(struct runloop *runloop)
{
	struct epoll_event events[EVENTS_PER_TURN];
	int count = epoll_wait(runloop->epoll, events, EVENTS_PER_TURN, 0);
	int64_t sleep;

	for (int i = 0; i < count; i++) {
		uint32_t ready = events[i].events;

		rmsg_loop_ready(runloop->context, events[i].data.fd,
				(ready & ~(uint32_t)EPOLLOUT ? RMSG_READABLE : 0U) |
					(ready & ~(uint32_t)EPOLLIN ? RMSG_WRITABLE : 0U));
	}
	sleep = rmsg_loop_prepare(runloop->context);
	runloop->due = sleep < 0 ? UINT64_MAX : now + (uint64_t)sleep;
}

/* A job and a device take real time, so fast-forwarding past either would look like a timeout. */
static bool awaits_real_work(void)
{
	for (size_t i = 0; i < RUNLOOPS_MAX; i++) {
		const struct rmsg_context *context = runloops[i].context;

		if (context &&
		    (test_counter(context, "jobs") || test_counter(context, "rdma_qps_sending")))
			return true;
	}
	return false;
}

bool backend_step(uint64_t deadline, bool fast_forward)
{
	struct pollfd fds[RUNLOOPS_MAX];
	struct timespec pause_for = { 0 };
	uint64_t due = deadline;

	if (now >= deadline)
		return false;
	for (size_t i = 0; i < RUNLOOPS_MAX; i++) {
		fds[i] = (struct pollfd){ runloops[i].context ? runloops[i].epoll : -1, POLLIN, 0 };
		if (runloops[i].context)
			due = MIN(due, runloops[i].due);
	}
	if (due > now)
		pause_for.tv_nsec =
			(long)MIN(due - now, fast_forward ? SLEEP_WHILE_FAST : SLEEP_MAX);
	if (!ppoll(fds, RUNLOOPS_MAX, &pause_for, NULL) && fast_forward && due > now &&
	    !awaits_real_work()) {
		now = due;
		real_now = read_real_clock();
	} else {
		advance_clock();
	}
	for (size_t i = 1; i <= RUNLOOPS_MAX; i++) {
		size_t turn = (last_turn + i) % RUNLOOPS_MAX;

		if (runloops[turn].context && (fds[turn].revents || runloops[turn].due <= now)) {
			last_turn = turn;
			runloop_iterate(&runloops[turn]);
			break;
		}
	}
	return true;
}
