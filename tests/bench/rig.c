#include "tests/bench/rig.h"

#include <stdio.h>
#include <stdlib.h>

#define PEERS_PER_HOST 1000
#define PATIENCE (300 * SIM_S)

enum type {
	TYPE_PLAIN,
	TYPE_ECHO,
};

static uint8_t payload[RIG_MESSAGE_MAX];

static void check(int code, const struct rmsg_error *error)
{
	if (code)
		sim_fail("error %d: %s", code, error ? error->text : "from a call with no text");
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause);

static void send_next(struct rig *rig)
{
	const struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = rig->echo ? TYPE_ECHO : TYPE_PLAIN,
		.data = rig->region ? rmsg_region_bytes(rig->region, NULL) : payload,
		.region = rig->region,
		.data_len = rig->size,
		.sent = rig->echo ? NULL : on_sent,
		.sent_arg = rig,
	};

	if (!rig->to_send)
		return;
	rig->to_send--;
	check(rmsg_send(rig->connections[rig->turn++ % rig->accepted], &message), NULL);
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct rig *rig = arg;

	if (outcome != RMSG_ACKNOWLEDGED)
		sim_fail("a send failed: %s", rmsg_cause_name(cause));
	rig->unfinished--;
	send_next(rig);
}

static void on_echo(void *arg, struct rmsg_connection *connection,
		    const struct rmsg_message *message)
{
	(void)connection;
	(void)message;
	on_sent(arg, RMSG_ACKNOWLEDGED, RMSG_CAUSE_NONE);
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct rig *rig = arg;
	const struct rmsg_outgoing echo = { sizeof(echo), .data = payload, .data_len = rig->size };

	if (rmsg_message_priority(message) == RMSG_PRIORITY_HIGH)
		rig->urgent_delivered++;
	else
		rig->delivered++;
	if (rmsg_message_type(message) == TYPE_ECHO)
		check(rmsg_send(connection, &echo), NULL);
}

static void on_accept(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	struct rig *rig = arg;

	if (firsts & RMSG_FIRST_OF_CONNECTION)
		rig->connections[rig->accepted++] = rmsg_connection_retain(connection);
}

/* Enters the process. */
static struct rmsg_context *start_context(const struct rig *rig, struct sim_process *process)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	const char *type = rig->plan.model == SIM_NO_RDMA ? "async+posix" : "async+rdma";
	struct rmsg_context *context;
	struct rmsg_error error;
	struct rmsg_conf *conf;

	check(rmsg_conf_create(NULL, &conf, &error), &error);
	check(rmsg_conf_set(conf, "ms_type", type, &error), &error);
	for (const char *const *option = rig->plan.options; option && *option; option += 2)
		check(rmsg_conf_set(conf, option[0], option[1], &error), &error);
	attr.conf = conf;
	sim_enter(process);
	sim_process_loop(process, &attr);
	check(rmsg_context_create(&attr, &context, &error), &error);
	check(rmsg_context_start(context, &error), &error);
	sim_process_attach(process, context);
	rmsg_conf_destroy(conf);
	return context;
}

/* With an address, it is the hub. */
static struct rmsg_messenger *start_messenger(struct rig *rig, struct rmsg_context *context,
					      const char *name, const char *address)
{
	const struct rmsg_dispatcher dispatcher = { sizeof(dispatcher), .accept = on_accept,
						    .message = address ? on_echo : on_message };
	const struct rmsg_messenger_attr attr = { sizeof(attr), name, .dispatcher = &dispatcher,
						  .dispatcher_arg = rig };
	enum rmsg_policy policy =
		address ? RMSG_POLICY_STATEFUL_SERVER : RMSG_POLICY_LOSSLESS_CLIENT;
	struct rmsg_messenger *messenger;
	struct rmsg_error error;

	check(rmsg_messenger_create(context, &attr, &messenger, &error), &error);
	check(rmsg_messenger_set_policy(messenger, NULL, policy, NULL), NULL);
	if (address)
		check(rmsg_messenger_bind(messenger, address, &error), &error);
	check(rmsg_messenger_start(messenger, &error), &error);
	return messenger;
}

