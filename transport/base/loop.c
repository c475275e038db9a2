#include "transport/base/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "transport/base/runtime.h"

/* Bounds on one turn, so that no source of work can keep the loop from the others. */
#define POSTS_PER_TURN 1024
#define TASK_ROUNDS_PER_TURN 4

static void waker_ready(struct watch *watch, unsigned int events)
{
	(void)events;
	platform_waker_clear(watch->fd);
}

void loop_init(struct loop *loop, struct runtime *runtime, uint32_t index)
{
	*loop = (struct loop){
		.runtime = runtime,
		.index = index,
		.waker = { .ready = waker_ready, .fd = -1 },
	};
	CDS_INIT_LIST_HEAD(&loop->tasks);
	CDS_INIT_LIST_HEAD(&loop->pollers);
	rcu_queue_init(&loop->posts);
}

int loop_start(struct loop *loop, const struct rmsg_loop_ops *ops, void *arg)
{
	loop->ops = *ops;
	loop->arg = arg;
	loop->random = platform_random();
	loop->asleep = true;
	loop->waker.fd = platform_waker_open();
	return loop->waker.fd < 0 ? loop->waker.fd : loop_watch(loop, &loop->waker, RMSG_READABLE);
}

void loop_finish(struct loop *loop)
{
	if (loop->waker.fd >= 0) {
		loop_watch(loop, &loop->waker, 0);
		platform_close(loop->waker.fd);
	}
	free(loop->watches);
	free(loop->scratch);
	loop_init(loop, loop->runtime, loop->index);
}

uint64_t loop_read_clock(struct loop *loop)
{
	loop->now = loop->ops.now ? loop->ops.now(loop->arg) : platform_now();
	return loop->now;
}

uint8_t *loop_scratch(struct loop *loop)
{
	if (!loop->scratch)
		loop->scratch = malloc(LOOP_SCRATCH_SIZE);
	return loop->scratch;
}

/* SplitMix64. */
uint64_t loop_random(struct loop *loop)
{
	uint64_t z = loop->random += 0x9e3779b97f4a7c15;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}

void loop_schedule(struct loop *loop)
{
	if (loop->scheduled)
		return;
	loop->scheduled = true;
	if (loop->ops.schedule)
		loop->ops.schedule(loop->arg);
}

/* Either this sees `asleep`, or the loop sees `posted` after setting it. */
void loop_post(struct loop *loop, struct post *post)
{
	rcu_queue_push(&loop->posts, &post->node);
	atomic_store(&loop->posted, true);
	if (atomic_load(&loop->asleep) && atomic_exchange(&loop->asleep, false))
		platform_waker_signal(loop->waker.fd);
}

static int make_slot(struct loop *loop, size_t fd)
{
	size_t slots = MAX(2 * fd, 64);
	struct watch **watches;

	if (fd < loop->watch_slots)
		return 0;
	watches = realloc(loop->watches, slots * sizeof(struct watch *));
	if (!watches)
		return -ENOMEM;
	memset(watches + loop->watch_slots, 0,
	       (slots - loop->watch_slots) * sizeof(struct watch *));
	loop->watches = watches;
	loop->watch_slots = slots;
	return 0;
}

int loop_watch(struct loop *loop, struct watch *watch, unsigned int events)
{
	int code;

	if (events == watch->events)
		return 0;
	code = make_slot(loop, (size_t)watch->fd);
	if (!code)
		code = loop->ops.watch(loop->arg, watch->fd, watch->events, events);
	if (code && events)
		return code;
	watch->events = events;
	loop->watches[watch->fd] = events ? watch : NULL;
	return 0;
}

void loop_timer_cancel(struct loop *loop, struct timer *timer)
{
	if (timer->armed)
		timer_heap_remove(&loop->timers, timer);
}

void loop_timer_at(struct loop *loop, struct timer *timer, uint64_t deadline)
{
	loop_timer_cancel(loop, timer);
	/* Never in this turn, or a timer that arms itself could run for ever. */
	timer->deadline = MAX(deadline, loop_now(loop) + 1);
	timer_heap_insert(&loop->timers, timer);
	loop_schedule(loop);
}

void loop_timer_after(struct loop *loop, struct timer *timer, uint64_t delay)
{
	loop_timer_at(loop, timer, loop_now(loop) + delay);
}

void loop_timer_from_now(struct loop *loop, struct timer *timer, uint64_t delay)
{
	loop_timer_at(loop, timer, loop_read_clock(loop) + MIN(delay, LOOP_DELAY_MAX));
}

void loop_poll(struct loop *loop, struct poller *poller)
{
	if (poller->active)
		return;
	poller->active = true;
	cds_list_add_tail(&poller->entry, &loop->pollers);
	loop_schedule(loop);
}

void poller_cancel(struct poller *poller)
{
	if (poller->active)
		cds_list_del(&poller->entry);
	poller->active = false;
}

static void finish_job(struct post *post)
{
	struct job *job = container_of(post, struct job, finished);
	struct runtime *runtime = job->loop->runtime;

	count_shared(&job->loop->counters, jobs, -1);
	job->done(job);
	runtime_release(runtime);
}

static void run_job(struct platform_job *blocking)
{
	struct job *job = container_of(blocking, struct job, blocking);

	job->work(job);
	loop_post(job->loop, &job->finished);
}

void loop_submit(struct loop *loop, struct job *job)
{
	job->loop = loop;
	job->blocking.run = run_job;
	job->finished.run = finish_job;
	count_shared(&loop->counters, jobs, 1);
	runtime_hold(loop->runtime);
	platform_jobs_submit(loop->runtime->jobs, &job->blocking);
}

static void begin_grace(struct loop *loop);

static void wait_out_grace(struct job *job)
{
	(void)job;
	rcu_wait_for_readers();
}

