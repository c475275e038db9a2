/* Follows the host: reads the inventory again whenever it may have changed, and publishes it. */
#include <stdlib.h>
#include <string.h>

#include "transport/rdma/host.h"

/* One change comes as a burst of announcements. */
#define SETTLE_DELAY (10 * MILLISECONDS)
#define READ_SPACING (50 * MILLISECONDS)
/* The kernel fills a GID table some time after netlink has spoken, so look once more. */
#define SECOND_LOOK (300 * MILLISECONDS)
/* For doubts that nothing has announced. */
#define UNANNOUNCED_SPACING SECONDS
/* For a host whose announcements we cannot hear. */
#define DEAF_SPACING (5 * SECONDS)

/* Announcements that change no GID are passed on once a second, after a burst of this many. */
#define TELL_BURST 8

static struct rdma_host *host_of(struct monitor *monitor)
{
	return container_of(monitor, struct rdma_host, monitor);
}

static void plan_read(struct monitor *monitor, uint64_t delay, uint64_t spacing)
{
	struct loop *loop = host_of(monitor)->runtime->loops;
	uint64_t deadline = MAX(loop_now(loop) + delay, monitor->read_at + spacing);

	if (monitor->running && (!monitor->timer.armed || deadline < monitor->timer.deadline))
		loop_timer_at(loop, &monitor->timer, deadline);
}

void monitor_announce(struct rdma_host *host)
{
	host->monitor.announced = true;
	plan_read(&host->monitor, SETTLE_DELAY, READ_SPACING);
}

void snapshot_free(struct retired *retired)
{
	struct snapshot *snapshot = container_of(retired, struct snapshot, retired);

	gid_inventory_free(snapshot->inventory);
	free(snapshot);
}

/* Takes over the inventory, even if it fails. */
static struct snapshot *make_snapshot(struct rmsg_inventory *inventory)
{
	struct snapshot *snapshot = malloc(sizeof(*snapshot));

	if (snapshot)
		*snapshot =
			(struct snapshot){ .inventory = inventory, .retired.free = snapshot_free };
	else
		gid_inventory_free(inventory);
	return snapshot;
}

/* Only an open device announces that its port has become active, or has been given a LID or GID. */
static void listen_to(void *arg, const char *name)
{
	struct rdma_device *device;

	if (!device_open(arg, name, &device, NULL))
		device_release(device);
}

static void read_host(struct job *job)
{
	struct monitor *monitor = container_of(job, struct monitor, job);
	struct rdma_host *host = host_of(monitor);

	if (gid_inventory_read_host(&monitor->fresh, NULL))
		monitor->fresh = NULL;
	else
		gid_each_unready(monitor->fresh, host->runtime->conf, listen_to, host);
	if (monitor->fresh && cm_review_devices(host)) {
		gid_inventory_free(monitor->fresh);
		monitor->fresh = NULL;
	}
}

/*
 * An announcement that changed no GID may still have opened a path, so it ends every backoff. A
 * host that churns its routes or containers must not do that all the time.
 */
static bool may_tell(struct monitor *monitor)
{
	uint64_t now = loop_now(host_of(monitor)->runtime->loops);

	monitor->told_until = MAX(monitor->told_until, now);
	if (monitor->told_until - now >= TELL_BURST * SECONDS)
		return false;
	monitor->told_until += SECONDS;
	return true;
}

static void publish(struct rdma_host *host, struct snapshot *snapshot, bool announced)
{
	struct snapshot *old = atomic_exchange(&host->snapshot, snapshot);
	bool differs = gid_inventory_compare(old->inventory, snapshot->inventory, log_line,
					     &host->runtime->log);

	loop_retire(host->runtime->loops, &old->retired);
	devices_prune(host, snapshot->inventory);
	if (differs || (announced && may_tell(&host->monitor))) {
		host_review(host);
		host->changed(host->runtime);
	}
}

static void host_read(struct job *job)
{
	struct monitor *monitor = container_of(job, struct monitor, job);
	struct snapshot *snapshot = monitor->fresh ? make_snapshot(monitor->fresh) : NULL;

	monitor->reading = false;
	if (!snapshot) {
		monitor->announced |= monitor->reading_announced;
		plan_read(monitor, SECOND_LOOK, 0);
		return;
	}
	if (!monitor->running) {
		snapshot_free(&snapshot->retired);
		return;
	}
	publish(host_of(monitor), snapshot, monitor->reading_announced);
	if (monitor->announced)
		plan_read(monitor, 0, READ_SPACING);
	else if (monitor->reading_announced)
		plan_read(monitor, SECOND_LOOK, 0);
	else if (!monitor->watches[PLATFORM_WATCH_NETWORK].events ||
		 !monitor->watches[PLATFORM_WATCH_DEVICES].events)
		plan_read(monitor, DEAF_SPACING, 0);
}

