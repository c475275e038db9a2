/*
 * A daemon with the messenger in a plain epoll loop. It answers each of echo_client's requests with
 * the next ticket number, until SIGINT or SIGTERM.
 *
 *	epoll_daemon [-c ceph.conf] [--OPTION VALUE]
 */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include <rmsg/rmsg.h>

#define BATCH 64

struct daemon {
	int epoll;
	int signals;
	struct rmsg_context *context;
	bool stopped;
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

/* The library says here which descriptors it needs watched. */
static int watch(void *arg, int fd, unsigned int before, unsigned int events)
{
	struct daemon *daemon = arg;
	struct epoll_event event = { .data.fd = fd };
	int change = !events ? EPOLL_CTL_DEL : before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	event.events |= events & RMSG_READABLE ? EPOLLIN : 0;
	event.events |= events & RMSG_WRITABLE ? EPOLLOUT : 0;
	return epoll_ctl(daemon->epoll, change, fd, &event) ? -errno : 0;
}

static void stopped(void *arg)
{
	struct daemon *daemon = arg;

	daemon->stopped = true;
}

static void handle(struct daemon *daemon, const struct epoll_event *event)
{
	unsigned int ready = 0;

	/* The loop runs on until `stopped`, so the rest of a daemon would not be held up. */
	if (event->data.fd == daemon->signals) {
		watch(daemon, daemon->signals, RMSG_READABLE, 0);
		rmsg_context_stop(daemon->context, stopped, daemon);
		return;
	}
	ready |= event->events & (EPOLLIN | EPOLLERR | EPOLLHUP) ? RMSG_READABLE : 0;
	ready |= event->events & (EPOLLOUT | EPOLLERR | EPOLLHUP) ? RMSG_WRITABLE : 0;
	rmsg_loop_ready(daemon->context, event->data.fd, ready);
}

/* Rounds up, or the loop would spin through the last millisecond before each timer. */
static int milliseconds(int64_t ns)
{
	return ns < 0 ? -1 : ns / 1000000 >= INT_MAX ? INT_MAX : (int)((ns + 999999) / 1000000);
}

static int run(struct daemon *daemon, struct rmsg_error *error)
{
	if (start_messenger(daemon, error))
		return 1;
	for (;;) {
		struct epoll_event events[BATCH];
		int count, timeout = milliseconds(rmsg_loop_prepare(daemon->context));

		if (daemon->stopped)
			return 0;
		count = epoll_wait(daemon->epoll, events, BATCH, timeout);
		for (int i = 0; i < count; i++)
			handle(daemon, &events[i]);
	}
}

static int open_loop(struct daemon *daemon)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	daemon->epoll = epoll_create1(EPOLL_CLOEXEC);
	daemon->signals = signalfd(-1, &signals, SFD_CLOEXEC);
	return watch(daemon, daemon->signals, 0, RMSG_READABLE);
}

int main(int argc, char **argv)
{
	static const struct rmsg_loop_ops ops = { .size = sizeof(ops), .watch = watch };
	struct daemon daemon = { 0 };
	struct rmsg_context_attr attr = { .size = sizeof(attr), .loop_ops = &ops };
	struct rmsg_error error = { "out of memory or descriptors" };
	struct rmsg_conf *conf = NULL;
	int failed = open_loop(&daemon) || rmsg_conf_load_argv("echo.0", argc, argv, &conf, &error);

	attr.conf = conf;
	attr.loop_arg = &daemon;
	failed = failed || rmsg_context_create(&attr, &daemon.context, &error) ||
		 rmsg_context_start(daemon.context, &error) || run(&daemon, &error);
	if (failed)
		fprintf(stderr, "%s\n", error.text);
	rmsg_context_destroy(daemon.context);
	rmsg_conf_destroy(conf);
	return failed;
}
