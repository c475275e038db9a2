#include "tests/contract/harness/node.h"

#include <errno.h>
#include <stdlib.h>

#include "tests/contract/harness/stream.h"

#define NODES_MAX 32

const struct backend *backend;

/* Not from malloc(), which in the simulated world belongs to the library's process. */
static struct node nodes[NODES_MAX];
static size_t node_count;
static char *const *common_options;
static bool locked;
static char closed_mark;

void node_enter(struct node *node)
{
	check(!locked);
	locked = true;
	player_enter(node->player);
}

void node_leave(void)
{
	player_leave();
	locked = false;
}

bool has_closed(const struct rmsg_connection *connection)
{
	return rmsg_connection_user(connection) == &closed_mark;
}

void callback_begin(const struct rmsg_connection *connection)
{
	if (locked)
		fail("a callback ran within a call to the library, or within another callback");
	if (connection && has_closed(connection))
		fail("a callback followed `closed`");
	locked = true;
}

void callback_end(void)
{
	locked = false;
}

/* For a callback that makes no call. */
static struct node *note(void *arg, const struct rmsg_connection *connection)
{
	struct node *node = arg;

	check(!node->stopped);
	callback_begin(connection);
	callback_end();
	return node;
}

struct rmsg_connection_status status_of(struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };

	check_ok(rmsg_connection_get_status(connection, &status));
	return status;
}

void node_keep(struct node *node, struct rmsg_connection *connection)
{
	for (size_t i = 0; i < node->handle_count; i++) {
		if (node->handles[i] == connection) {
			rmsg_connection_release(connection);
			return;
		}
	}
	check(node->handle_count < NODE_HANDLES_MAX);
	node->handles[node->handle_count++] = connection;
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct node *node = note(arg, connection);

	callback_begin(connection);
	node->messages++;
	if (node->on_message)
		node->on_message(node, connection, message);
	else
		stream_receive(message);
	callback_end();
}

static void note_link(struct node *node, struct rmsg_connection *connection, unsigned int firsts)
{
	const struct rmsg_connection_status status = status_of(connection);

	check_equal(status.state, RMSG_STATE_OPEN);
	check_equal(!!(firsts & RMSG_FIRST_OF_CONNECTION), !status.reconnects);
	node->firsts = firsts;
	if (status.peer_nonce == node->nonce)
		return;
	check_contains(status.transport, backend->transport);
	check_equal(!!*status.device, !strcmp(backend->transport, "rdma"));
}

static void on_place(void *arg, struct rmsg_connection *connection,
		     struct rmsg_placement *placement)
{
	const struct node *node = arg;

	callback_begin(connection);
	if (node->on_place)
		node->on_place(placement);
	callback_end();
}

static void on_connect(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	note(arg, connection)->connects++;
	note_link(arg, connection, firsts);
}

static void on_accept(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	struct node *node = note(arg, connection);

	node->accepts++;
	node->accepted = connection;
	note_link(node, connection, firsts);
	node_keep(node, rmsg_connection_retain(connection));
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	struct node *node = note(arg, connection);

	check(cause && *detail);
	node->faults++;
	node->fault_cause = cause;
	node->fault_at = stage_now();
	snprintf(node->fault_detail, sizeof(node->fault_detail), "%s", detail);
}

static void on_refused(void *arg, struct rmsg_connection *connection)
{
	note(arg, connection)->refusals++;
}

static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct node *node = note(arg, connection);

	node->resets++;
	node->reset_cause = cause;
}

static void on_remote_reset(void *arg, struct rmsg_connection *connection)
{
	note(arg, connection)->remote_resets++;
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	struct node *node = note(arg, connection);

	node->writables++;
	node->writable_priority = priority;
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct node *node = note(arg, connection);

	node->closes++;
	node->close_cause = cause;
	check_equal(status_of(connection).state, RMSG_STATE_CLOSED);
	check_equal(status_of(connection).queued_bytes, 0);
	rmsg_connection_set_user(connection, &closed_mark);
}

static bool on_admit(void *arg, const struct rmsg_applicant *applicant)
{
	struct node *node = note(arg, NULL);
	const char *name = applicant->name;

	check(*applicant->address && applicant->nonce);
	check_equal(!!*applicant->key_id, !!applicant->security);
	node->admissions++;
	node->applicant_security = applicant->security;
	snprintf(node->applicant, sizeof(node->applicant), "%s", name);
	return !node->barred || strcmp(name, node->barred) != 0;
}

static void on_log(void *arg, enum rmsg_log_level level, const char *line)
{
	struct node *node = arg;
	size_t len = strlen(node->log);

	snprintf(node->log + len, sizeof(node->log) - len, "%s\n", line);
	fprintf(stderr, "%.6f %s %c: %s\n", (double)stage_now() / SECONDS, node->spec.name,
		"EWND"[level], line);
}

static void set_option(struct rmsg_conf *conf, const char *option, const char *value)
{
	struct rmsg_error error;

	if (rmsg_conf_set(conf, option, value, &error))
		fail("%s", error.text);
}

static void set_options(struct rmsg_conf *conf, const char *list)
{
	char option[64];
	char value[64];
	int len;

	for (; *list; list += len) {
		if (sscanf(list, " %63[^=]=%63s%n", option, value, &len) != 2)
			fail("\"%s\" is not OPTION=VALUE", list);
		set_option(conf, option, value);
	}
}

static struct rmsg_conf *configure(const struct node_spec *spec)
{
	struct rmsg_conf *conf;

