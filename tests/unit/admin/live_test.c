/* Options that change while a context runs. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "tests/unit/admin/fixture.h"
#include "transport/base/settings.h"
#include "transport/session/timing.h"

/* Left alone, these would do nothing for longer than any test waits. */
static const char *const slow[] = { "ms_keepalive_interval", "1000", "ms_initial_backoff", "1000",
				    NULL };

struct pair {
	struct node *server;
	struct node *client;
	struct rmsg_connection *connection;
};

static int pair_up(void **state)
{
	static struct pair pair;

	pair.server = node_start("osd.0", "server", slow);
	pair.client = node_start("client.a", "client", slow);
	pair.connection = node_connect(pair.client, pair.server);
	*state = &pair;
	return 0;
}

static int pair_down(void **state)
{
	const struct pair *pair = *state;

	rmsg_connection_release(pair->connection);
	node_destroy(pair->client);
	node_destroy(pair->server);
	return 0;
}

static const char *try_set(const struct node *node, const char *option, const char *value)
{
	char request[256];

	snprintf(request, sizeof(request),
		 "{\"prefix\":\"config set\",\"var\":\"%s\",\"val\":\"%s\"}", option, value);
	return ask(node, request);
}

static void set(const struct node *node, const char *option, const char *value)
{
	const char *reply = try_set(node, option, value);

	assert_contains(reply, "\"success\"");
}

static void debug_ms_turns_on_and_off(void **state)
{
	struct node *node = ((struct pair *)*state)->client;

	rmsg_log(node->context, RMSG_LOG_DEBUG, "before");
	set(node, "debug-ms", "1/5");
	rmsg_log(node->context, RMSG_LOG_DEBUG, "during");
	assert_contains(ask(node, "{\"words\": [\"config get\", \"debug_ms\"]}"), "\"1/5\"");
	set(node, "debug_ms", "0");
	rmsg_log(node->context, RMSG_LOG_DEBUG, "after");
	assert_int_equal(node_logged(node, "D during"), 1);
	assert_int_equal(node_logged(node, "D before") + node_logged(node, "D after"), 0);
	assert_int_equal(node_logged(node, "N debug_ms is now 0"), 1);
}

static bool rests_during_a_nap(void)
{
	clock_t before = clock();

	usleep(50000);
	return clock() - before < CLOCKS_PER_SEC / 1000;
}

/* Asleep, the workers would take minutes to use this much of a processor. */
static void a_message_on_tcp_starts_a_spin_that_ends(void **state)
{
	const struct pair *pair = *state;
	const clock_t start = clock();

	set(pair->server, "ms_tcp_polling_us", "2000000000");
	assert_int_equal(send_one(pair->connection), 0);
	await(clock() - start > CLOCKS_PER_SEC / 2);
	set(pair->server, "ms_tcp_polling_us", "100");
	await(rests_during_a_nap());
}

static void injection_starts_and_a_shorter_backoff_cuts_the_wait(void **state)
{
	const struct pair *pair = *state;

	set(pair->client, "ms_inject_socket_failures", "1");
	assert_int_equal(send_one(pair->connection), 0);
	await(node_counter(pair->client, "link_faults") == 1);
	await(status_of(pair->connection).last_cause == RMSG_CAUSE_INJECTED);
	set(pair->client, "ms_inject_socket_failures", "0");
	usleep(100000);
	assert_int_equal(pair->server->received, 0);
	set(pair->client, "ms_initial_backoff", "0.01");
	set(pair->client, "ms_max_backoff", "0.02");
	await(pair->server->received == 1);
}

static void stall(void *arg, struct rmsg_connection *connection)
{
	(void)connection;
	while (*(atomic_bool *)arg)
		usleep(1000);
}

static void stall_worker(void *arg, struct rmsg_connection *connection)
{
	assert_int_equal(rmsg_connection_call(connection, stall, arg), 0);
}

static void an_open_link_follows_the_keepalive_times(void **state)
{
	const struct pair *pair = *state;
	static atomic_bool stalled = true;

	assert_int_equal(status_of(pair->connection).round_trip_ns, 0);
	set(pair->client, "ms_keepalive_interval", "0.01");
	await(status_of(pair->connection).round_trip_ns);
	rmsg_messenger_connections(pair->server->messenger, stall_worker, &stalled);
	set(pair->client, "ms_keepalive_timeout", "0.1");
	for (int i = 0; i < 4000 && !node_counter(pair->client, "link_faults"); i++)
		usleep(5000);
	stalled = false;
	await(node_logged(pair->client, "ms_keepalive_timeout is 0.1 s"));
}

