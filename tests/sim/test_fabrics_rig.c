#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/test_fabrics.h"

#define SEEDS 8
#define SEND_INTERVAL (10 * SIM_MS)

struct rig rig;
static uint64_t seed;

int rig_set_up(void **state __attribute__((unused)))
{
	sim_begin(seed);
	memset(&rig, 0, sizeof(rig));
	rig.server.host = sim_host_create("server");
	rig.client.host = sim_host_create("client");
	return 0;
}

int rig_tear_down(void **state __attribute__((unused)))
{
	struct end *ends[] = { &rig.server, &rig.client, &rig.bystander };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		if (!ends[i]->process)
			continue;
		sim_enter(ends[i]->process);
		rmsg_connection_release(ends[i]->connection);
		ends[i]->connection = NULL;
		ends[i]->messenger = NULL;
		sim_leave();
	}
	sim_end();
	return 0;
}

/* SCENARIO=GLOB in the environment picks scenarios, and SEED=N runs that seed with a trace. */
int rig_run(const struct CMUnitTest *tests, size_t count)
{
	const char *only = getenv("SEED");
	uint64_t last = only ? strtoull(only, NULL, 10) : SEEDS;

	cmocka_set_test_filter(getenv("SCENARIO"));
	sim_set_tracing(only);
	for (seed = only ? last : 1; seed <= last; seed++) {
		if (_cmocka_run_group_tests("fabrics", tests, count, NULL, NULL)) {
			fprintf(stderr, "To trace it: SEED=%" PRIu64 " SCENARIO=NAME\n", seed);
			return 1;
		}
	}
	return 0;
}

void add_adapters(enum sim_model server, enum sim_model client)
{
	unsigned int at = rig.networks[0] != NULL;

	rig.networks[at] = sim_network_create();
	rig.server.nics[at] = sim_nic_create(rig.server.host, rig.networks[at], server);
	rig.client.nics[at] = sim_nic_create(rig.client.host, rig.networks[at], client);
}

static void on_log(void *arg, enum rmsg_log_level level __attribute__((unused)), const char *line)
{
	struct end *end = arg;
	size_t len = strlen(end->log);

	sim_trace("%s", line);
	snprintf(end->log + len, sizeof(end->log) - len, "%s\n", line);
}

/* A lossy session that was moved keeps its messages too, so there is no gap without a reset. */
static void on_message(void *arg, struct rmsg_connection *connection __attribute__((unused)),
		       const struct rmsg_message *message)
{
	struct end *end = arg;
	uint64_t number = rmsg_message_tid(message);

	if (number <= end->received || (number != end->received + 1 && !rig.lossy))
		sim_fail("message %" PRIu64 " came after %" PRIu64, number, end->received);
	end->received = number;
}

static void on_accept(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	struct end *end = arg;

	(void)firsts;
	if (!end->connection && end->messenger)
		end->connection = rmsg_connection_retain(connection);
}

static void on_remote_reset(void *arg, struct rmsg_connection *connection __attribute__((unused)))
{
	((struct end *)arg)->resets++;
}

static void on_reset(void *arg, struct rmsg_connection *connection,
		     enum rmsg_cause cause __attribute__((unused)))
{
	on_remote_reset(arg, connection);
}

static void on_refused(void *arg, struct rmsg_connection *connection __attribute__((unused)))
{
	((struct end *)arg)->refusals++;
}

static struct rmsg_conf *make_conf(const char *name, const char *options)
{
	struct rmsg_error error = { 0 };
	struct rmsg_conf *conf;
	char key[64];
	char value[128];
	int len;

	if (rmsg_conf_create(name, &conf, &error))
		sim_fail("%s", error.text);
	for (; sscanf(options, " %63[^=]=%127s%n", key, value, &len) == 2; options += len)
		if (rmsg_conf_set(conf, key, value, &error))
			sim_fail("%s", error.text);
	return conf;
}

static int start_messenger(struct end *end, const char *binds, struct rmsg_error *error)
{
	static const struct rmsg_dispatcher dispatcher = {
		.size = sizeof(dispatcher),
		.message = on_message,
		.accept = on_accept,
		.refused = on_refused,
		.reset = on_reset,
		.remote_reset = on_remote_reset,
	};
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr),
						  .dispatcher = &dispatcher,
						  .dispatcher_arg = end };
	static const enum rmsg_policy policies[2][2] = {
		{ RMSG_POLICY_LOSSLESS_CLIENT, RMSG_POLICY_STATEFUL_SERVER },
		{ RMSG_POLICY_LOSSY_CLIENT, RMSG_POLICY_STATELESS_SERVER },
	};
	int code = rmsg_messenger_create(end->context, &attr, &end->messenger, error);
	char address[64];
	int len;

	if (!code)
		code = rmsg_messenger_set_policy(end->messenger, NULL,
						 policies[rig.lossy][end == &rig.server], NULL);
	for (; !code && binds && sscanf(binds, "%63s%n", address, &len) == 1; binds += len)
		code = rmsg_messenger_bind(end->messenger, *address == '-' ? NULL : address, error);
	return code ? code : rmsg_messenger_start(end->messenger, error);
}