static void add_host(struct rig *rig, size_t first, struct sim_network *network, const char *hub)
{
	const struct rmsg_peer peer = { sizeof(peer), "osd.0", .addresses = hub };
	struct sim_host *host = sim_host_create("peers");
	struct sim_process *process = sim_process_create(host, "peers");
	struct rmsg_context *context;

	sim_nic_create(host, network, rig->plan.model);
	context = start_context(rig, process);
	for (size_t i = first; i < MIN(first + PEERS_PER_HOST, rig->plan.peers); i++) {
		struct rmsg_connection *connection;
		struct rmsg_error error;
		char name[32];

		snprintf(name, sizeof(name), "client.%zu", i);
		check(rmsg_connect(start_messenger(rig, context, name, NULL), &peer, &connection,
				   &error),
		      &error);
		rmsg_connection_release(connection);
	}
	sim_leave();
	if (!first) {
		rig->peer = process;
		rig->peer_context = context;
	}
}

static bool all_accepted(void *arg)
{
	const struct rig *rig = arg;

	return rig->accepted == rig->plan.peers;
}

void rig_begin(struct rig *rig, const struct rig_plan *plan)
{
	struct sim_network *network;
	struct sim_host *host;
	struct sim_nic *nic;
	char address[64];

	sim_begin(1);
	*rig = (struct rig){ .plan = *plan };
	rig->connections = sim_alloc(plan->peers * sizeof(struct rmsg_connection *));
	network = sim_network_create();
	host = sim_host_create("hub");
	nic = sim_nic_create(host, network, plan->model);
	snprintf(address, sizeof(address), "%s:6800", sim_nic_address(nic));
	rig->hub = sim_process_create(host, "hub");
	rig->hub_context = start_context(rig, rig->hub);
	start_messenger(rig, rig->hub_context, "osd.0", address);
	sim_leave();
	for (size_t first = 0; first < plan->peers; first += PEERS_PER_HOST)
		add_host(rig, first, network, address);
	if (!sim_run_until(all_accepted, rig, PATIENCE))
		sim_fail("of %zu peers, %zu connected", plan->peers, rig->accepted);
}

void rig_end(struct rig *rig)
{
	sim_enter(rig->hub);
	rmsg_region_release(rig->region);
	for (size_t i = 0; i < rig->accepted; i++)
		rmsg_connection_release(rig->connections[i]);
	sim_leave();
	sim_end();
	free(rig->connections);
}

void rig_start(struct rig *rig, size_t size, uint64_t count, size_t depth, bool echo)
{
	rig->size = size;
	rig->echo = echo;
	rig->to_send = rig->unfinished = count;
	sim_enter(rig->hub);
	while (depth--)
		send_next(rig);
	sim_leave();
}

static bool all_finished(void *arg)
{
	return !((const struct rig *)arg)->unfinished;
}

void rig_finish(struct rig *rig)
{
	if (!sim_run_until(all_finished, rig, PATIENCE))
		sim_fail("%lu messages never finished", (unsigned long)rig->unfinished);
}

void rig_use_region(struct rig *rig)
{
	sim_enter(rig->hub);
	check(rmsg_region_alloc(rig->hub_context, RIG_MESSAGE_MAX, &rig->region), NULL);
	sim_leave();
}

void rig_send_urgent(struct rig *rig)
{
	const struct rmsg_outgoing message = { sizeof(message), .priority = RMSG_PRIORITY_HIGH,
					       .data = payload, .data_len = 64 };

	sim_enter(rig->hub);
	check(rmsg_send(rig->connections[0], &message), NULL);
	sim_leave();
}

uint64_t rig_counter(const struct rmsg_context *context, const char *name)
{
	uint64_t value;

	check(rmsg_context_counter(context, name, &value), NULL);
	return value;
}
