/* The platform interface, apart from sockets (tcp.c) and page allocation (memory.c). */
#include "transport/base/platform.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/world/world.h"

/* How often a job that waits for a peer tries again, like TCP. */
#define JOB_RECHECK_DELAY SIM_S

struct watch {
	struct fd fd;
	enum platform_watch what;
	enum platform_change change;
	struct cds_list_head in_host;
};

struct waiting_job {
	struct event event;
	struct platform_jobs *jobs;
	struct platform_job *job;
	struct cds_list_head in_jobs;
	bool has_run;
	void (*finish)(struct platform_job *job);
	/* What job_takes() and job_awaits_path() have said. */
	uint64_t duration;
	const struct sim_nic *near;
	const struct sim_nic *far;
	uint64_t gives_up_at;
};

static struct waiting_job *running_job;

/* No simulated time passes inside a call. */
void platform_sleep(uint64_t ns)
{
	(void)ns;
	abort();
}

uint64_t platform_now(void)
{
	const struct sim_process *process = process_entered();

	return world.now + (process ? process->host->boot_offset : 0);
}

uint64_t platform_random(void)
{
	return world_random();
}

uintptr_t platform_thread(void)
{
	return (uintptr_t)process_entered() + process_thread();
}

bool platform_yield(void)
{
	return process_entered()->shares_core;
}

const volatile bool *platform_fork_guard_create(void)
{
	bool *guard = malloc(sizeof(*guard));

	if (guard)
		*guard = true;
	return guard;
}

void platform_fork_guard_destroy(const volatile bool *guard)
{
	free((void *)guard);
}

uint64_t platform_memlock_limit(void)
{
	return process_current()->memlock;
}

void platform_close(int fd)
{
	struct fd *own = fd_find(fd);

	if (own->kind == FD_VERBS)
		fatal("descriptor %d belongs to verbs, and was closed directly", fd);
	if (own->kind == FD_SOCKET || own->kind == FD_LISTENER) {
		tcp_close(own);
		return;
	}
	if (own->kind == FD_WATCH)
		cds_list_del(&container_of(own, struct watch, fd)->in_host);
	fd_close(own);
	world_free(own);
}

int platform_set_nonblocking(int fd)
{
	fd_find(fd)->blocking = false;
	return 0;
}

int platform_waker_open(void)
{
	if (process_call_fails(SIM_CALL_SYSTEM, "eventfd"))
		return -EMFILE;
	return fd_open(sim_alloc(sizeof(struct fd)), FD_WAKER);
}

void platform_waker_signal(int fd)
{
	fd_set_ready(fd_expect(fd, FD_WAKER), RMSG_READABLE);
}

void platform_waker_clear(int fd)
{
	fd_set_ready(fd_expect(fd, FD_WAKER), 0);
}

int platform_lookup(const char *name, bool v4, struct host_addresses *found)
{
	struct ip_addr *addr = found->addrs;
	const struct sim_host *host;

	*found = (struct host_addresses){ .count = 1, .preferred = 1 };
	if (process_call_fails(SIM_CALL_SYSTEM, "a name look-up"))
		return -ENOENT;
	if (!ip_parse(name, addr))
		return 0;
	if (!strcmp(name, "localhost"))
		return ip_parse(v4 ? "127.0.0.1" : "::1", addr);
	cds_list_for_each_entry(host, &world.hosts, in_world)
		if (host->nic_count && !strcmp(host->name, name))
			return ip_parse(host->nics[0]->first_address, addr);
	return -ENOENT;
}

int platform_watch_open(enum platform_watch what)
{
	struct watch *watch;

	if (process_call_fails(SIM_CALL_SYSTEM, "opening netlink"))
		return -EMFILE;
	watch = sim_alloc(sizeof(*watch));
	watch->what = what;
	cds_list_add_tail(&watch->in_host, &process_current()->host->watches);
	return fd_open(&watch->fd, FD_WATCH);
}

enum platform_change platform_watch_drain(int fd, enum platform_watch what)
{
	struct watch *watch = container_of(fd_expect(fd, FD_WATCH), struct watch, fd);
	enum platform_change change = watch->change;

