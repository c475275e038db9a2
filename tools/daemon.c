#include "daemon.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* Enough for Unix time to ten microseconds, and too few to show binary rounding. */
#define JSON_LINE (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

int daemon_status(int err, const struct rmsg_error *error)
{
	if (!err)
		return 0;
	cli_error("%s", error && error->text[0] ? error->text : strerror(-err));
	return err == -EINVAL || err == -ENODEV || err == -EADDRNOTAVAIL ? CLI_USAGE : CLI_FAILED;
}

static void on_signal(evutil_socket_t number, short what, void *arg)
{
	struct daemon *daemon = arg;

	(void)number, (void)what;
	daemon->signalled = true;
	event_base_loopbreak(daemon->base);
}

int daemon_open(struct daemon *daemon, bool json)
{
	static const int numbers[] = { SIGINT, SIGTERM };

	*daemon = (struct daemon){ .json = json, .base = event_base_new() };
	if (!daemon->base)
		return daemon_out_of_memory();
	/* Whoever reads the events may leave without taking the daemon along. */
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < 2; i++) {
		daemon->signals[i] = evsignal_new(daemon->base, numbers[i], on_signal, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL))
			return daemon_out_of_memory();
	}
	return 0;
}

int daemon_start_context(struct daemon *daemon, const struct rmsg_conf *conf)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr), .conf = conf };
	struct rmsg_error error = { "" };
	int err = rmsg_context_create(&attr, &daemon->context, &error);

	return daemon_status(err ? err : rmsg_context_start(daemon->context, &error), &error);
}

void daemon_stop_context(struct daemon *daemon)
{
	rmsg_context_destroy(daemon->context);
	daemon->context = NULL;
}

void daemon_close(struct daemon *daemon)
{
	daemon_stop_context(daemon);
	event_dispose(daemon->signals[0]);
	event_dispose(daemon->signals[1]);
	if (daemon->base)
		event_base_free(daemon->base);
}

void timer_set(struct event *timer, double seconds)
{
	int64_t us = (int64_t)ceil(fmin(fmax(seconds, 0), 1e9) * 1e6);
	struct timeval wait = { .tv_sec = us / 1000000, .tv_usec = us % 1000000 };

	event_add(timer, &wait);
}

void event_dispose(struct event *event)
{
	if (event)
		event_free(event);
}

int64_t option_integer(const struct rmsg_conf *conf, const char *option)
{
	int64_t value = 0;

	rmsg_conf_get_integer(conf, option, &value);
	return value;
}

double option_real(const struct rmsg_conf *conf, const char *option)
{
	double value = 0;

	rmsg_conf_get_real(conf, option, &value);
	return value;
}

bool option_empty(const struct rmsg_conf *conf, const char *option)
{
	return !rmsg_conf_get(conf, option)[0];
}

int option_default(struct rmsg_conf *conf, const char *option, const char *value)
{
	struct rmsg_error error = { "" };

	if (rmsg_conf_is_set(conf, option))
		return 0;
	return daemon_status(rmsg_conf_set(conf, option, value, &error), &error);
}

static void print_value(FILE *out, const json_t *value)
{
	const char *text = json_string_value(value);
	bool bare = text && text[0];

	for (const char *at = text; bare && *at; at++)
		bare = *at > ' ' && *at <= '~' && *at != '"';
	if (bare)
		fputs(text, out);
	else
		json_dumpf(value, out, JSON_LINE | JSON_ENSURE_ASCII);
}

static void print_plain(FILE *out, json_t *event)
{
	double time = json_number_value(json_object_get(event, "time"));
	time_t whole = (time_t)time;
	char clock[16] = "";
	const char *key;
	struct tm local;
	json_t *value;

	if (localtime_r(&whole, &local))
		strftime(clock, sizeof(clock), "%T", &local);
	fprintf(out, "%s.%03d ", clock, (int)((time - (double)whole) * 1000));
	print_value(out, json_object_get(event, "event"));
	json_object_foreach(event, key, value) {
		if (!strcmp(key, "event") || !strcmp(key, "time") || json_is_null(value))
			continue;
		fprintf(out, " %s=", key);
		print_value(out, value);
	}
}

void event_print(FILE *out, json_t *event, bool json)
{
	flockfile(out);
	if (json)
		json_dumpf(event, out, JSON_LINE);
	else
		print_plain(out, event);
	fputc('\n', out);
	fflush(out);
	funlockfile(out);
}

void daemon_event(const struct daemon *daemon, const char *name, json_t *fields)
{
	struct timespec now;
	json_t *event;

	clock_gettime(CLOCK_REALTIME, &now);
	event = json_pack("{ss sf}", "event", name, "time",
			  (double)now.tv_sec + seconds_of((uint64_t)now.tv_nsec));
	if (object_with(event, fields))
		event_print(stdout, event, daemon->json);
	json_decref(event);
}

static void take_counter(void *arg, const char *name, uint64_t value, bool gauge, const char *help)
{
	(void)gauge, (void)help;
	json_object_set_new(arg, name, json_integer((json_int_t)value));
}

json_t *counters_json(const struct rmsg_context *context)
{
	json_t *counters = json_object();

	rmsg_context_counters(context, take_counter, counters);
	return counters;
}

static const char *unless_empty(const char *text)
{
	return text[0] ? text : NULL;
}

json_t *path_json(const struct rmsg_connection_status *status)
{
	return json_pack("{ss? ss? ss? so?}", "transport", unless_empty(status->transport),
			 "device", unless_empty(status->device), "gid", unless_empty(status->gid),
			 "gid_index", status->gid[0] ? json_integer(status->gid_index) : NULL);
}

json_t *figure_json(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

json_t *object_with(json_t *object, json_t *more)
{
	json_object_update_new(object, more);
	return object;
}

void status_read(struct rmsg_connection *connection, struct rmsg_connection_status *status)
{
	*status = (struct rmsg_connection_status){ .size = sizeof(*status) };
	rmsg_connection_get_status(connection, status);
}
