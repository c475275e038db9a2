#include "transport/base/driver.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

#include "transport/base/settings.h"
#include "transport/base/thread.h"

/* While spinning, the descriptors are looked at this often and no more: it takes a system call. */
#define SPIN_IO_INTERVAL (50 * MICROSECONDS)
/* A socket that has had so many reads in a row is read again without asking epoll first. */
#define STREAK_MIN 16

struct driver {
	struct loop *loop;
	struct event_base *base;
	bool own_base;
	/* The next call of loop_prepare(). `deadline` is 0 while it is not pending. */
	struct event *turn;
	uint64_t deadline;
	/*
	 * In its own base, `turn` waits for this timer descriptor. A timeout would have the kernel
	 * set and cancel a timer around every sleep, which is to say for every message.
	 */
	int timer_fd;
	/* When the descriptors were last looked at in a spin. */
	uint64_t last_io;
	/* By descriptor. */
	struct event **events;
	size_t slots;
	pthread_t thread;
	bool spawned;
	bool quit;
	struct post quitting;
};

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
	const struct driver *driver = arg;

	loop_ready(driver->loop, fd,
		   (what & EV_READ ? RMSG_READABLE : 0U) | (what & EV_WRITE ? RMSG_WRITABLE : 0U));
}

static int make_slot(struct driver *driver, size_t fd)
{
	size_t slots = MAX(2 * fd, 64);
	struct event **events;

	if (fd < driver->slots)
		return 0;
	events = realloc(driver->events, slots * sizeof(struct event *));
	if (!events)
		return -ENOMEM;
	memset(events + driver->slots, 0, (slots - driver->slots) * sizeof(struct event *));
	driver->events = events;
	driver->slots = slots;
	return 0;
}

static int watch(void *arg, int fd, unsigned int before, unsigned int events)
{
	struct driver *driver = arg;
	int what = (events & RMSG_READABLE ? EV_READ : 0) | (events & RMSG_WRITABLE ? EV_WRITE : 0);
	struct event *event = NULL;

	if (events) {
		if (make_slot(driver, (size_t)fd))
			return -ENOMEM;
		event = event_new(driver->base, fd, (short)(what | EV_PERSIST), on_ready, driver);
		if (!event)
			return -ENOMEM;
		if (event_add(event, NULL)) {
			event_free(event);
			return -ENOMEM;
		}
	}
	if (before)
		event_free(driver->events[fd]);
	driver->events[fd] = event;
	return 0;
}

/* A timer that fires early costs one turn, so a later deadline leaves the pending one alone. */
static void wake_after(struct driver *driver, uint64_t nanoseconds)
{
	uint64_t microseconds = (nanoseconds + MICROSECONDS - 1) / MICROSECONDS;
	const struct timeval delay = { .tv_sec = (time_t)(microseconds / 1000000),
				       .tv_usec = (suseconds_t)(microseconds % 1000000) };
	uint64_t deadline = nanoseconds ? driver->loop->timers->deadline : 1;

	if (driver->deadline && driver->deadline <= deadline)
		return;
	driver->deadline = deadline;
	if (driver->own_base)
		timerfd_settime(
			driver->timer_fd, 0,
			&(struct itimerspec){ .it_value = { delay.tv_sec, delay.tv_usec * 1000 } },
			NULL);
	else
		event_add(driver->turn, &delay);
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
	struct driver *driver = arg;
	int64_t sleep;

	(void)what;
	driver->deadline = 0;
	if (driver->own_base) {
		platform_waker_clear(fd);
		return;
	}
	sleep = loop_prepare(driver->loop);
	if (sleep >= 0)
		wake_after(driver, (uint64_t)sleep);
}

/* libevent 2.1 has no hook before it sleeps, but an active event runs after those already active.
 */
static void schedule(void *arg)
{
	const struct driver *driver = arg;

	event_active(driver->turn, EV_TIMEOUT, 0);
}

