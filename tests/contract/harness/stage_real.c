/*
 * The kernel's sockets and devices. The clock is the stage's own: it follows the real one, less the
 * time for which a busy machine kept the test waiting.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

#include "tests/contract/harness/stage.h"

#define PLAYERS_MAX 8
#define EVENTS_PER_TURN 32
#define NAP_MAX (5 * MS)
#define NAP_IN_A_HURRY (MS / 2)
#define TICK_MAX (10 * MS)

struct player {
	bool in_use;
	int epoll;
	unsigned int watched;
	struct rmsg_context *context;
	/* When rmsg_loop_prepare() wants to be called again. */
	uint64_t due;
};

const char stage_usage[] = "tcp, seqpacket or rdma:ADDRESS,ADDRESS";

static struct player players[PLAYERS_MAX];
static size_t last_turn;
static uint64_t now = 1000 * SECONDS;
static uint64_t real_now;

static uint64_t read_real_clock(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECONDS + (uint64_t)time.tv_nsec;
}

static void tick(void)
{
	uint64_t before = real_now;

	real_now = read_real_clock();
	now += MIN(real_now - before, TICK_MAX);
}

uint64_t stage_now(void)
{
	return now;
}

/* libibverbs loads its drivers at first use, which is slow under emulation. */
void stage_prepare(const char *name)
{
	struct rmsg_inventory *inventory;

	if (!strncmp(name, "rdma:", 5) && !rmsg_inventory_read_host(&inventory, NULL))
		rmsg_inventory_destroy(inventory);
}

const struct backend *stage_begin(const char *name, uint64_t seed)
{
	static char addresses[2][48];
	static struct backend backend = { .ms_type = "async+posix",
					  .address = { addresses[0], addresses[1] },
					  .patience = 30 * SECONDS };
	unsigned int pid = (unsigned int)getpid();

	(void)seed;
	real_now = read_real_clock();
	if (sscanf(name, "rdma:%47[^,],%47s", addresses[0], addresses[1]) == 2) {
		backend.transport = "rdma";
		backend.ms_type = "async+rdma";
		backend.reads = true;
		return &backend;
	}
	/* Loopback addresses of its own, so that no other test takes a port that this one frees. */
	for (unsigned int side = 0; side < 2; side++)
		snprintf(addresses[side], sizeof(addresses[side]), "127.%u.%u.%u",
			 64 + 64 * side + (pid >> 16), pid >> 8 & 255, pid & 255);
	backend.transport = name;
	return !strcmp(name, "tcp") || !strcmp(name, "seqpacket") ? &backend : NULL;
}

void stage_end(void)
{
	for (size_t i = 0; i < PLAYERS_MAX; i++)
		check(!players[i].in_use);
}

static int watch(void *arg, int fd, unsigned int before, unsigned int events)
{
	struct player *player = arg;
	struct epoll_event event = { .events = (events & RMSG_READABLE ? EPOLLIN : 0U) |
					       (events & RMSG_WRITABLE ? EPOLLOUT : 0U),
				     .data.fd = fd };
	int change = !events ? EPOLL_CTL_DEL : before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (epoll_ctl(player->epoll, change, fd, &event))
		fail("watching %d for %u, after %u: %s", fd, events, before, strerror(errno));
	player->watched += !before;
	player->watched -= !events;
	return 0;
}

static uint64_t read_clock(void *arg)
{
	(void)arg;
	return now;
}

struct player *player_create(enum side side, const char *name, struct rmsg_context_attr *attr)
{
	static const struct rmsg_loop_ops ops = { .size = sizeof(ops),
						  .watch = watch,
						  .now = read_clock };
	struct player *player = players;

	(void)side;
	(void)name;
	while (player->in_use)
		check(++player < players + PLAYERS_MAX);
	*player = (struct player){ .in_use = true, .epoll = epoll_create1(EPOLL_CLOEXEC) };
	check_at_least(player->epoll, 0);
	attr->loop_ops = &ops;
	attr->loop_arg = player;
	return player;
}

void player_run(struct player *player, struct rmsg_context *context)
{
	player->context = context;
	player->due = 0;
}

void player_enter(struct player *player)
{
	player->due = 0;
}

void player_leave(void)
{
}

void player_destroy(struct player *player)
{
	check_equal(player->watched, 0);
	close(player->epoll);
	*player = (struct player){ 0 };
}

static void take_turn(struct player *player)
{
	struct epoll_event events[EVENTS_PER_TURN];
	int count = epoll_wait(player->epoll, events, EVENTS_PER_TURN, 0);
	int64_t sleep;

	for (int i = 0; i < count; i++) {
		uint32_t ready = events[i].events;

		rmsg_loop_ready(player->context, events[i].data.fd,
				(ready & ~(uint32_t)EPOLLOUT ? RMSG_READABLE : 0U) |
					(ready & ~(uint32_t)EPOLLIN ? RMSG_WRITABLE : 0U));
	}
	sleep = rmsg_loop_prepare(player->context);
	player->due = sleep < 0 ? UINT64_MAX : now + (uint64_t)sleep;
}

/* A job takes real time on another thread. A jump would make it look like a timeout. */
static bool awaits_a_job(void)
{
	for (size_t i = 0; i < PLAYERS_MAX; i++) {
		uint64_t jobs = 0;

		if (players[i].context)
			check_ok(rmsg_context_counter(players[i].context, "jobs", &jobs));
		if (jobs)
			return true;
	}
	return false;
}

bool stage_step(uint64_t deadline, bool hurry)
{
	struct pollfd fds[PLAYERS_MAX];
	struct timespec nap = { 0 };
	uint64_t due = deadline;

	if (now >= deadline)
		return false;
	for (size_t i = 0; i < PLAYERS_MAX; i++) {
		fds[i] = (struct pollfd){ players[i].context ? players[i].epoll : -1, POLLIN, 0 };
		if (players[i].context)
			due = MIN(due, players[i].due);
	}
	if (due > now)
		nap.tv_nsec = (long)MIN(due - now, hurry ? NAP_IN_A_HURRY : NAP_MAX);
	if (!ppoll(fds, PLAYERS_MAX, &nap, NULL) && hurry && due > now && !awaits_a_job()) {
		now = due;
		real_now = read_real_clock();
	} else {
		tick();
	}
	for (size_t i = 1; i <= PLAYERS_MAX; i++) {
		size_t turn = (last_turn + i) % PLAYERS_MAX;

		if (players[turn].context && (fds[turn].revents || players[turn].due <= now)) {
			last_turn = turn;
			take_turn(&players[turn]);
			break;
		}
	}
	return true;
}
