/*
 * A worker's event loop: descriptor watches, timers, pollers and deferred work. It never waits by
 * itself. libevent or the application's loop does the waiting, through struct rmsg_loop_ops. A turn
 * is one call of loop_prepare().
 *
 * Only loop_post() and the functions that read or count the owner may be called from another
 * thread.
 */
#pragma once

#include <rmsg/loop.h>

#include "common/util.h"
#include "transport/base/counters.h"
#include "transport/base/fd_table.h"
#include "transport/base/latency.h"
#include "transport/base/platform.h"
#include "transport/base/rcu.h"
#include "transport/base/spin_limit.h"
#include "transport/base/timer_heap.h"

struct loop;
struct runtime;

/* A task runs once at the end of the turn, however many times it was deferred. */
struct task {
	void (*run)(struct task *task);
	struct cds_list_head entry;
	bool queued;
};

/* A post runs once on the loop to which it was posted. Posts run in order. */
struct post {
	void (*run)(struct post *post);
	struct cds_wfcq_node node;
};

struct watch {
	void (*ready)(struct watch *watch, unsigned int events);
	int fd;
	unsigned int events;
};

/* A source of work, such as a completion queue, that is polled on every turn while it is active. */
struct loop_poller {
	/* Returns whether it found work. */
	bool (*poll)(struct loop_poller *poller);
	/* Requests a wake-up through a descriptor, because polling is about to stop. */
	void (*arm)(struct loop_poller *poller);
	struct cds_list_head entry;
	bool active;
};

/*
 * Keeps a worker thread awake on behalf of a transport whose events arrive on descriptors, and so
 * need no struct loop_poller. A loop has at most one spinner. It must be the start of a block from
 * malloc(), which loop_finish() frees.
 */
struct loop_spinner {
	/* Runs at the end of every turn, and returns whether the thread should skip its sleep. */
	bool (*end_turn)(struct loop_spinner *spinner, struct loop *loop, bool would_sleep);

	/* A descriptor so busy that the thread may read it without asking epoll first, or -1. */
	int hot_fd;
};

/* `work` runs on another thread and may block; `done` then runs on the loop. */
struct job {
	void (*work)(struct job *job);
	void (*done)(struct job *job);
	/* `work` may wait for a neighbour or a peer that does not answer. */
	bool waits_for_network;
	struct loop *loop;
	struct platform_job blocking;
	struct post finished;
};

/* A job that may wait for a peer for minutes, and that the loop need not wait for. */
struct detached_job {
	struct job job;
	/* Runs after `work` on its thread, in place of `done`. The context may be gone by then. */
	void (*abandoned)(struct detached_job *detached);
	/* The work has ended or has been abandoned. Whichever comes first counts. */
	atomic_bool settled;
	const char *thread_name;
	/* Runs between two attempts to start the thread. */
	struct timer retry;
	uint32_t tries_left;
};

/* `free` runs on the loop, once no RCU reader can still see the object. */
struct retired {
	void (*free)(struct retired *retired);
	struct retired *next;
};

/*
 * Says which thread is running a loop at this moment. Between two calls no thread owns the loop,
 * because the application may make the next call on another thread. The struct is counted apart
 * from the loop, so that a handle can still read it after the context has been destroyed.
 */
struct loop_owner {
	/* The thread that is inside loop_prepare() or loop_ready(), or 0. */
	_Atomic uintptr_t thread;
	atomic_size_t references;
};

struct loop {
	struct runtime *runtime;
	uint32_t index;
	struct rmsg_loop_ops ops;
	void *arg;
	/* The thread that last ran the loop, or 0. */
	_Atomic uintptr_t thread;
	/* NULL until loop_start(). */
	struct loop_owner *owner;
	/* loop_prepare() will be called before the next sleep. */
	bool scheduled;
	/* The cached time, or 0 if the clock must be read again. */
	uint64_t now;
	/* Messages have been sent or received in this turn. */
	bool busy;
	/* The pollers are polled without sleeping until this time. */
	uint64_t spin_until;
	struct loop_spinner *spinner;
	struct spin_limit spin_limit;
	uint64_t random;
	struct cds_list_head tasks;
	struct cds_list_head pollers;
	struct timer *timers;
	/* The struct watch of each descriptor. */
	struct fd_table watches;
	/* Retired objects that wait for the next RCU grace period, and for the current one. */
	struct retired *retiring;
	struct retired *in_grace;
	struct job grace;
	struct counters counters;
	struct latency_histograms latencies;
	struct rcu_queue posts;
	atomic_bool posted;
	atomic_bool asleep;
	struct watch waker;
};