int try_start(struct end *end, const char *options, const char *binds, struct rmsg_error *error)
{
	const char *name = end == &rig.server ? "osd.0" : "client.a";
	struct rmsg_context_attr attr = { .size = sizeof(attr), .log = on_log, .log_arg = end };
	struct rmsg_conf *conf = make_conf(name, options);
	int code;

	attr.conf = conf;
	end->process = sim_process_create(end->host, name);
	sim_enter(end->process);
	sim_process_loop(end->process, &attr);
	if (rmsg_context_create(&attr, &end->context, error) ||
	    rmsg_context_start(end->context, error))
		sim_fail("%s", error->text);
	sim_process_attach(end->process, end->context);
	code = start_messenger(end, binds, error);
	sim_leave();
	rmsg_conf_destroy(conf);
	return code;
}

void start(struct end *end, const char *options, const char *binds)
{
	struct rmsg_error error = { 0 };

	if (try_start(end, options, binds, &error))
		fail_msg("%s", error.text);
}

void dial(struct end *end, const char *addresses)
{
	const struct rmsg_peer peer = { .size = sizeof(peer),
					.name = "osd.0",
					.addresses = addresses };
	int code;

	sim_enter(end->process);
	code = rmsg_connect(end->messenger, &peer, &end->connection, NULL);
	sim_leave();
	assert_int_equal(code, 0);
}

void start_both(const char *server_options, const char *client_options)
{
	start(&rig.server, server_options, "-");
	start(&rig.client, client_options, NULL);
	dial(&rig.client, "10.1.0.1:6800");
}

/* Every eighth message takes several frames. */
static void send_next(struct end *end)
{
	static const uint8_t bytes[20000];
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .tid = end->sent + 1,
					       .data = bytes,
					       .data_len = end->sent % 8 ? 100 : sizeof(bytes) };

	if (!end->connection)
		return;
	sim_enter(end->process);
	end->sent += !rmsg_send(end->connection, &message);
	sim_leave();
}

void stream_for(uint64_t ns)
{
	for (uint64_t end = sim_now() + ns; sim_now() < end; sim_run_for(SEND_INTERVAL)) {
		send_next(&rig.client);
		send_next(&rig.server);
	}
}

void assert_flows_within(uint64_t limit)
{
	uint64_t from_client = rig.client.sent;
	uint64_t from_server = rig.server.sent;
	uint64_t deadline = sim_now() + limit;

	while (rig.server.received <= from_client || rig.client.received <= from_server) {
		if (sim_now() >= deadline)
			fail_msg("nothing flows after %" PRIu64 " ms: %s", limit / SIM_MS,
				 status_of(&rig.client)->last_error);
		stream_for(SEND_INTERVAL);
	}
}

void assert_rdma_within(uint64_t limit, unsigned int nic)
{
	const struct sim_marking *marking = sim_nic_marking(rig.client.nics[nic]);
	uint64_t frames;

	assert_flows_within(limit);
	frames = marking->frames;
	assert_flows_within(2 * SEND_INTERVAL);
	assert_string_equal(status_of(&rig.client)->transport, "rdma");
	assert_string_equal(status_of(&rig.client)->device, sim_nic_device(rig.client.nics[nic]));
	assert_true(marking->frames > frames);
	assert_int_equal(rig.client.resets + rig.server.resets + rig.client.refusals, 0);
}

const struct rmsg_connection_status *status_of(const struct end *end)
{
	static struct rmsg_connection_status status = { .size = sizeof(status) };

	assert_non_null(end->connection);
	sim_enter(end->process);
	rmsg_connection_get_status(end->connection, &status);
	sim_leave();
	return &status;
}

uint64_t counter_of(const struct end *end, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(rmsg_context_counter(end->context, name, &value), 0);
	return value;
}

unsigned int count_logged(const struct end *end, const char *part)
{
	unsigned int count = 0;

	for (const char *at = end->log; (at = strstr(at, part)); at++)
		count++;
	return count;
}
