#include "pingpong/runner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <event2/util.h>

#include "conf/option_names.h"
#include "daemon.h"
#include "options.h"
#include "pingpong/client.h"
#include "pingpong/protocol.h"
#include "pingpong/result.h"
#include "stats_json.h"

#define WATCH_SECONDS 0.5
/* This lets a lossless run survive a black hole followed by the longest default backoff. */
#define STALL_SECONDS 30.0
/* How long to wait for the close to reach the server. */
#define CLOSE_SECONDS 1.0

struct runner {
	struct daemon daemon;
	const struct plan *plan;
	struct client *client;
	struct rmsg_connection *connection;
	struct event *timer;
	struct event *wake;
	double ready_timeout;
	double dialed_at;
	double done_at;
	bool stopping;
	struct result result;
};

/* The timeout is shorter if the server has never answered, or is refusing connections. */
static double runner_timeout(const struct runner *runner, bool answered,
			     const struct rmsg_connection_status *status)
{
	bool refused = status->state != RMSG_STATE_OPEN && status->last_cause == RMSG_CAUSE_REFUSED;

	if (runner->plan->timeout > 0)
		return runner->plan->timeout;
	return answered && !refused ? fmax(STALL_SECONDS, runner->ready_timeout) :
				      runner->ready_timeout;
}

/* Returns the seconds left before the timeout. If none are left, it also sets the error. */
static double runner_check_progress(struct runner *runner)
{
	uint64_t progress = atomic_load(&runner->client->progress);
	struct rmsg_connection_status status;
	double limit, left;

	connection_status_read(runner->connection, &status);
	limit = runner_timeout(runner, progress, &status);
	left = (progress ? ns_to_seconds(progress) : runner->dialed_at) + limit -
	       monotonic_seconds();
	/*
	 * The library's first connection attempt times out at the same moment. Wait a little
	 * longer, so that its error can be reported.
	 */
	if (!progress && !status.last_cause && runner->plan->timeout <= 0)
		left += WATCH_SECONDS;
	if (left <= 0)
		snprintf(runner->result.error, sizeof(runner->result.error), "%s %s for %g s%s%s",
			 progress ? "no progress with" : "no link to", runner->plan->address, limit,
			 status.last_error[0] ? ": " : "", status.last_error);
	return left;
}

static void runner_stop_sending(struct runner *runner)
{
	runner->stopping =
		!rmsg_connection_call(runner->connection, client_stop_sending, runner->client);
}

static double runner_check_duration(struct runner *runner)
{
	uint64_t since = atomic_load(&runner->client->measuring_since);
	double left = ns_to_seconds(since) + runner->plan->seconds - monotonic_seconds();

	if (!since || runner->plan->seconds <= 0 || runner->stopping)
		return INFINITY;
	if (left > 0)
		return left;
	runner_stop_sending(runner);
	return INFINITY;
}

static void runner_on_event(evutil_socket_t fd, short what, void *arg)
{
	struct runner *runner = arg;
	eventfd_t count;
	double left;

	if (what & EV_READ)
		eventfd_read(fd, &count);
	if (atomic_load(&runner->client->done)) {
		if (runner->done_at <= 0)
			runner->done_at = monotonic_seconds();
		left = runner->done_at + CLOSE_SECONDS - monotonic_seconds();
	} else {
		left = fmin(runner_check_progress(runner), runner_check_duration(runner));
	}
	if (left <= 0 || atomic_load(&runner->client->closed))
		event_base_loopbreak(runner->daemon.base);
	else
		timer_set(runner->timer, fmin(left, WATCH_SECONDS));
}

static int runner_connect(struct runner *runner, const struct rmsg_conf *conf)
{
	struct rmsg_peer peer = { .size = sizeof(peer),
				  .name = runner->plan->peer_name ? runner->plan->peer_name :
								    SERVER_TYPE,
				  .addresses = runner->plan->address };
	char name[RMSG_NAME_MAX];
	struct rmsg_messenger_attr attr = { .size = sizeof(attr),
					    .name = name,
					    .dispatcher = &client_dispatcher,
					    .dispatcher_arg = runner->client };
	struct rmsg_messenger *messenger;
	struct rmsg_error error = { "" };
	int err;

	/* Use a random run ID, because clients on different hosts can have the same pid. */
	evutil_secure_rng_get_bytes(&runner->client->phase.id, sizeof(runner->client->phase.id));
	snprintf(name, sizeof(name), "%s.%08x", runner->plan->lossless ? LOSSLESS_TYPE : LOSSY_TYPE,
		 (unsigned int)runner->client->phase.id);
	name_from_entity_key(conf, name);
	err = rmsg_messenger_create(runner->daemon.context, &attr, &messenger, &error);
	if (!err && runner->plan->lossless)
		err = rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_LOSSLESS_CLIENT,
						&error);
	if (!err)
		err = rmsg_messenger_start(messenger, &error);
	if (!err)
		err = rmsg_region_register(runner->daemon.context, runner->client->pattern,
					   PATTERN_PERIOD + (size_t)runner->plan->sizes.max, NULL,
					   NULL, &runner->client->region);
	if (!err)
		err = rmsg_connect(messenger, &peer, &runner->connection, &error);
	if (!err)
		err = rmsg_connection_call(runner->connection, client_begin, runner->client);
	runner->dialed_at = monotonic_seconds();
	runner->ready_timeout = option_real(conf, OPT_ms_connection_ready_timeout);
	return cli_status_from_error(err, &error);
}