void loop_init(struct loop *loop, struct runtime *runtime, uint32_t index);
int loop_start(struct loop *loop, const struct rmsg_loop_ops *ops, void *arg);
/* Undoes loop_start(), even if that failed. */
void loop_finish(struct loop *loop);
/* Runs one turn. Returns how many nanoseconds the caller may sleep, or -1 for no limit. */
int64_t loop_prepare(struct loop *loop);
void loop_ready(struct loop *loop, int fd, unsigned int events);
/* Runs a turn, sleeps briefly and services every watch. It drains a loop that nothing else runs. */
void loop_turn_unaided(struct loop *loop);

struct loop_owner *loop_owner_retain(struct loop_owner *owner);
void loop_owner_release(struct loop_owner *owner);

static inline bool loop_owner_is_caller(const struct loop_owner *owner)
{
	return atomic_load_explicit(&owner->thread, memory_order_relaxed) == platform_thread();
}

static inline bool loop_is_running(const struct loop *loop)
{
	return loop->owner && loop->owner->thread;
}

uint64_t loop_read_clock(struct loop *loop);

/* Returns the time, reading the clock at most once per turn. */
static inline uint64_t loop_now(struct loop *loop)
{
	return loop->now ? loop->now : loop_read_clock(loop);
}

/* Returns a pseudo-random number that is not suitable for secrets. */
uint64_t loop_random(struct loop *loop);

/* Records that a message was sent or received, which starts the period of busy polling. */
static inline void loop_note_traffic(struct loop *loop)
{
	loop->busy = true;
}

/* Makes sure that another turn runs before the thread sleeps. */
void loop_schedule(struct loop *loop);

static inline void loop_defer(struct loop *loop, struct task *task)
{
	if (task->queued)
		return;
	task->queued = true;
	cds_list_add_tail(&task->entry, &loop->tasks);
	if (!loop->scheduled)
		loop_schedule(loop);
}

static inline void task_cancel(struct task *task)
{
	if (task->queued)
		cds_list_del(&task->entry);
	task->queued = false;
}

void loop_post(struct loop *loop, struct post *post);

/* Sets the events to watch on `watch->fd`. Passing 0 stops the watch, and cannot fail. */
int loop_watch(struct loop *loop, struct watch *watch, unsigned int events);

void loop_timer_at(struct loop *loop, struct timer *timer, uint64_t deadline);
void loop_timer_after(struct loop *loop, struct timer *timer, uint64_t delay);
/* About 36 years, so that no deadline overflows. */
#define LOOP_DELAY_MAX (UINT64_C(1) << 60)
/*
 * Arms a timer for the application, from a post. The delay may have any length, and is measured
 * from a fresh reading of the clock.
 */
void loop_timer_from_now(struct loop *loop, struct timer *timer, uint64_t delay);
void loop_timer_cancel(struct loop *loop, struct timer *timer);

/* Activates the poller. It stays active until the loop has armed it and then found no work. */
void loop_poll(struct loop *loop, struct loop_poller *poller);
void loop_poller_cancel(struct loop_poller *poller);

/* The job holds the runtime until `done` has returned. It cannot be cancelled. */
void loop_submit(struct loop *loop, struct job *job);
/* Gives the job a thread of its own. If several tries start none, it becomes an ordinary job. */
void loop_submit_detached(struct loop *loop, struct detached_job *detached,
			  const char *thread_name);
/*
 * If this returns true, the job belongs to its thread from now on, and `done` will not run. It
 * returns false if the job has no thread of its own, or has finished.
 */
bool loop_abandon(struct detached_job *detached);

void loop_retire(struct loop *loop, struct retired *retired);