static void begin_read(struct timer *timer)
{
	struct monitor *monitor = container_of(timer, struct monitor, timer);
	struct loop *loop = host_of(monitor)->runtime->loops;

	if (monitor->reading)
		return;
	monitor->reading = true;
	monitor->reading_announced = monitor->announced;
	monitor->announced = false;
	monitor->read_at = loop_now(loop);
	monitor->job = (struct job){ .work = read_host, .done = host_read };
	loop_submit(loop, &monitor->job);
}

static void hear(struct monitor *monitor, enum platform_watch what)
{
	if (platform_watch_drain(monitor->watches[what].fd, what))
		monitor_announce(host_of(monitor));
}

static void on_network(struct watch *watch, unsigned int events)
{
	(void)events;
	hear(container_of(watch, struct monitor, watches[PLATFORM_WATCH_NETWORK]),
	     PLATFORM_WATCH_NETWORK);
}

static void on_devices(struct watch *watch, unsigned int events)
{
	(void)events;
	hear(container_of(watch, struct monitor, watches[PLATFORM_WATCH_DEVICES]),
	     PLATFORM_WATCH_DEVICES);
}

static void start(struct post *post)
{
	struct monitor *monitor = container_of(post, struct monitor, start);
	struct runtime *runtime = host_of(monitor)->runtime;

	monitor->running = true;
	for (size_t i = 0; i < ARRAY_SIZE(monitor->watches); i++) {
		struct watch *watch = &monitor->watches[i];
		int code = watch->fd < 0 ? watch->fd :
					   loop_watch(runtime->loops, watch, RMSG_READABLE);

		if (code)
			log_write(
				&runtime->log, RMSG_LOG_WARNING,
				"cannot listen to netlink (%s), so a change of %s will be noticed "
				"only after some seconds",
				strerror(-code),
				i == PLATFORM_WATCH_NETWORK ? "address" : "device");
	}
	/* For what changed between the first read and the start of listening. */
	plan_read(monitor, SECOND_LOOK, 0);
}

static void stop(struct post *post)
{
	struct monitor *monitor = container_of(post, struct monitor, stop);
	struct rdma_host *host = host_of(monitor);
	struct loop *loop = host->runtime->loops;

	monitor->running = false;
	loop_timer_cancel(loop, &monitor->timer);
	for (size_t i = 0; i < ARRAY_SIZE(monitor->watches); i++) {
		loop_watch(loop, &monitor->watches[i], 0);
		if (monitor->watches[i].fd >= 0)
			platform_close(monitor->watches[i].fd);
	}
	devices_prune(host, NULL);
	host_review(host);
	runtime_release(host->runtime);
}

static void nudged(struct post *post)
{
	struct monitor *monitor = container_of(post, struct monitor, nudge);

	monitor->nudge_posted = false;
	plan_read(monitor, 0, UNANNOUNCED_SPACING);
	runtime_release(host_of(monitor)->runtime);
}

void monitor_nudge(struct rdma_host *host)
{
	if (atomic_exchange(&host->monitor.nudge_posted, true))
		return;
	runtime_hold(host->runtime);
	loop_post(host->runtime->loops, &host->monitor.nudge);
}

int monitor_start(struct rdma_host *host, struct rmsg_inventory *inventory)
{
	struct snapshot *snapshot = make_snapshot(inventory);

	if (!snapshot)
		return -ENOMEM;
	if (cm_review_devices(host)) {
		snapshot_free(&snapshot->retired);
		return -ENOMEM;
	}
	host->monitor = (struct monitor){
		.start.run = start,
		.stop.run = stop,
		.nudge.run = nudged,
		.timer.fire = begin_read,
		.watches = { [PLATFORM_WATCH_NETWORK] = { .ready = on_network,
							  .fd = platform_watch_open(
								  PLATFORM_WATCH_NETWORK) },
			     [PLATFORM_WATCH_DEVICES] = { .ready = on_devices,
							  .fd = platform_watch_open(
								  PLATFORM_WATCH_DEVICES) } },
	};
	host->memlock = platform_memlock_limit();
	host->snapshot = snapshot;
	runtime_hold(host->runtime);
	loop_post(host->runtime->loops, &host->monitor.start);
	return 0;
}

void monitor_stop(struct rdma_host *host)
{
	loop_post(host->runtime->loops, &host->monitor.stop);
}
