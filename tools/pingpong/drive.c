/* The client's main thread: sets the run up, watches the clock, and prints the result. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <event2/util.h>

#include "pingpong/client.h"
#include "pingpong/protocol.h"
#include "pingpong/result.h"

#define WATCH_SECONDS 0.5
/* Long enough for a lossless run to sit out a black hole and the longest default backoff. */
#define STALL_SECONDS 30.0
/* For the server to hear that the session is over. */
#define CLOSE_SECONDS 1.0

struct driver {
	struct daemon daemon;
	const struct plan *plan;
	struct client *client;
	struct rmsg_connection *connection;
	struct event *timer;
	struct event *news;
	double ready_timeout;
	double dialled_at;
	double done_at;
	bool winding_up;
	struct result result;
};

/* A server that has never answered, or that is known to be gone, gets less time. */
static double patience(const struct driver *driver, bool answered,
		       const struct rmsg_connection_status *status)
{
	bool refused = status->state != RMSG_STATE_OPEN && status->last_cause == RMSG_CAUSE_REFUSED;

	if (driver->plan->timeout > 0)
		return driver->plan->timeout;
	return answered && !refused ? fmax(STALL_SECONDS, driver->ready_timeout) :
				      driver->ready_timeout;
}

/* Returns the seconds left, or explains why there are none. */
static double check_progress(struct driver *driver)
{
	uint64_t progress = atomic_load(&driver->client->progress);
	struct rmsg_connection_status status;
	double limit, left;

	status_read(driver->connection, &status);
	limit = patience(driver, progress, &status);
	left = (progress ? seconds_of(progress) : driver->dialled_at) + limit - monotonic_seconds();
	/* An attempt that began with us times out with us: let it say why. */
	if (!progress && !status.last_cause && driver->plan->timeout <= 0)
		left += WATCH_SECONDS;
	if (left <= 0)
		snprintf(driver->result.error, sizeof(driver->result.error), "%s %s for %g s%s%s",
			 progress ? "no progress with" : "no answer from", driver->plan->address,
			 limit, status.last_error[0] ? ": " : "", status.last_error);
	return left;
}

static void wind_up(struct driver *driver)
{
	driver->winding_up =
		!rmsg_connection_call(driver->connection, client_wind_up, driver->client);
}

static double check_duration(struct driver *driver)
{
	uint64_t since = atomic_load(&driver->client->measuring_since);
	double left = seconds_of(since) + driver->plan->seconds - monotonic_seconds();

	if (!since || driver->plan->seconds <= 0 || driver->winding_up)
		return INFINITY;
	if (left > 0)
		return left;
	wind_up(driver);
	return INFINITY;
}

static void watch(evutil_socket_t fd, short what, void *arg)
{
	struct driver *driver = arg;
	eventfd_t count;
	double left;

	if (what & EV_READ)
		eventfd_read(fd, &count);
	if (atomic_load(&driver->client->done)) {
		if (driver->done_at <= 0)
			driver->done_at = monotonic_seconds();
		left = driver->done_at + CLOSE_SECONDS - monotonic_seconds();
	} else {
		left = fmin(check_progress(driver), check_duration(driver));
	}
	if (left <= 0 || atomic_load(&driver->client->closed))
		event_base_loopbreak(driver->daemon.base);
	else
		timer_set(driver->timer, fmin(left, WATCH_SECONDS));
}