	if (watch->what != what)
		fatal("descriptor %d watches another kind of change", fd);
	watch->change = PLATFORM_CHANGE_NONE;
	fd_set_ready(&watch->fd, 0);
	return change;
}

static void watches_raise(struct sim_host *host, int what, enum platform_change change)
{
	struct watch *watch;

	cds_list_for_each_entry(watch, &host->watches, in_host) {
		if ((int)watch->what != what)
			continue;
		watch->change = MAX(watch->change, change);
		fd_set_ready(&watch->fd, RMSG_READABLE);
	}
}

void watches_announce(struct sim_host *host, int what)
{
	watches_raise(host, what, PLATFORM_CHANGE_OTHER);
}

void sim_host_change_route(struct sim_host *host)
{
	watches_raise(host, PLATFORM_WATCH_NETWORK, PLATFORM_CHANGE_ROUTES);
}

int platform_jobs_create(struct platform_jobs **out)
{
	struct platform_jobs *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->process = process_current();
	CDS_INIT_LIST_HEAD(&made->waiting);
	*out = made;
	return 0;
}

void job_takes(uint64_t ns)
{
	if (running_job)
		running_job->duration += ns;
}

void job_check_may_wait(const char *call)
{
	if (running_job && !running_job->job->waits_for_network)
		fatal("%s waits for the network, and would hold up the jobs that do not", call);
}

void job_awaits_path(const struct sim_nic *near, const struct sim_nic *far, uint64_t limit)
{
	if (!running_job)
		return;
	job_check_may_wait("an iWARP connect");
	running_job->near = near;
	running_job->far = far;
	running_job->gives_up_at = world.now + limit;
}

static bool job_is_blocked(const struct waiting_job *waiting)
{
	return world.now < waiting->gives_up_at &&
	       !(network_passes(waiting->near, waiting->far, SIM_RDMA) &&
		 network_passes(waiting->far, waiting->near, SIM_RDMA));
}

static void job_run(struct waiting_job *waiting)
{
	waiting->has_run = true;
	waiting->finish = waiting->job->finish;
	running_job = waiting;
	process_enter(waiting->jobs->process, THREAD_JOB);
	if (waiting->job->run)
		waiting->job->run(waiting->job);
	sim_leave();
	running_job = NULL;
}

static void job_finish(struct waiting_job *waiting)
{
	event_cancel(&waiting->event);
	cds_list_del(&waiting->in_jobs);
	if (!waiting->has_run)
		job_run(waiting);
	process_enter(waiting->jobs->process, THREAD_JOB);
	if (waiting->finish)
		waiting->finish(waiting->job);
	sim_leave();
	world_free(waiting);
}

static void run_job(struct event *event)
{
	struct waiting_job *waiting = container_of(event, struct waiting_job, event);
	uint64_t delay = 0;

	if (!waiting->has_run) {
		job_run(waiting);
		delay = waiting->duration;
	}
	if (job_is_blocked(waiting))
		delay = JOB_RECHECK_DELAY;
	if (delay)
		event_after(event, delay);
	else
		job_finish(waiting);
}

void platform_jobs_submit(struct platform_jobs *jobs, struct platform_job *job)
{
	struct waiting_job *waiting = sim_alloc(sizeof(*waiting));
	uint64_t longest = MAX(jobs->process->job_delay, 300 * SIM_US);

	*waiting = (struct waiting_job){ .event.fire = run_job, .jobs = jobs, .job = job };
	cds_list_add_tail(&waiting->in_jobs, &jobs->waiting);
	event_after(&waiting->event, sim_between(SIM_US, longest));
}

int platform_run_detached(struct platform_job *job, const char *thread_name)
{
	if (process_call_fails(SIM_CALL_SYSTEM | SIM_CALL_THREAD, thread_name))
		return -EAGAIN;
	platform_jobs_submit(&process_current()->detached, job);
	return 0;
}

void jobs_finish(struct platform_jobs *jobs)
{
	while (!cds_list_empty(&jobs->waiting))
		job_finish(cds_list_first_entry(&jobs->waiting, struct waiting_job, in_jobs));
}

void platform_jobs_destroy(struct platform_jobs *jobs)
{
	jobs_finish(jobs);
	free(jobs);
}
