#include "transport/base/loop.h"

#include <time.h>

#include "transport/base/runtime.h"

/* Limits on one turn, so that no source of work can starve the others. */
#define POSTS_PER_TURN 1024
#define TIMERS_PER_TURN 1024
#define TASK_ROUNDS_PER_TURN 4

/* How long a detached job waits for a thread while the process is at its limit of threads. */
#define THREAD_TRIES 11
#define THREAD_RETRY_DELAY (20 * MILLISECONDS)

static void loop_on_waker(struct watch *watch, unsigned int events)
{
	(void)events;
	platform_waker_clear(watch->fd);
}

void loop_init(struct loop *loop, struct runtime *runtime, uint32_t index)
{
	*loop = (struct loop){
		.runtime = runtime,
		.index = index,
		.waker = { .ready = loop_on_waker, .fd = -1 },
	};
	CDS_INIT_LIST_HEAD(&loop->tasks);
	CDS_INIT_LIST_HEAD(&loop->pollers);
	rcu_queue_init(&loop->posts);
}

int loop_start(struct loop *loop, const struct rmsg_loop_ops *ops, void *arg)
{
	loop->owner = malloc(sizeof(*loop->owner));
	if (!loop->owner)
		return -ENOMEM;
	*loop->owner = (struct loop_owner){ .references = 1 };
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
	free(loop->watches.slots);
	free(loop->spinner);
	loop_owner_release(loop->owner);
	loop_init(loop, loop->runtime, loop->index);
}

struct loop_owner *loop_owner_retain(struct loop_owner *owner)
{
	atomic_fetch_add(&owner->references, 1);
	return owner;
}

void loop_owner_release(struct loop_owner *owner)
{
	if (owner && atomic_fetch_sub(&owner->references, 1) == 1)
		free(owner);
}

