/* The world's life, its virtual clock and its randomness. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/world/world.h"

/* Longer than any teardown deadline of the library's. */
#define STOP_LIMIT (120 * SIM_S)

struct world world;

static bool tracing;

/* A binary heap, from index 1. Events due together fire in the order that they were set. */
static struct {
	struct due {
		uint64_t at;
		uint64_t order;
		struct event *event;
	} * entries;
	size_t count;
	size_t capacity;
	uint64_t order;
} heap;

static bool earlier(const struct due *a, const struct due *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void put(size_t place, struct due due)
{
	heap.entries[place] = due;
	due.event->place = place;
}

static void settle(size_t place, struct due due)
{
	for (; place > 1 && earlier(&due, &heap.entries[place / 2]); place /= 2)
		put(place, heap.entries[place / 2]);
	for (size_t child; (child = place * 2) <= heap.count; place = child) {
		if (child < heap.count && earlier(&heap.entries[child + 1], &heap.entries[child]))
			child++;
		if (!earlier(&heap.entries[child], &due))
			break;
		put(place, heap.entries[child]);
	}
	put(place, due);
}

void event_after(struct event *event, uint64_t delay)
{
	struct due due = { world.now + delay, heap.order++, event };

	if (event->place) {
		if (due.at < heap.entries[event->place].at)
			settle(event->place, due);
		return;
	}
	if (++heap.count >= heap.capacity) {
		heap.capacity = heap.count * 2;
		heap.entries = world_resize(heap.entries, heap.capacity * sizeof(due));
	}
	settle(heap.count, due);
}

void event_cancel(struct event *event)
{
	size_t place = event->place;

	if (!place)
		return;
	event->place = 0;
	if (place != heap.count--)
		settle(place, heap.entries[heap.count + 1]);
}

struct event *event_next(uint64_t within)
{
	return heap.count && heap.entries[1].at <= world.now + within ? heap.entries[1].event :
									NULL;
}

uint64_t sim_now(void)
{
	return world.now;
}

bool sim_step(void)
{
	struct event *event;

	if (process_entered())
		sim_fail("the world was stepped before sim_leave()");
	if (!heap.count)
		return false;
	event = heap.entries[1].event;
	world.now = heap.entries[1].at;
	world.stats.steps++;
	event_cancel(event);
	event->fire(event);
	return true;
}

bool sim_run_until(bool (*done)(void *arg), void *arg, uint64_t limit)
{
	uint64_t end = world.now + limit;

	while (!done || !done(arg)) {
		if (!event_next(end - world.now)) {
			world.now = end;
			return false;
		}
		sim_step();
	}
	return true;
}

void sim_run_for(uint64_t ns)
{
	sim_run_until(NULL, NULL, ns);
}

/* SplitMix64: a seed must give the same run with any C library. */
uint64_t world_random(void)
{
	uint64_t z = world.random += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

uint64_t sim_between(uint64_t low, uint64_t high)
{
	return low + world_random() % (high - low + 1);
}

bool sim_one_in(uint64_t n)
{
	return n && world_random() % n == 0;
}

static void print(const char *prefix, const char *format, va_list args) PRINTF(2, 0);

static void print(const char *prefix, const char *format, va_list args)
{
	const struct sim_process *process = process_entered();
	char text[4096];

	vsnprintf(text, sizeof(text), format, args);
	fprintf(stderr, "%4" PRIu64 ".%06" PRIu64 " %-8s %s%s\n", world.now / SIM_S,
		world.now % SIM_S / SIM_US, process ? process->name : "-", prefix, text);
}

void sim_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print("FAILED: ", format, args);
	va_end(args);
	fflush(stdout);
	abort();
}

void sim_set_tracing(bool on)
{
	tracing = on;
}

void sim_trace(const char *format, ...)
{
	va_list args;

	if (!tracing)
		return;
	va_start(args, format);
	print("", format, args);
	va_end(args);
}

const struct sim_stats *sim_stats(void)
{
	return &world.stats;
}

void sim_allow_rnr(void)
{
	world.rnr_allowed = true;
}

void sim_begin(uint64_t seed)
{
	world = (struct world){ .random = seed };
	world.random = world_random();
	world.latency = sim_between(2, 50) * SIM_US;
	CDS_INIT_LIST_HEAD(&world.networks);
	CDS_INIT_LIST_HEAD(&world.hosts);
	CDS_INIT_LIST_HEAD(&world.processes);
}

static bool all_stopped(void *arg)
{
	(void)arg;
	return !world.running;
}

void sim_end(void)
{
	struct sim_process *process;
	struct sim_process *next;

	cds_list_for_each_entry(process, &world.processes, in_world)
		sim_process_stop(process);
	sim_run_until(all_stopped, NULL, STOP_LIMIT);
	cds_list_for_each_entry_safe(process, next, &world.processes, in_world)
		process_free(process);
	network_free();
	if (heap.count)
		sim_fail("%zu events outlived the world", heap.count);
}
