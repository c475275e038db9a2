#include "tests/bench/live.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define PATIENCE_SECONDS 120

void live_fail(const char *why)
{
	fprintf(stderr, "bench_live: %s\n", why);
	_Exit(1);
}

void live_check(int code, const struct rmsg_error *error)
{
	if (code)
		live_fail(error ? error->text : strerror(-code));
}

double live_seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void live_sleep(double seconds)
{
	time_t whole = (time_t)seconds;

	nanosleep(&(struct timespec){ whole, (long)((seconds - (double)whole) * 1e9) }, NULL);
}

void live_await(const char *what, const atomic_size_t *count, size_t wanted)
{
	double moved = live_seconds(CLOCK_MONOTONIC);

	for (size_t seen = *count; seen < wanted; seen = *count) {
		live_sleep(0.005);
		if (*count != seen)
			moved = live_seconds(CLOCK_MONOTONIC);
		if (live_seconds(CLOCK_MONOTONIC) - moved > PATIENCE_SECONDS) {
			fprintf(stderr, "bench_live: %s stopped at %zu of %zu\n", what, seen,
				wanted);
			_Exit(1);
		}
	}
}

/* Dropping every peer brings a warning from each. */
static void log_errors(void *arg, enum rmsg_log_level level, const char *line)
{
	(void)arg;
	if (level == RMSG_LOG_ERROR)
		fprintf(stderr, "%s\n", line);
}

struct rmsg_context *live_context(const struct live *live, const char *host)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr), .log = log_errors };
	struct rmsg_context *context;
	struct rmsg_error error;
	struct rmsg_conf *conf;

	live_check(rmsg_conf_create(NULL, &conf, &error), &error);
	live_check(rmsg_conf_set(conf, "public_addr", host, &error), &error);
	for (char **option = live->options; *option; option += 2)
		live_check(rmsg_conf_set(conf, option[0], option[1], &error), &error);
	attr.conf = conf;
	live_check(rmsg_context_create(&attr, &context, &error), &error);
	live_check(rmsg_context_start(context, &error), &error);
	rmsg_conf_destroy(conf);
	return context;
}

uint64_t live_counter(const struct rmsg_context *context, const char *name)
{
	uint64_t value;

	live_check(rmsg_context_counter(context, name, &value), NULL);
	return value;
}

struct rmsg_messenger *live_messenger(struct rmsg_context *context, const char *name,
				      const struct rmsg_dispatcher *dispatcher, void *arg)
{
	const struct rmsg_messenger_attr attr = { sizeof(attr), name, .dispatcher = dispatcher,
						  .dispatcher_arg = arg };
	bool hub = !strcmp(name, "osd.0");
	enum rmsg_policy policy = hub ? RMSG_POLICY_STATEFUL_SERVER : RMSG_POLICY_LOSSLESS_CLIENT;
	struct rmsg_messenger *messenger;
	struct rmsg_error error;

	live_check(rmsg_messenger_create(context, &attr, &messenger, &error), &error);
	live_check(rmsg_messenger_set_policy(messenger, NULL, policy, NULL), NULL);
	if (hub)
		live_check(rmsg_messenger_bind(messenger, NULL, &error), &error);
	live_check(rmsg_messenger_start(messenger, &error), &error);
	return messenger;
}

struct rmsg_connection *live_connect(struct rmsg_messenger *from, const char *addresses)
{
	const struct rmsg_peer peer = { sizeof(peer), "osd.0", .addresses = addresses };
	struct rmsg_connection *connection;
	struct rmsg_error error;

	live_check(rmsg_connect(from, &peer, &connection, &error), &error);
	return connection;
}

void live_send(struct rmsg_connection *connection, enum rmsg_priority priority)
{
	static const uint8_t payload[64];
	const struct rmsg_outgoing message = { sizeof(message), .priority = priority,
					       .data = payload, .data_len = sizeof(payload) };
	int code = rmsg_send(connection, &message);

	live_check(code == -ENOTCONN ? 0 : code, NULL);
}

static int usage(void)
{
	fputs("usage: bench_live HUB_HOST PEER_HOST crowd PEERS ECHOES IDLE_SECONDS [OPTION "
	      "VALUE]...\n"
	      "       bench_live HUB_HOST PEER_HOST priority QUEUED SAMPLES [OPTION VALUE]...\n",
	      stderr);
	return 2;
}

int main(int argc, char **argv)
{
	size_t first = argc > 5 ? strtoul(argv[4], NULL, 10) : 0;
	size_t second = argc > 5 ? strtoul(argv[5], NULL, 10) : 0;
	struct rlimit files;
	json_t *result;

	if (!first || !second)
		return usage();
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	if (!strcmp(argv[3], "crowd") && argc % 2)
		result = crowd_run(&(struct live){ argv[1], argv[2], argv + 7 }, first, second,
				   strtod(argv[6], NULL));
	else if (!strcmp(argv[3], "priority") && argc % 2 == 0)
		result = priority_run(&(struct live){ argv[1], argv[2], argv + 6 }, first, second);
	else
		return usage();
	json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(result);
	return 0;
}
