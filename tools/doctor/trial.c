#include "doctor/trial.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon.h"
#include "pingpong/protocol.h"

#define PATIENCE 5.0
/* A dial may try several pairs of ports, each for that long. */
#define STEPS_MAX 4
/* Several packets and several frames, whatever the MTU. */
#define MESSAGE_SIZE 20000

struct attempt {
	struct event_base *base;
	const struct trial *trial;
	struct outcome *outcome;
	bool over;
	uint8_t payload[MESSAGE_SIZE];
};

double trial_patience(const struct rmsg_conf *conf)
{
	const char *option = "ms_connection_ready_timeout";

	return rmsg_conf_is_set(conf, option) ? option_real(conf, option) : PATIENCE;
}

static void conclude(struct attempt *attempt, enum rmsg_cause cause, const char *detail)
{
	if (attempt->over)
		return;
	attempt->over = true;
	attempt->outcome->worked = !cause;
	attempt->outcome->cause = cause;
	snprintf(attempt->outcome->why.text, sizeof(attempt->outcome->why.text), "%s", detail);
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	(void)connection;
	conclude(arg, cause, detail);
}

static void on_connect(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	struct attempt *attempt = arg;
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .data = attempt->payload,
					       .data_len = sizeof(attempt->payload) };
	struct rmsg_connection_status status;
	int err = attempt->trial->peer ? 0 : rmsg_send(connection, &message);

	(void)firsts;
	status_read(connection, &status);
	attempt->outcome->mtu = status.mtu;
	if (err)
		conclude(attempt, RMSG_CAUSE_NO_RESOURCES, strerror(-err));
	else if (attempt->trial->peer)
		conclude(attempt, RMSG_CAUSE_NONE, "");
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct attempt *attempt = arg;
	size_t len;
	const void *data = rmsg_message_data(message, &len);

	(void)connection;
	if (len == sizeof(attempt->payload) && !memcmp(data, attempt->payload, len))
		conclude(attempt, RMSG_CAUSE_NONE, "");
	else
		conclude(attempt, RMSG_CAUSE_CORRUPT, "the message arrived damaged");
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
	(void)fd, (void)what;
	conclude(arg, RMSG_CAUSE_SILENT, "nothing came of it in time");
}

/* What matters of the log is in the outcome. */
static void discard(void *arg, enum rmsg_log_level level, const char *line)
{
	(void)arg, (void)level, (void)line;
}

static int start_messenger(struct attempt *attempt, struct rmsg_context *context, const char *type,
			   const char *listen, struct rmsg_messenger **messenger)
{
	static const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
							   .message = on_message,
							   .connect = on_connect,
							   .fault = on_fault };
	struct rmsg_error *error = &attempt->outcome->why;
	char name[RMSG_NAME_MAX];
	const struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.name = name,
		.network = cli_network(attempt->trial->network),
		.dispatcher = &dispatcher,
		.dispatcher_arg = attempt,
	};
	int err;

	snprintf(name, sizeof(name), "%s.doctor%d", type, getpid());
	err = rmsg_messenger_create(context, &attr, messenger, error);
	if (!err && listen)
		err = rmsg_messenger_set_policy(*messenger, NULL, RMSG_POLICY_STATELESS_SERVER,
						error);
	if (!err && listen)
		err = rmsg_messenger_bind(*messenger, listen, error);
	return err ? err : rmsg_messenger_start(*messenger, error);
}

static void dial(struct attempt *attempt, struct rmsg_context *context)
{
	const struct trial *trial = attempt->trial;
	struct rmsg_peer peer = { .size = sizeof(peer),
				  .name = SERVER_TYPE,
				  .addresses = trial->peer };
	struct rmsg_connection *connection;
	struct rmsg_messenger *messenger;

	if (!trial->peer) {
		if (start_messenger(attempt, context, SERVER_TYPE, trial->listen, &messenger))
			return;
		peer.addresses = rmsg_messenger_addresses(messenger);
	}
	if (start_messenger(attempt, context, LOSSY_TYPE, NULL, &messenger) ||
	    rmsg_connect(messenger, &peer, &connection, &attempt->outcome->why))
		return;
	while (!attempt->over && !event_base_loop(attempt->base, EVLOOP_ONCE))
		;
	rmsg_connection_release(connection);
}

static void on_stopped(void *arg)
{
	*(bool *)arg = true;
}

static void run(struct attempt *attempt, const struct rmsg_conf *conf)
{
	const struct rmsg_context_attr attr = {
		.size = sizeof(attr), .conf = conf, .log = discard, .event_base = attempt->base
	};
	struct rmsg_error *error = &attempt->outcome->why;
	struct rmsg_context *context;
	bool stopped = false;

	if (rmsg_context_create(&attr, &context, error))
		return;
	if (!rmsg_context_start(context, error)) {
		dial(attempt, context);
		attempt->over = true;
		stopped = rmsg_context_stop(context, on_stopped, &stopped);
		while (!stopped && !event_base_loop(attempt->base, EVLOOP_ONCE))
			;
	}
	rmsg_context_destroy(context);
}

static int set_all(struct rmsg_conf *conf, const char *const *options, struct rmsg_error *error)
{
	int err = 0;

	for (; *options && !err; options += 2)
		err = rmsg_conf_set(conf, options[0], options[1], error);
	return err;
}

bool trial_run(const struct rmsg_conf *conf, const struct trial *trial, struct outcome *outcome)
{
	char patience[32];
	/* A daemon may be running with this very configuration, so its socket is left alone. */
	const char *const always[] = { "admin_socket",
				       "",
				       "ms_inject_socket_failures",
				       "0",
				       "ms_async_rdma_polling_us",
				       "0",
				       "ms_connection_ready_timeout",
				       patience,
				       NULL };
	struct attempt attempt = { .base = event_base_new(), .trial = trial, .outcome = outcome };
	struct event *timer =
		attempt.base ? evtimer_new(attempt.base, on_deadline, &attempt) : NULL;
	struct rmsg_conf *own = NULL;

	*outcome = (struct outcome){ .why = { "out of memory or file descriptors" } };
	snprintf(patience, sizeof(patience), "%f", trial_patience(conf));
	for (size_t i = 0; i < sizeof(attempt.payload); i++)
		attempt.payload[i] = (uint8_t)(i % 251);
	if (timer && !rmsg_conf_copy(conf, &own) && !set_all(own, always, &outcome->why) &&
	    !set_all(own, trial->options, &outcome->why)) {
		timer_set(timer, STEPS_MAX * trial_patience(conf));
		run(&attempt, own);
	}
	rmsg_conf_destroy(own);
	event_dispose(timer);
	if (attempt.base)
		event_base_free(attempt.base);
	return outcome->worked;
}
