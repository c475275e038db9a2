#include "tests/threads/daemon.h"

#include <event2/event.h>

unsigned int random_below(unsigned int limit)
{
	static atomic_uint threads;
	static _Thread_local unsigned int state;

	/* Relaxed, as are the tests' tallies: ordering here would hide the library's races. */
	if (!state)
		state = 1 + 7919 * atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed);
	return (unsigned int)rand_r(&state) % limit;
}

static uint8_t pattern_at(size_t at, size_t len, uint64_t tid)
{
	return (uint8_t)(tid * 31 + len + at / 61);
}

void pattern_fill(uint8_t *bytes, size_t len, uint64_t tid)
{
	for (size_t at = 0; at < len; at += 61)
		memset(bytes + at, pattern_at(at, len, tid), MIN(61, len - at));
}

void pattern_check(const struct rmsg_message *message)
{
	const uint64_t tid = rmsg_message_tid(message);
	size_t len;
	const uint8_t *bytes = rmsg_message_data(message, &len);

	for (size_t at = 0; at < len; at += 61)
		check_equal(bytes[at], pattern_at(at, len, tid));
}

static void on_log(void *arg, enum rmsg_log_level level, const char *line)
{
	if (level == RMSG_LOG_ERROR || getenv("THREADS_TRACE"))
		fprintf(stderr, "%s: %s\n", ((const struct daemon *)arg)->name, line);
}

static void set_options(struct rmsg_conf *conf, const char *const *options)
{
	struct rmsg_error error;

	for (; *options; options += 2)
		if (rmsg_conf_set(conf, options[0], options[1], &error))
			fail("%s", error.text);
}

static struct rmsg_conf *configure(const struct daemon *daemon)
{
	const char *const common[][3] = {
		{ "ms_type", daemon->setting->ms_type },
		{ "public_addr", daemon->setting->hosts[daemon->index % 2] },
		{ "ms_bind_port_min", "22000" },
		{ "ms_bind_port_max", "22999" },
		{ "ms_initial_backoff", "0.002" },
		{ "ms_max_backoff", "0.02" },
		{ "ms_async_rdma_polling_us", "20" },
	};
	struct rmsg_conf *conf;

	check_ok(rmsg_conf_create(daemon->name, &conf, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		set_options(conf, common[i]);
	set_options(conf, daemon->options);
	return conf;
}

static void set_policies(const struct daemon *daemon)
{
	struct rmsg_messenger *messenger = daemon->messenger;

	if (!strncmp(daemon->name, "mds.", 4))
		check_ok(rmsg_messenger_set_policy(messenger, "osd", RMSG_POLICY_LOSSLESS_CLIENT,
						   NULL));
	if (strncmp(daemon->name, "osd.", 4) != 0)
		return;
	check_ok(rmsg_messenger_set_policy(messenger, "osd", RMSG_POLICY_LOSSLESS_PEER, NULL));
	check_ok(rmsg_messenger_set_policy(messenger, "mds", RMSG_POLICY_STATEFUL_SERVER, NULL));
	check_ok(
		rmsg_messenger_set_policy(messenger, "client", RMSG_POLICY_STATELESS_SERVER, NULL));
}

static void set_up(struct daemon *daemon)
{
	struct rmsg_conf *conf = configure(daemon);
	const struct rmsg_context_attr context_attr = { .size = sizeof(context_attr),
							.conf = conf,
							.log = on_log,
							.log_arg = daemon,
							.event_base = daemon->base };
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr),
						  .dispatcher = daemon->dispatcher,
						  .dispatcher_arg = daemon };
	struct rmsg_error error;

	if (rmsg_context_create(&context_attr, &daemon->context, &error) ||
	    rmsg_context_start(daemon->context, &error) ||
	    rmsg_messenger_create(daemon->context, &attr, &daemon->messenger, &error))
		fail("%s", error.text);
	rmsg_conf_destroy(conf);
	set_policies(daemon);
	if (rmsg_messenger_bind(daemon->messenger, NULL, &error) ||
	    rmsg_messenger_start(daemon->messenger, &error))
		fail("%s", error.text);
}

/* The base has no locks, so the library may touch it only from this thread. */
static void *run_base(void *arg)
{
	struct daemon *daemon = arg;

	daemon->base = event_base_new();
	check(daemon->base);
	set_up(daemon);
	sem_post(&daemon->started);
	check_ok(event_base_dispatch(daemon->base));
	check(daemon->stopped);
	sem_wait(&daemon->unused);
	check_ok(rmsg_context_destroy(daemon->context));
	check_equal(event_base_get_num_events(daemon->base, EVENT_BASE_COUNT_ACTIVE), 0);
	/* 1 means that no event is left in it. */
	check_equal(event_base_loop(daemon->base, EVLOOP_NONBLOCK), 1);
	event_base_free(daemon->base);
	return NULL;
}

void daemon_start(struct daemon *daemon)
{
	if (!daemon->setting->event_base) {
		set_up(daemon);
		return;
	}
	sem_init(&daemon->started, 0, 0);
	sem_init(&daemon->unused, 0, 0);
	check_ok(pthread_create(&daemon->thread, NULL, run_base, daemon));
	sem_wait(&daemon->started);
}

static void on_stopped(void *arg)
{
	struct daemon *daemon = arg;

	check(!atomic_exchange(&daemon->stopped, true));
	check_equal(rmsg_context_destroy(daemon->context), -EBUSY);
	if (daemon->base)
		event_base_loopbreak(daemon->base);
}

void daemon_stop(struct daemon *daemon)
{
	int code = rmsg_context_stop(daemon->context, on_stopped, daemon);

	check(!code || code == -EALREADY);
}

void daemon_destroy(struct daemon *daemon)
{
	if (!daemon->base) {
		check_ok(rmsg_context_destroy(daemon->context));
		return;
	}
	daemon_stop(daemon);
	sem_post(&daemon->unused);
	check_ok(pthread_join(daemon->thread, NULL));
}

uint64_t daemon_counter(const struct daemon *daemon, const char *name)
{
	uint64_t value;

	check_ok(rmsg_context_counter(daemon->context, name, &value));
	return value;
}
