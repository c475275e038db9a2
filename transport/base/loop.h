/*
 * One worker's share of an event loop: watches, timers and deferred work, on top of whichever loop
 * really waits (struct rmsg_loop_ops). Only loop_post() may be called from another thread.
 */
#ifndef TRANSPORT_BASE_LOOP_H
#define TRANSPORT_BASE_LOOP_H

#include <rmsg/loop.h>

#include "common/util.h"
#include "transport/base/counters.h"
#include "transport/base/platform.h"
#include "transport/base/rcu.h"
#include "transport/base/timer_heap.h"

struct runtime;

/* Runs at the end of the turn, once however often it was deferred. */
struct task {
	void (*run)(struct task *task);
	struct cds_list_head entry;
	bool queued;
};

/* Runs once on the loop that it is posted to, in the order of posting. */
struct post {
	void (*run)(struct post *post);
	struct cds_wfcq_node node;
};

struct watch {
	void (*ready)(struct watch *watch, unsigned int events);
	int fd;
	unsigned int events;
};

/* Something to poll on every turn, for as long as the loop spins. */
struct poller {
	/* Returns whether it found work. */
	bool (*poll)(struct poller *poller);
	/* Asks for a wake-up through some descriptor, since polling is about to stop. */
	void (*arm)(struct poller *poller);
	struct cds_list_head entry;
	bool active;
};

/* `work` runs on another thread and may block; `done` then runs on the loop. */
struct job {
	void (*work)(struct job *job);
	void (*done)(struct job *job);
	struct loop *loop;
	struct platform_job blocking;
	struct post finished;
};

/* `free` runs on the loop, once no RCU reader can still see the object. */
struct retired {
	void (*free)(struct retired *retired);
	struct retired *next;
};

struct loop {
	struct runtime *runtime;
	uint32_t index;
	struct rmsg_loop_ops ops;
	void *arg;
	/* Known once the loop has run. */
	_Atomic uintptr_t thread;
	/* Inside loop_prepare() or loop_ready(). */
	atomic_bool running;
	/* loop_prepare() will be called before the next sleep. */
	bool scheduled;
	/* 0 when the clock must be read again. */
	uint64_t now;
	/* In this turn: messages have moved; a TCP link has. */
	bool busy;
	bool used_tcp;
	uint64_t spin_until;
	/* When a message last crossed a TCP link, or 0 if that was too long ago to matter. */
	uint64_t tcp_message_at;
	/* The socket that was read last, and how many times in a row. */
	int tcp_fd;
	uint64_t tcp_streak;
	uint64_t random;
	struct cds_list_head tasks;
	struct cds_list_head pollers;
	struct timer *timers;
	struct watch **watches;
	size_t watch_slots;
	struct retired *retiring;
	struct retired *in_grace;
	struct job grace;
	uint8_t *scratch;
	struct counters counters;
	struct rcu_queue posts;
	atomic_bool posted;
	atomic_bool asleep;
	struct watch waker;
};

void loop_init(struct loop *loop, struct runtime *runtime, uint32_t index);
int loop_start(struct loop *loop, const struct rmsg_loop_ops *ops, void *arg);
/* Undoes loop_start(), even one that failed. */
void loop_finish(struct loop *loop);
int64_t loop_prepare(struct loop *loop);
void loop_ready(struct loop *loop, int fd, unsigned int events);
/* Both, with a short sleep between, for winding up a loop that nobody else will run. */
void loop_turn_unaided(struct loop *loop);

uint64_t loop_read_clock(struct loop *loop);

/* The time, as of this turn. */
static inline uint64_t loop_now(struct loop *loop)
{
	return loop->now ? loop->now : loop_read_clock(loop);
}

#define LOOP_SCRATCH_SIZE ((size_t)544 * 1024)

/* Memory that the loop's links take turns with. NULL if there is none to be had. */
uint8_t *loop_scratch(struct loop *loop);

/* Not for secrets. */
uint64_t loop_random(struct loop *loop);

/* Messages are moving, so more are likely soon: keep polling for ms_async_rdma_polling_us. */
static inline void loop_note_traffic(struct loop *loop)
{
	loop->busy = true;
}

/* After a turn: true, and no sleep must follow, if TCP had a message within ms_tcp_polling_us. */
bool loop_stays_awake(struct loop *loop);

static inline void loop_note_tcp_read(struct loop *loop, int fd)
{
	loop->used_tcp = true;
	loop->tcp_streak = fd == loop->tcp_fd ? loop->tcp_streak + 1 : 0;
	loop->tcp_fd = fd;
}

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

/* Sets the events of `watch->fd`, 0 to stop. Stopping cannot fail. */
int loop_watch(struct loop *loop, struct watch *watch, unsigned int events);

void loop_timer_at(struct loop *loop, struct timer *timer, uint64_t deadline);
void loop_timer_after(struct loop *loop, struct timer *timer, uint64_t delay);
/* About 36 years, so that no deadline overflows. */
#define LOOP_DELAY_MAX (UINT64_C(1) << 60)
/* For an application's delay: any length, and by the clock rather than the turn. From a post. */
void loop_timer_from_now(struct loop *loop, struct timer *timer, uint64_t delay);
void loop_timer_cancel(struct loop *loop, struct timer *timer);

/* Polls until the loop has armed the poller and then found nothing. */
void loop_poll(struct loop *loop, struct poller *poller);
void poller_cancel(struct poller *poller);

/* The job holds the runtime until `done` has returned. It cannot be cancelled. */
void loop_submit(struct loop *loop, struct job *job);

void loop_retire(struct loop *loop, struct retired *retired);

#endif
