/* profile_load PROFILE: counts what three workloads cost, and prints one line of JSON. */
#include <inttypes.h>
#include <stdlib.h>

#include <infiniband/verbs.h>
#include <rmsg/rmsg.h>

#include "tests/sim/world/world.h"

#define MIB (1 << 20)
#define STREAM_MIB 16
#define PEERS 500
#define QUIET_SECONDS 60
#define REQUESTS 100
#define PAUSE (5 * SIM_MS)

static struct end {
	struct sim_process *process;
	struct sim_nic *nic;
	struct rmsg_context *context;
	uint64_t received;
	uint64_t wake_ups;
} server, client;

static struct rmsg_error error;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context);
int __wrap_ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context);

int __wrap_ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	server.wake_ups += process_entered() == server.process;
	return __real_ibv_get_cq_event(channel, cq, context);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void check(int code)
{
	if (code)
		sim_fail("error %d: %s", code, error.text);
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	(void)connection, (void)message;
	((struct end *)arg)->received++;
}

static void open_end(struct end *end, const char *name, const char *profile,
		     struct sim_network *network)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	struct sim_host *host = sim_host_create(name);
	struct rmsg_conf *conf;

	*end = (struct end){ .process = sim_process_create(host, name),
			     .nic = sim_nic_create(host, network, SIM_MLX5) };
	check(rmsg_conf_create(name, &conf, &error));
	check(rmsg_conf_set(conf, "ms_profile", profile, &error));
	check(rmsg_conf_set(conf, "ms_type", "async+rdma", &error));
	attr.conf = conf;
	sim_enter(end->process);
	sim_process_loop(end->process, &attr);
	check(rmsg_context_create(&attr, &end->context, &error));
	check(rmsg_context_start(end->context, &error));
	sim_process_attach(end->process, end->context);
	sim_leave();
	rmsg_conf_destroy(conf);
}

static struct rmsg_messenger *add_messenger(struct end *end, const char *address)
{
	const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
						    .message = on_message };
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr),
						  .dispatcher = &dispatcher,
						  .dispatcher_arg = end };
	struct rmsg_messenger *messenger;

	sim_enter(end->process);
	check(rmsg_messenger_create(end->context, &attr, &messenger, &error));
	if (address)
		check(rmsg_messenger_bind(messenger, address, &error));
	check(rmsg_messenger_start(messenger, &error));
	sim_leave();
	return messenger;
}

static bool has_arrived(void *count)
{
	return server.received == *(uint64_t *)count;
}

/* One message at a time, over the connection that the messenger has or makes. */
static void deliver(struct rmsg_messenger *from, const struct rmsg_messenger *to, size_t len)
{
	static char bytes[MIB];
	const struct rmsg_peer peer = { .size = sizeof(peer),
					.name = rmsg_messenger_name(to),
					.addresses = rmsg_messenger_addresses(to) };
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .front = bytes,
					       .front_len = len };
	uint64_t expected = server.received + 1;
	struct rmsg_connection *connection;

	sim_enter(client.process);
	check(rmsg_connect(from, &peer, &connection, &error));
	check(rmsg_send(connection, &message));
	rmsg_connection_release(connection);
	sim_leave();
	if (!sim_run_until(has_arrived, &expected, 60 * SIM_S))
		sim_fail("a message did not arrive");
}

static uint64_t counter(const struct end *end, const char *name)
{
	uint64_t value = 0;

	check(rmsg_context_counter(end->context, name, &value));
	return value;
}

static void print(const char *name, uint64_t value)
{
	printf(", \"%s\": %" PRIu64, name, value);
}

static void stream(const struct rmsg_messenger *listener)
{
	struct rmsg_messenger *from = add_messenger(&client, NULL);
	uint64_t sends = 0;

	/* The first half lets the pools grow. */
	for (int i = 0; i < 2 * STREAM_MIB; i++) {
		if (i == STREAM_MIB)
			sends = counter(&client, "rdma_frames_sent");
		deliver(from, listener, MIB);
	}
	print("stream_sends", counter(&client, "rdma_frames_sent") - sends);
	print("stream_pinned_bytes", counter(&server, "rdma_pinned_bytes"));
}

static void crowd(const struct rmsg_messenger *listener)
{
	uint64_t frames;

	for (int i = 0; i < PEERS; i++)
		deliver(add_messenger(&client, NULL), listener, 64);
	frames = counter(&server, "frames_received");
	sim_run_for(QUIET_SECONDS * SIM_S);
	print("peers_pinned_bytes", counter(&server, "rdma_pinned_bytes"));
	print("peers_idle_frames", counter(&server, "frames_received") - frames);
}

static void trickle(const struct rmsg_messenger *listener)
{
	struct rmsg_messenger *from = add_messenger(&client, NULL);

	deliver(from, listener, 64);
	server.wake_ups = 0;
	for (int i = 0; i < REQUESTS; i++) {
		sim_run_for(PAUSE);
		deliver(from, listener, 64);
	}
	print("sparse_wake_ups", server.wake_ups);
}

int main(int argc, char **argv)
{
	void (*const workloads[])(const struct rmsg_messenger *) = { stream, crowd, trickle };

	if (argc != 2) {
		fputs("usage: profile_load PROFILE\n", stderr);
		return 2;
	}
	printf("{\"profile\": \"%s\"", argv[1]);
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		struct sim_network *network;

		sim_begin(1);
		network = sim_network_create();
		open_end(&server, "osd.0", argv[1], network);
		open_end(&client, "client.load", argv[1], network);
		workloads[i](add_messenger(&server, sim_nic_address(server.nic)));
		sim_end();
	}
	puts("}");
	return 0;
}
