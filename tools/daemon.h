/* What the commands that run a messenger share: start-up, signals, timers and events. */
#ifndef TOOLS_DAEMON_H
#define TOOLS_DAEMON_H

#include <time.h>

#include <event2/event.h>
#include <jansson.h>

#include <rmsg/rmsg.h>

#include "cli.h"

struct daemon {
	/* The main thread's loop, for timers and signals. The library has its own workers. */
	struct event_base *base;
	struct event *signals[2];
	struct rmsg_context *context;
	bool json;
	/* SIGINT or SIGTERM came, which also ends the loop. */
	bool signalled;
};

static inline uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline double seconds_of(uint64_t ns)
{
	return (double)ns / 1e9;
}

static inline double monotonic_seconds(void)
{
	return seconds_of(monotonic_ns());
}

/* Prints why start-up failed, and gives the exit status: 2 for configuration, else 1, 0 for 0. */
int daemon_status(int err, const struct rmsg_error *error);

static inline int daemon_out_of_memory(void)
{
	return cli_fail(CLI_FAILED, "out of memory or file descriptors");
}

/* These two return an exit status. Call daemon_close() whatever it is. */
int daemon_open(struct daemon *daemon, bool json);
int daemon_start_context(struct daemon *daemon, const struct rmsg_conf *conf);
/* After this no callback runs. */
void daemon_stop_context(struct daemon *daemon);
void daemon_close(struct daemon *daemon);

void timer_set(struct event *timer, double seconds);
/* Like event_free(), but NULL is allowed. */
void event_dispose(struct event *event);

/* An option that exists, by type. */
int64_t option_integer(const struct rmsg_conf *conf, const char *option);
double option_real(const struct rmsg_conf *conf, const char *option);
bool option_empty(const struct rmsg_conf *conf, const char *option);
/* Changes a default: does nothing if the user set the option. Returns an exit status. */
int option_default(struct rmsg_conf *conf, const char *option, const char *value);

/* Prints one event on a line of stdout, and releases `fields`. Any thread. */
void daemon_event(const struct daemon *daemon, const char *name, json_t *fields);
/* The same event as JSON or as plain text, given whole. */
void event_print(FILE *out, json_t *event, bool json);

/* Each of these gives a new reference. */
json_t *counters_json(const struct rmsg_context *context);
/* transport, device, gid and gid_index; null for what does not apply. */
json_t *path_json(const struct rmsg_connection_status *status);
/* Rounded to three decimals; null for NAN. */
json_t *figure_json(double value);
/* Adds the keys of `more`, which it releases, and returns `object`. */
json_t *object_with(json_t *object, json_t *more);

void status_read(struct rmsg_connection *connection, struct rmsg_connection_status *status);

#endif