static void end_grace(struct job *job)
{
	struct loop *loop = job->loop;
	struct retired *next;

	for (struct retired *retired = loop->in_grace; retired; retired = next) {
		next = retired->next;
		retired->free(retired);
	}
	loop->in_grace = NULL;
	begin_grace(loop);
}

static void begin_grace(struct loop *loop)
{
	if (loop->in_grace || !loop->retiring)
		return;
	loop->in_grace = loop->retiring;
	loop->retiring = NULL;
	loop->grace = (struct job){ .work = wait_out_grace, .done = end_grace };
	loop_submit(loop, &loop->grace);
}

void loop_retire(struct loop *loop, struct retired *retired)
{
	retired->next = loop->retiring;
	loop->retiring = retired;
	begin_grace(loop);
}

static void run_posts(struct loop *loop)
{
	atomic_store(&loop->posted, false);
	for (int i = 0; i < POSTS_PER_TURN; i++) {
		struct cds_wfcq_node *node = rcu_queue_pop(&loop->posts);
		struct post *post;

		/* A push that is half done will set `posted` when it is whole. */
		if (!node)
			return;
		post = container_of(node, struct post, node);
		post->run(post);
	}
	atomic_store(&loop->posted, true);
}

static void run_timers(struct loop *loop)
{
	while (loop->timers && loop->timers->deadline <= loop_now(loop)) {
		struct timer *timer = loop->timers;

		timer_heap_remove(&loop->timers, timer);
		timer->fire(timer);
	}
}

static void run_tasks(struct loop *loop)
{
	for (int i = 0; i < TASK_ROUNDS_PER_TURN && !cds_list_empty(&loop->tasks); i++) {
		CDS_LIST_HEAD(round);

		cds_list_splice(&loop->tasks, &round);
		CDS_INIT_LIST_HEAD(&loop->tasks);
		while (!cds_list_empty(&round)) {
			struct task *task = cds_list_first_entry(&round, struct task, entry);

			task_cancel(task);
			task->run(task);
		}
	}
}

/* Polling cancels no poller: whatever frees one is deferred to a task. */
static void run_pollers(struct loop *loop)
{
	struct poller *poller;

	cds_list_for_each_entry(poller, &loop->pollers, entry)
		poller->poll(poller);
}

/* Polls once more after arming, for what arrived in between. Returns whether all was quiet. */
static bool arm_pollers(struct loop *loop)
{
	while (!cds_list_empty(&loop->pollers)) {
		struct poller *poller = cds_list_first_entry(&loop->pollers, struct poller, entry);

		poller->arm(poller);
		if (poller->poll(poller)) {
			run_tasks(loop);
			return false;
		}
		poller_cancel(poller);
	}
	return true;
}

static bool keeps_spinning(struct loop *loop)
{
	uint64_t polling = settings_peek(loop->runtime->settings.rdma.polling);

	if (!polling || cds_list_empty(&loop->pollers))
		return false;
	if (loop->busy)
		loop->spin_until = loop_now(loop) + polling;
	return loop_now(loop) < loop->spin_until;
}

bool loop_stays_awake(struct loop *loop)
{
	uint64_t polling = settings_peek(loop->runtime->settings.tcp_polling);

	if (!loop->tcp_message_at || loop_read_clock(loop) - loop->tcp_message_at >= polling) {
		loop->tcp_message_at = 0;
		return false;
	}
	atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
	return true;
}

static int64_t time_to_sleep(struct loop *loop)
{
	if (keeps_spinning(loop) || !cds_list_empty(&loop->tasks) || !arm_pollers(loop) ||
	    !cds_list_empty(&loop->tasks))
		return 0;
	atomic_store(&loop->asleep, true);
	if (atomic_load(&loop->posted))
		return 0;
	if (!loop->timers)
		return -1;
	return loop->timers->deadline > loop_now(loop) ?
		       (int64_t)(loop->timers->deadline - loop_now(loop)) :
		       0;
}

static void enter(struct loop *loop)
{
	atomic_store_explicit(&loop->thread, platform_thread(), memory_order_relaxed);
	atomic_store_explicit(&loop->running, true, memory_order_relaxed);
	atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
	loop->now = 0;
}

static void leave(struct loop *loop)
{
	atomic_store_explicit(&loop->running, false, memory_order_relaxed);
	loop->now = 0;
}

int64_t loop_prepare(struct loop *loop)
{
	int64_t sleep;

	enter(loop);
	loop->scheduled = true;
	if (atomic_load_explicit(&loop->posted, memory_order_relaxed))
		run_posts(loop);
	run_pollers(loop);
	run_timers(loop);
	run_tasks(loop);
	sleep = time_to_sleep(loop);
	if (loop->used_tcp && loop->busy)
		loop->tcp_message_at = loop_now(loop);
	loop->busy = loop->used_tcp = false;
	loop->scheduled = false;
	leave(loop);
	return sleep;
}

void loop_ready(struct loop *loop, int fd, unsigned int events)
{
	struct watch *watch = (size_t)fd < loop->watch_slots ? loop->watches[fd] : NULL;

	if (!watch || !(events & watch->events))
		return;
	enter(loop);
	loop_schedule(loop);
	watch->ready(watch, events & watch->events);
	leave(loop);
}

/* Reporting a descriptor that is not ready does no harm, and this way nothing can fail. */
void loop_turn_unaided(struct loop *loop)
{
	if (loop_prepare(loop))
		nanosleep(&(struct timespec){ .tv_nsec = (long)MILLISECONDS }, NULL);
	for (size_t fd = 0; fd < loop->watch_slots; fd++)
		loop_ready(loop, (int)fd, RMSG_READABLE | RMSG_WRITABLE);
}