	check_ok(rmsg_conf_create(spec->name, &conf, NULL));
	set_option(conf, "ms_type", backend->ms_type);
	set_option(conf, "public_addr", backend->address[spec->side]);
	set_options(conf, "ms_bind_port_min=21000 ms_bind_port_max=21999");
	set_options(conf, "ms_initial_backoff=0.002 ms_max_backoff=0.05");
	for (char *const *at = common_options; *at; at++)
		set_options(conf, *at);
	set_options(conf, spec->options ? spec->options : "");
	return conf;
}

static struct rmsg_messenger *make_messenger(struct node *node, const char *name, bool listens)
{
	static const struct rmsg_dispatcher dispatcher = {
		.size = sizeof(dispatcher),
		.message = on_message,
		.place = on_place,
		.connect = on_connect,
		.accept = on_accept,
		.fault = on_fault,
		.refused = on_refused,
		.reset = on_reset,
		.remote_reset = on_remote_reset,
		.writable = on_writable,
		.closed = on_closed,
		.admit = on_admit,
	};
	const struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.name = name,
		.transport = strcmp(backend->transport, "seqpacket") != 0 ? NULL : "seqpacket",
		.dispatcher = &dispatcher,
		.dispatcher_arg = node,
	};
	struct rmsg_messenger *messenger;
	struct rmsg_error error;

	if (rmsg_messenger_create(node->context, &attr, &messenger, &error))
		fail("%s", error.text);
	check_ok(rmsg_messenger_set_policy(messenger, NULL, node->spec.policy, NULL));
	if ((listens && rmsg_messenger_bind(messenger, node->spec.address, &error)) ||
	    rmsg_messenger_start(messenger, &error))
		fail("%s", error.text);
	return messenger;
}

struct node *node_start(struct node_spec spec)
{
	struct node *node = &nodes[node_count++];
	struct rmsg_context_attr attr = { .size = sizeof(attr), .log = on_log, .log_arg = node };
	bool is_client = spec.policy == RMSG_POLICY_LOSSY_CLIENT ||
			 spec.policy == RMSG_POLICY_LOSSLESS_CLIENT;
	struct rmsg_error error;
	struct rmsg_conf *conf;

	check(node_count <= NODES_MAX);
	node->spec = spec;
	node->player = player_create(spec.side, spec.name, &attr);
	node_enter(node);
	attr.conf = conf = configure(&spec);
	if (rmsg_context_create(&attr, &node->context, &error))
		fail("%s", error.text);
	rmsg_conf_destroy(conf);
	check_ok(rmsg_transport_register(node->context, &seqpacket_transport, &node->faults_to_send,
					 NULL));
	check_ok(rmsg_context_start(node->context, NULL));
	player_run(node->player, node->context);
	node->messenger = make_messenger(node, NULL, spec.address || !is_client);
	node->nonce = rmsg_messenger_nonce(node->messenger);
	snprintf(node->address, sizeof(node->address), "%s",
		 rmsg_messenger_addresses(node->messenger));
	node_leave();
	return node;
}

struct rmsg_messenger *node_add_messenger(struct node *node, const char *name)
{
	struct rmsg_messenger *messenger;

	as(node, messenger = make_messenger(node, name, false));
	return messenger;
}

static void on_stopped(void *arg)
{
	note(arg, NULL)->stopped = true;
}

static void begin_stop(struct node *node)
{
	node_release(node);
	as(node, check_ok(rmsg_context_stop(node->context, on_stopped, node)));
}

static void finish_stop(struct node *node)
{
	static const char *const gauges[] = { "connections", "rdma_qps", "rdma_links_draining" };

	await(node->stopped);
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++)
		if (node_counter(node, gauges[i]))
			fail("%s has stopped, but %s is not 0", node->spec.name, gauges[i]);
	for (size_t i = 0; i < node->handle_count; i++)
		check(has_closed(node->handles[i]));
	node_hold(node);
	as(node, check_ok(rmsg_context_destroy(node->context)));
	node->context = NULL;
}

void node_stop(struct node *node)
{
	begin_stop(node);
	finish_stop(node);
}

struct node *node_restart(struct node *node)
{
	struct node_spec spec = node->spec;

	if (node->context)
		node_stop(node);
	spec.address = *node->address ? node->address : NULL;
	return node_start(spec);
}

void node_hold(struct node *node)
{
	player_run(node->player, NULL);
}

void node_release(struct node *node)
{
	player_run(node->player, node->context);
}

uint64_t node_counter(const struct node *node, const char *name)
{
	uint64_t value;

	check_ok(rmsg_context_counter(node->context, name, &value));
	return value;
}

static void count_connection(void *arg, struct rmsg_connection *connection)
{
	(void)connection;
	++*(size_t *)arg;
}

size_t node_connections(struct node *node)
{
	size_t count = 0;

	as(node, check_ok(rmsg_messenger_connections(node->messenger, count_connection, &count)));
	return count;
}

void linger(void)
{
	const uint64_t deadline = stage_now() + 20 * MS;

	while (stage_step(deadline, false))
		continue;
}

void pass_time(uint64_t ns)
{
	const uint64_t deadline = stage_now() + ns;

	while (stage_step(deadline, true))
		continue;
}

void nodes_begin(const struct backend *chosen, char *const *overrides)
{
	backend = chosen;
	common_options = overrides;
}

void nodes_end(void)
{
	for (struct node *node = nodes; node < nodes + node_count; node++)
		if (node->context)
			begin_stop(node);
	for (struct node *node = nodes; node < nodes + node_count; node++) {
		if (node->context)
			finish_stop(node);
		for (size_t i = 0; i < node->handle_count; i++)
			as(node, rmsg_connection_release(node->handles[i]));
		player_destroy(node->player);
	}
}