static void the_connection_limit_follows(void **state)
{
	const struct pair *pair = *state;
	const struct rmsg_peer peer = { .size = sizeof(peer), .name = "client.a" };
	struct rmsg_connection *self;

	set(pair->client, "ms_max_connections", "1");
	assert_int_equal(rmsg_connect(pair->client->messenger, &peer, &self, NULL), -ENOSPC);
	set(pair->client, "ms_max_connections", "2");
	assert_int_equal(rmsg_connect(pair->client->messenger, &peer, &self, NULL), 0);
	rmsg_connection_release(self);
}

static bool is_live(const char *name)
{
	for (const char *const *live = settings_live; *live; live++)
		if (!strcmp(*live, name))
			return true;
	return false;
}

static void the_rest_are_refused_and_nothing_changes(void **state)
{
	const struct node *node = ((struct pair *)*state)->client;
	const char *name;
	char *before;

	set(node, "ms_keepalive_timeout", "2000");
	before = strdup(ask(node, "{\"prefix\": \"config show\"}"));
	for (size_t i = 0; (name = rmsg_conf_option_name(i)); i++) {
		const char *reply = try_set(node, name, "many");

		assert_contains(reply, is_live(name) ? "= 'many'" : "needs a restart");
	}
	assert_contains(try_set(node, "ms_keepalive_interval", "3000"), "conflicts with");
	assert_string_equal(ask(node, "{\"prefix\": \"config show\"}"), before);
	free(before);
}

/* An option that is accepted must reach the settings, and the other way about. */
static void exactly_the_live_options_reach_the_settings(void **state)
{
	const char *name;

	(void)state;
	for (size_t i = 0; (name = rmsg_conf_option_name(i)); i++) {
		static struct settings before, after;
		struct rmsg_conf *conf;

		assert_int_equal(rmsg_conf_create(NULL, &conf, NULL), 0);
		settings_update(&before, conf);
		rmsg_conf_set(conf, name, "7", NULL);
		settings_update(&after, conf);
		rmsg_conf_destroy(conf);
		if (is_live(name) && strcmp(name, "debug_ms") != 0)
			assert_memory_not_equal(&before, &after, sizeof(before));
		else
			assert_memory_equal(&before, &after, sizeof(before));
	}
}

static void a_new_timeout_with_an_old_interval_fails_no_link(void **state)
{
	struct liveness liveness;

	(void)state;
	liveness_start(&liveness, 1000, 100);
	assert_int_equal(liveness_check(&liveness, 1100, 100, 5), LIVENESS_ASK);
}

static void *churn(void *arg)
{
	struct node *node = arg;

	for (int i = 0; i < 200; i++) {
		char *text;

		rmsg_context_set_option(node->context, "ms_keepalive_interval",
					i % 2 ? "0.001" : "9", NULL);
		rmsg_context_set_option(node->context, "ms_async_rdma_polling_us",
					i % 2 ? "1" : "0", NULL);
		rmsg_context_metrics(node->context, &text);
		free(text);
	}
	return NULL;
}

/* Mostly for ThreadSanitizer. */
static void changes_and_dumps_under_traffic_lose_nothing(void **state)
{
	const struct pair *pair = *state;
	pthread_t thread;

	set(pair->client, "ms_initial_backoff", "0.001");
	set(pair->client, "ms_max_backoff", "0.002");
	assert_int_equal(pthread_create(&thread, NULL, churn, pair->client), 0);
	for (int i = 0; i < 40; i++) {
		set(pair->client, "ms_inject_socket_failures", i % 2 ? "0" : "3");
		set(pair->server, "debug_ms", i % 2 ? "0" : "1");
		for (int j = 0; j < 50; j++)
			assert_int_equal(send_one(pair->connection), 0);
		ask_json(pair->client, "{\"prefix\": \"messenger dump\"}");
		ask_json(pair->client, "{\"prefix\": \"config show\"}");
		ask_json(pair->server, "{\"prefix\": \"perf reset\"}");
	}
	pthread_join(thread, NULL);
	await(node_counter(pair->client, "messages_acknowledged") == 2000);
	assert_int_equal(pair->server->received, 2000);
	assert_true(status_of(pair->connection).reconnects > 0);
}

#define with_pair(test) cmocka_unit_test_setup_teardown(test, pair_up, pair_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		with_pair(debug_ms_turns_on_and_off),
		with_pair(a_message_on_tcp_starts_a_spin_that_ends),
		with_pair(injection_starts_and_a_shorter_backoff_cuts_the_wait),
		with_pair(an_open_link_follows_the_keepalive_times),
		with_pair(the_connection_limit_follows),
		with_pair(the_rest_are_refused_and_nothing_changes),
		cmocka_unit_test(exactly_the_live_options_reach_the_settings),
		cmocka_unit_test(a_new_timeout_with_an_old_interval_fails_no_link),
		with_pair(changes_and_dumps_under_traffic_lose_nothing),
	};

	return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