static int dial(struct driver *driver, const struct rmsg_conf *conf)
{
	struct rmsg_peer peer = { .size = sizeof(peer),
				  .name = SERVER_TYPE,
				  .addresses = driver->plan->address };
	char name[RMSG_NAME_MAX];
	struct rmsg_messenger_attr attr = { .size = sizeof(attr),
					    .name = name,
					    .dispatcher = &client_dispatcher,
					    .dispatcher_arg = driver->client };
	struct rmsg_messenger *messenger;
	struct rmsg_error error = { "" };
	int err;

	/* Clients on different hosts can share a pid, but not this. */
	evutil_secure_rng_get_bytes(&driver->client->phase.id, sizeof(driver->client->phase.id));
	snprintf(name, sizeof(name), "%s.%08x", driver->plan->lossless ? LOSSLESS_TYPE : LOSSY_TYPE,
		 (unsigned int)driver->client->phase.id);
	err = rmsg_messenger_create(driver->daemon.context, &attr, &messenger, &error);
	if (!err && driver->plan->lossless)
		err = rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_LOSSLESS_CLIENT,
						&error);
	if (!err)
		err = rmsg_messenger_start(messenger, &error);
	if (!err)
		err = rmsg_region_register(driver->daemon.context, driver->client->pattern,
					   PATTERN_PERIOD + (size_t)driver->plan->sizes.max, NULL,
					   NULL, &driver->client->region);
	if (!err)
		err = rmsg_connect(messenger, &peer, &driver->connection, &error);
	if (!err)
		err = rmsg_connection_call(driver->connection, client_begin, driver->client);
	driver->dialled_at = monotonic_seconds();
	driver->ready_timeout = option_real(conf, "ms_connection_ready_timeout");
	return daemon_status(err, &error);
}

static int prepare(struct driver *driver)
{
	struct client *client = driver->client;
	uint64_t slots = 1;

	while (slots < client->plan.depth)
		slots *= 2;
	client->stamp_mask = slots - 1;
	client->stamps = calloc(slots, sizeof(*client->stamps));
	client->pattern = pattern_create(client->plan.sizes.max);
	client->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!client->stamps || !client->pattern || client->news < 0)
		return daemon_out_of_memory();
	driver->timer = evtimer_new(driver->daemon.base, watch, driver);
	driver->news =
		event_new(driver->daemon.base, client->news, EV_READ | EV_PERSIST, watch, driver);
	if (!driver->timer || !driver->news || event_add(driver->news, NULL))
		return daemon_out_of_memory();
	return 0;
}

static int run(struct driver *driver)
{
	struct result *result = &driver->result;
	struct client *client = driver->client;

	timer_set(driver->timer, 0);
	event_base_dispatch(driver->daemon.base);
	/* The first signal ends the run in order; a second does not wait for that. */
	if (driver->daemon.signalled && atomic_load(&client->progress) &&
	    !atomic_load(&client->closed)) {
		wind_up(driver);
		event_base_dispatch(driver->daemon.base);
	}
	result->stopped = monotonic_ns();
	status_read(driver->connection, &result->status);
	result->counters = counters_json(driver->daemon.context);
	daemon_stop_context(&driver->daemon);
	if (client->error[0])
		snprintf(result->error, sizeof(result->error), "%s", client->error);
	else if (!result->error[0] && !atomic_load(&client->done))
		snprintf(result->error, sizeof(result->error), "interrupted");
	return result_print(result, client, driver->daemon.json);
}

int pingpong_drive(const struct rmsg_conf *conf, bool json, const struct plan *plan)
{
	struct client *client = calloc(1, sizeof(*client));
	struct driver driver = { .plan = plan, .client = client };
	int status;

	if (!client)
		return daemon_out_of_memory();
	client->plan = *plan;
	client->news = -1;
	status = daemon_open(&driver.daemon, json);
	if (!status)
		status = prepare(&driver);
	if (!status)
		status = daemon_start_context(&driver.daemon, conf);
	if (!status)
		status = dial(&driver, conf);
	if (!status)
		status = run(&driver);
	rmsg_connection_release(driver.connection);
	json_decref(driver.result.counters);
	event_dispose(driver.timer);
	event_dispose(driver.news);
	daemon_close(&driver.daemon);
	if (client->news >= 0)
		close(client->news);
	rmsg_region_release(client->region);
	free(client->stamps);
	free(client->pattern);
	free(client);
	return status;
}
