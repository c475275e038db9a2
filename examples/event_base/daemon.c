/*
 * A daemon with the messenger in its own libevent base. It answers each of echo_client's requests
 * with the next ticket number, until SIGINT or SIGTERM.
 *
 *	event_base_daemon [-c ceph.conf] [--OPTION VALUE]
 */
#include <signal.h>
#include <stdio.h>

#include <event2/event.h>
#include <rmsg/rmsg.h>

struct daemon {
	struct event_base *base;
	struct rmsg_context *context;
	unsigned long tickets;
};

/* Runs in the loop, like the rest of the daemon, so the counter needs no lock. */
static void answer(void *arg, struct rmsg_connection *connection,
		   const struct rmsg_message *request)
{
	struct rmsg_outgoing reply = { .size = sizeof(reply), .tid = rmsg_message_tid(request) };
	struct daemon *daemon = arg;
	char text[32];

	reply.flags = RMSG_SEND_REPLY | RMSG_SEND_COPY | RMSG_SEND_PUSH_BACK;
	reply.data = text;
	reply.data_len = (size_t)snprintf(text, sizeof(text), "%lu\n", ++daemon->tickets);
	if (rmsg_send(connection, &reply))
		rmsg_connection_mark_down(connection);
}

static int start_messenger(struct daemon *daemon, struct rmsg_error *error)
{
	struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher), .message = answer };
	struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.dispatcher = &dispatcher,
		.dispatcher_arg = daemon,
	};
	struct rmsg_messenger *messenger;

	if (rmsg_messenger_create(daemon->context, &attr, &messenger, error) ||
	    rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_STATEFUL_SERVER, error) ||
	    rmsg_messenger_bind(messenger, NULL, error) || rmsg_messenger_start(messenger, error))
		return 1;
	printf("listening on %s\n", rmsg_messenger_addresses(messenger));
	fflush(stdout);
	return 0;
}

static void signalled(evutil_socket_t number, short events, void *base)
{
	(void)number;
	(void)events;
	event_base_loopbreak(base);
}

static int run(struct daemon *daemon, struct rmsg_error *error)
{
	struct event *interrupt = evsignal_new(daemon->base, SIGINT, signalled, daemon->base);
	struct event *terminate = evsignal_new(daemon->base, SIGTERM, signalled, daemon->base);
	int failed = !interrupt || !terminate || event_add(interrupt, NULL) ||
		     event_add(terminate, NULL) || start_messenger(daemon, error);

	if (!failed)
		event_base_dispatch(daemon->base);
	if (interrupt)
		event_free(interrupt);
	if (terminate)
		event_free(terminate);
	return failed;
}

int main(int argc, char **argv)
{
	struct daemon daemon = { .base = event_base_new() };
	struct rmsg_context_attr attr = { .size = sizeof(attr), .event_base = daemon.base };
	struct rmsg_error error = { "out of memory or descriptors" };
	struct rmsg_conf *conf = NULL;
	int failed = !daemon.base || rmsg_conf_load_argv("echo.0", argc, argv, &conf, &error);

	attr.conf = conf;
	failed = failed || rmsg_context_create(&attr, &daemon.context, &error) ||
		 rmsg_context_start(daemon.context, &error) || run(&daemon, &error);
	if (failed)
		fprintf(stderr, "%s\n", error.text);
	/* Before the base, which must outlive it. */
	rmsg_context_destroy(daemon.context);
	rmsg_conf_destroy(conf);
	if (daemon.base)
		event_base_free(daemon.base);
	return failed;
}