uint64_t loop_read_clock(struct loop *loop)
{
	loop->now = loop->ops.now ? loop->ops.now(loop->arg) : platform_now();
	return loop->now;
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

/*
 * No wake-up is lost: either this thread sees `asleep`, or the loop sees `posted` before it sleeps.
 */
void loop_post(struct loop *loop, struct post *post)
{
	rcu_queue_push(&loop->posts, &post->node);
	atomic_store(&loop->posted, true);
	if (atomic_load(&loop->asleep) && atomic_exchange(&loop->asleep, false))
		platform_waker_signal(loop->waker.fd);
}

int loop_watch(struct loop *loop, struct watch *watch, unsigned int events)
{
	int code;

	if (events == watch->events)
		return 0;
	code = fd_table_reserve(&loop->watches, (size_t)watch->fd);
	if (!code)
		code = loop->ops.watch(loop->arg, watch->fd, watch->events, events);
	if (code && events)
		return code;
	watch->events = events;
	loop->watches.slots[watch->fd] = events ? watch : NULL;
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
	/*
	 * A timer never fires in the turn that arms it, or one that rearms itself could run for
	 * ever.
	 */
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

void loop_poll(struct loop *loop, struct loop_poller *poller)
{
	if (poller->active)
		return;
	poller->active = true;
	cds_list_add_tail(&poller->entry, &loop->pollers);
	loop_schedule(loop);
}

void loop_poller_cancel(struct loop_poller *poller)
{
	if (poller->active)
		cds_list_del(&poller->entry);
	poller->active = false;
}

static void loop_finish_job(struct post *post)
{
	struct job *job = container_of(post, struct job, finished);
	struct runtime *runtime = job->loop->runtime;

	count_shared(&job->loop->counters, jobs, -1);
	job->done(job);
	runtime_release(runtime);
}

static void loop_run_job(struct platform_job *blocking)
{
	struct job *job = container_of(blocking, struct job, blocking);

	job->work(job);
}

static void loop_report_job(struct platform_job *blocking)
{
	struct job *job = container_of(blocking, struct job, blocking);

	loop_post(job->loop, &job->finished);
}

static void loop_prepare_job(struct loop *loop, struct job *job)
{
	job->loop = loop;
	job->blocking = (struct platform_job){ .run = loop_run_job,
					       .finish = loop_report_job,
					       .waits_for_network = job->waits_for_network };
	job->finished.run = loop_finish_job;
	count_shared(&loop->counters, jobs, 1);
	runtime_hold(loop->runtime);
}

void loop_submit(struct loop *loop, struct job *job)
{
	loop_prepare_job(loop, job);
	platform_jobs_submit(loop->runtime->jobs, &job->blocking);
}

/* A thread of the pool posts the result, because the context joins those before it frees a loop. */
static void loop_report_detached(struct platform_job *blocking)
{
	struct detached_job *detached = container_of(blocking, struct detached_job, job.blocking);

	if (atomic_exchange(&detached->settled, true)) {
		detached->abandoned(detached);
		return;
	}
	*blocking = (struct platform_job){ .finish = loop_report_job };
	platform_jobs_submit(detached->job.loop->runtime->jobs, blocking);
}

static void loop_start_detached(struct timer *retry)
{
	struct detached_job *detached = container_of(retry, struct detached_job, retry);
	struct platform_job *blocking = &detached->job.blocking;
	struct loop *loop = detached->job.loop;

	detached->settled = false;
	if (!platform_run_detached(blocking, detached->thread_name))
		return;
	detached->settled = true;
	if (--detached->tries_left) {
		loop_timer_after(loop, retry, THREAD_RETRY_DELAY);
		return;
	}
	blocking->finish = loop_report_job;
	platform_jobs_submit(loop->runtime->jobs, blocking);
}

void loop_submit_detached(struct loop *loop, struct detached_job *detached, const char *thread_name)
{
	loop_prepare_job(loop, &detached->job);
	detached->job.blocking.finish = loop_report_detached;
	detached->thread_name = thread_name;
	detached->tries_left = THREAD_TRIES;
	detached->retry.fire = loop_start_detached;
	loop_start_detached(&detached->retry);
}

bool loop_abandon(struct detached_job *detached)
{
	struct loop *loop = detached->job.loop;

	if (atomic_exchange(&detached->settled, true))
		return false;
	count_shared(&loop->counters, jobs, -1);
	runtime_release(loop->runtime);
	return true;
}

static void loop_begin_grace(struct loop *loop);

static void loop_await_grace(struct job *job)
{
	(void)job;
	rcu_wait_for_readers();
}

static void loop_end_grace(struct job *job)
{
	struct loop *loop = job->loop;
	struct retired *next;

	for (struct retired *retired = loop->in_grace; retired; retired = next) {
		next = retired->next;
		retired->free(retired);
	}
	loop->in_grace = NULL;
	loop_begin_grace(loop);
}

static void loop_begin_grace(struct loop *loop)
{
	if (loop->in_grace || !loop->retiring)
		return;
	loop->in_grace = loop->retiring;
	loop->retiring = NULL;
	loop->grace = (struct job){ .work = loop_await_grace, .done = loop_end_grace };
	loop_submit(loop, &loop->grace);
}

void loop_retire(struct loop *loop, struct retired *retired)
{
	retired->next = loop->retiring;
	loop->retiring = retired;
	loop_begin_grace(loop);
}

/*
 * A post that arrives meanwhile waits for the next turn. Otherwise a post that limits its own work
 * and then posts itself again would escape that limit.
 */
static void loop_run_posts(struct loop *loop)
{
	const struct cds_wfcq_node *last;

	atomic_store(&loop->posted, false);
	last = rcu_queue_last(&loop->posts);
	for (int i = 0; i < POSTS_PER_TURN; i++) {
		struct cds_wfcq_node *node = rcu_queue_pop(&loop->posts);
		bool is_last = node == last;
		struct post *post;

		/* A push that is still in progress will set `posted` when it finishes. */
		if (!node)
			return;
		post = container_of(node, struct post, node);
		post->run(post);
		if (is_last)
			return;
	}
	atomic_store(&loop->posted, true);
}

/* Timers that are left over are still due, so the loop does not sleep before the next turn. */
static void loop_run_timers(struct loop *loop)
{
	for (int i = 0; i < TIMERS_PER_TURN; i++) {
		struct timer *timer = loop->timers;

		if (!timer || timer->deadline > loop_now(loop))
			return;
		timer_heap_remove(&loop->timers, timer);
		timer->fire(timer);
	}
}

static void loop_run_tasks(struct loop *loop)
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

/* The list is stable here, because code that frees a poller always runs from a task. */
static void loop_run_pollers(struct loop *loop)
{
	struct loop_poller *poller;

	cds_list_for_each_entry(poller, &loop->pollers, entry)
		poller->poll(poller);
}

/*
 * Arms each poller and then polls it again, to catch work that arrived before it was armed. Returns
 * true if no poller found any work.
 */
static bool loop_arm_pollers(struct loop *loop)
{
	while (!cds_list_empty(&loop->pollers)) {
		struct loop_poller *poller =
			cds_list_first_entry(&loop->pollers, struct loop_poller, entry);

		poller->arm(poller);
		if (poller->poll(poller)) {
			loop_run_tasks(loop);
			return false;
		}
		loop_poller_cancel(poller);
	}
	return true;
}

static bool loop_keeps_polling(struct loop *loop)
{
	uint32_t polling_us = settings_peek(loop->runtime->settings.ms_async_rdma_polling_us);

	if (!polling_us || cds_list_empty(&loop->pollers))
		return false;
	if (loop->busy)
		loop->spin_until = loop_now(loop) + polling_us * MICROSECONDS;
	return loop_now(loop) < loop->spin_until &&
	       spin_limit_allows(&loop->spin_limit, loop_now(loop), loop->busy);
}

static int64_t loop_time_to_sleep(struct loop *loop)
{
	if (loop_keeps_polling(loop) || !cds_list_empty(&loop->tasks) || !loop_arm_pollers(loop) ||
	    !cds_list_empty(&loop->tasks))
		return 0;
	atomic_store(&loop->asleep, true);
	if (atomic_load(&loop->posted))
		return 0;
	if (!loop->timers)
		return -1;
	return (int64_t)(loop->timers->deadline - MIN(loop->timers->deadline, loop_now(loop)));
}

static void loop_enter(struct loop *loop)
{
	uintptr_t thread = platform_thread();

	atomic_store_explicit(&loop->thread, thread, memory_order_relaxed);
	atomic_store_explicit(&loop->owner->thread, thread, memory_order_relaxed);
	atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
	loop->now = 0;
}

static void loop_leave(struct loop *loop)
{
	atomic_store_explicit(&loop->owner->thread, 0, memory_order_relaxed);
	loop->now = 0;
}

FUSED int64_t loop_prepare(struct loop *loop)
{
	int64_t sleep;

	loop_enter(loop);
	loop->scheduled = true;
	if (atomic_load_explicit(&loop->posted, memory_order_relaxed))
		loop_run_posts(loop);
	loop_run_pollers(loop);
	loop_run_timers(loop);
	loop_run_tasks(loop);
	sleep = loop_time_to_sleep(loop);
	/* The library never spins in a loop that belongs to the application. */
	if (loop->spinner && loop->runtime->own_threads &&
	    loop->spinner->end_turn(loop->spinner, loop, sleep) &&
	    spin_limit_allows(&loop->spin_limit, loop_now(loop), loop->busy)) {
		atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
		sleep = 0;
	}
	loop->busy = false;
	loop->scheduled = false;
	loop_leave(loop);
	return sleep;
}

FUSED void loop_ready(struct loop *loop, int fd, unsigned int events)
{
	struct watch *watch = (size_t)fd < loop->watches.count ? loop->watches.slots[fd] : NULL;

	if (!watch || !(events & watch->events))
		return;
	loop_enter(loop);
	loop_schedule(loop);
	watch->ready(watch, events & watch->events);
	loop_leave(loop);
}

/* Reports every descriptor as ready. That is harmless, and unlike poll() it cannot fail. */
void loop_turn_unaided(struct loop *loop)
{
	if (loop_prepare(loop))
		nanosleep(&(struct timespec){ .tv_nsec = (long)MILLISECONDS }, NULL);
	for (size_t fd = 0; fd < loop->watches.count; fd++)
		loop_ready(loop, (int)fd, RMSG_READABLE | RMSG_WRITABLE);
}