/* Between looks at every descriptor, it leaves the devices to be polled, or reads one socket. */
static void spin(struct driver *driver)
{
	struct loop *loop = driver->loop;
	bool polls = !cds_list_empty(&loop->pollers);
	bool reads = loop->tcp_message_at && loop->tcp_streak >= STREAK_MIN;

	if (!(polls || reads) || loop_now(loop) - driver->last_io >= SPIN_IO_INTERVAL) {
		driver->last_io = loop_now(loop);
		event_base_loop(driver->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	} else if (!polls) {
		loop_ready(loop, loop->tcp_fd, RMSG_READABLE);
	}
}

static void *run(void *arg)
{
	struct driver *driver = arg;

	for (;;) {
		int64_t sleep = loop_prepare(driver->loop);

		if (driver->quit)
			return NULL;
		if (sleep && loop_stays_awake(driver->loop))
			sleep = 0;
		if (sleep > 0)
			wake_after(driver, (uint64_t)sleep);
		if (sleep)
			event_base_loop(driver->base, EVLOOP_ONCE);
		else
			spin(driver);
	}
}

static struct event_base *make_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_NO_CACHE_TIME);
	base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

/* libevent ends the process if a new base cannot have its three descriptors, so look first. */
static int check_descriptors(void)
{
	int fds[5];
	int code = 0;
	size_t count = 0;

	while (count < ARRAY_SIZE(fds) && (code = platform_waker_open()) >= 0)
		fds[count++] = code;
	while (count)
		platform_close(fds[--count]);
	return MIN(code, 0);
}

int driver_make_base(struct event_base **base)
{
	int code = check_descriptors();

	if (code)
		return code;
	*base = make_base();
	return *base ? 0 : -ENOMEM;
}

static int make_turn(struct driver *driver)
{
	if (!driver->base)
		return -ENOMEM;
	if (!driver->own_base) {
		driver->turn = event_new(driver->base, -1, 0, on_turn, driver);
		return driver->turn ? 0 : -ENOMEM;
	}
	driver->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (driver->timer_fd < 0)
		return -errno;
	driver->turn =
		event_new(driver->base, driver->timer_fd, EV_READ | EV_PERSIST, on_turn, driver);
	return driver->turn && !event_add(driver->turn, NULL) ? 0 : -ENOMEM;
}

int driver_create(struct loop *loop, struct event_base *base, struct driver **out)
{
	const struct rmsg_loop_ops ops = { .watch = watch, .schedule = base ? schedule : NULL };
	int code = base ? 0 : check_descriptors();
	struct driver *driver;

	if (code)
		return code;
	driver = calloc(1, sizeof(*driver));
	if (!driver)
		return -ENOMEM;
	driver->loop = loop;
	driver->own_base = !base;
	driver->base = base ? base : make_base();
	driver->timer_fd = -1;
	code = make_turn(driver);
	if (!code)
		code = loop_start(loop, &ops, driver);
	if (code)
		driver_destroy(driver);
	else
		*out = driver;
	return code;
}

int driver_spawn(struct driver *driver)
{
	char name[16];
	int code;

	snprintf(name, sizeof(name), "rmsg-worker-%u", driver->loop->index % 100);
	code = thread_start(&driver->thread, name, run, driver);
	driver->spawned = !code;
	return code;
}

static void quit(struct post *post)
{
	container_of(post, struct driver, quitting)->quit = true;
}

void driver_join(struct driver *driver)
{
	if (!driver->spawned)
		return;
	driver->quitting.run = quit;
	loop_post(driver->loop, &driver->quitting);
	pthread_join(driver->thread, NULL);
	driver->spawned = false;
}

void driver_destroy(struct driver *driver)
{
	loop_finish(driver->loop);
	if (driver->turn)
		event_free(driver->turn);
	if (driver->timer_fd >= 0)
		platform_close(driver->timer_fd);
	if (driver->own_base && driver->base)
		event_base_free(driver->base);
	free(driver->events);
	free(driver);
}