static int runner_prepare(struct runner *runner)
{
	struct client *client = runner->client;
	uint64_t slots = 1;

	while (slots < client->plan.depth)
		slots *= 2;
	client->send_times_mask = slots - 1;
	client->send_times = calloc(slots, sizeof(*client->send_times));
	client->pattern = pattern_create(client->plan.sizes.max);
	client->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!client->send_times || !client->pattern || client->wake_fd < 0)
		return daemon_out_of_memory();
	runner->timer = evtimer_new(runner->daemon.base, runner_on_event, runner);
	runner->wake = event_new(runner->daemon.base, client->wake_fd, EV_READ | EV_PERSIST,
				 runner_on_event, runner);
	if (!runner->timer || !runner->wake || event_add(runner->wake, NULL))
		return daemon_out_of_memory();
	return 0;
}

/* Adds hints about this command's flags, which the library's errors cannot mention. */
static void runner_suggest_flags(const struct plan *plan,
				 const struct rmsg_connection_status *status)
{
	if (status->last_cause == RMSG_CAUSE_REJECTED)
		cli_notice("for a client with an entity key, give --lossless at both ends or at "
			   "neither");
	else if (!plan->peer_name && (status->last_cause == RMSG_CAUSE_AUTH_FAILED ||
				      status->last_cause == RMSG_CAUSE_REFUSED))
		cli_notice("if the listener has an entity key, give its name with --peer-name "
			   "TYPE.ID");
}

static int runner_run(struct runner *runner, const struct rmsg_conf *conf)
{
	struct result *result = &runner->result;
	struct client *client = runner->client;

	timer_set(runner->timer, 0);
	event_base_dispatch(runner->daemon.base);
	/* The first signal lets the messages in flight finish. A second signal stops at once. */
	if (runner->daemon.signalled && atomic_load(&client->progress) &&
	    !atomic_load(&client->closed)) {
		runner_stop_sending(runner);
		event_base_dispatch(runner->daemon.base);
	}
	result->stopped = monotonic_ns();
	connection_status_read(runner->connection, &result->status);
	result->counters = counters_json(runner->daemon.context);
	daemon_stop_context(&runner->daemon);
	if (client->error[0])
		snprintf(result->error, sizeof(result->error), "%s", client->error);
	else if (!result->error[0] && !atomic_load(&client->done))
		snprintf(result->error, sizeof(result->error), "interrupted");
	if (!atomic_load(&client->progress) && !option_empty(conf, OPT_ms_psk_file))
		runner_suggest_flags(runner->plan, &result->status);
	return result_print(result, client, runner->daemon.json);
}

int runner_main(const struct rmsg_conf *conf, bool json, const struct plan *plan)
{
	struct client *client = calloc(1, sizeof(*client));
	struct runner runner = { .plan = plan, .client = client };
	int status;

	if (!client)
		return daemon_out_of_memory();
	client->plan = *plan;
	client->wake_fd = -1;
	status = daemon_open(&runner.daemon, json);
	if (!status)
		status = runner_prepare(&runner);
	if (!status)
		status = daemon_start_context(&runner.daemon, conf);
	if (!status)
		status = runner_connect(&runner, conf);
	if (!status)
		status = runner_run(&runner, conf);
	rmsg_connection_release(runner.connection);
	json_decref(runner.result.counters);
	event_free_if_set(runner.timer);
	event_free_if_set(runner.wake);
	daemon_close(&runner.daemon);
	if (client->wake_fd >= 0)
		close(client->wake_fd);
	rmsg_region_release(client->region);
	free(client->send_times);
	free(client->pattern);
	free(client);
	return status;
}
