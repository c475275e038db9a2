/* One messenger with very many peers, spread over two InfiniBand subnets. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/run/run.h"

#define SUBNETS 2
#define PEERS_PER_HOST 1000

/* Each peer is a messenger of its own. A host's peers share one context. */
struct crowd {
	uint64_t peers;
	uint64_t acknowledged;
	uint64_t received;
	uint64_t expected;
	struct peer {
		struct sim_process *process;
		struct rmsg_connection *connection;
	} * members;
};

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct crowd *crowd = arg;

	(void)connection;
	(void)message;
	crowd->received++;
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct crowd *crowd = arg;

	require(outcome == RMSG_ACKNOWLEDGED, "a send failed: %s", rmsg_cause_name(cause));
	crowd->acknowledged++;
}

/* Enters the new process. */
static struct rmsg_context *start_context(struct sim_process *process)
{
	static const char *const options[][2] = {
		{ "ms_type", "async+rdma" },
		{ "ms_async_rdma_buffer_size", "4096" },
		{ "ms_async_rdma_receive_buffers", "0" },
		{ "ms_async_rdma_memory_limit", "4Gi" },
	};
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	struct rmsg_context *context;
	struct rmsg_error error;
	struct rmsg_conf *conf;

	require(!rmsg_conf_create(NULL, &conf, &error), "%s", error.text);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		require(!rmsg_conf_set(conf, options[i][0], options[i][1], &error), "%s",
			error.text);
	attr.conf = conf;
	sim_enter(process);
	sim_process_loop(process, &attr);
	require(!rmsg_context_create(&attr, &context, &error) &&
			!rmsg_context_start(context, &error),
		"%s", error.text);
	sim_process_attach(process, context);
	rmsg_conf_destroy(conf);
	return context;
}

static struct rmsg_messenger *start_messenger(struct crowd *crowd, struct rmsg_context *context,
					      const char *name, const char *address)
{
	static const struct rmsg_dispatcher dispatcher = { sizeof(dispatcher),
							   .message = on_message };
	struct rmsg_messenger_attr attr = { sizeof(attr), name, .dispatcher = &dispatcher,
					    .dispatcher_arg = crowd };
	struct rmsg_error error = { "no policy" };
	struct rmsg_messenger *messenger;

	require(!rmsg_messenger_create(context, &attr, &messenger, &error) &&
			!rmsg_messenger_set_policy(messenger, NULL,
						   address ? RMSG_POLICY_STATEFUL_SERVER :
							     RMSG_POLICY_LOSSLESS_CLIENT,
						   NULL) &&
			(!address || !rmsg_messenger_bind(messenger, address, &error)) &&
			!rmsg_messenger_start(messenger, &error),
		"%s", error.text);
	return messenger;
}

static void add_peers(struct crowd *crowd, uint64_t first, struct sim_network *network,
		      const char *server)
{
	struct sim_host *host = sim_host_create("peers");
	struct sim_process *process = sim_process_create(host, "peers");
	struct rmsg_peer peer = { sizeof(peer), "osd.0", .addresses = server };
	struct rmsg_context *context;
	struct rmsg_error error;
	char name[32];

	sim_nic_create(host, network, SIM_INFINIBAND);
	context = start_context(process);
	for (uint64_t i = first; i < MIN(first + PEERS_PER_HOST, crowd->peers); i++) {
		snprintf(name, sizeof(name), "client.%lu", (unsigned long)i);
		crowd->members[i].process = process;
		require(!rmsg_connect(start_messenger(crowd, context, name, NULL), &peer,
				      &crowd->members[i].connection, &error),
			"%s", error.text);
	}
	sim_leave();
}

static bool all_arrived(void *arg)
{
	const struct crowd *crowd = arg;

	return crowd->acknowledged == crowd->expected;
}

static void send_round(struct crowd *crowd)
{
	struct rmsg_outgoing message = { sizeof(message), .sent = on_sent, .sent_arg = crowd };

	for (uint64_t i = 0; i < crowd->peers; i++) {
		sim_enter(crowd->members[i].process);
		require(!rmsg_send(crowd->members[i].connection, &message), "a send was refused");
		sim_leave();
	}
	crowd->expected += crowd->peers;
	require(sim_run_until(all_arrived, crowd, 300 * SIM_S) &&
			crowd->received == crowd->expected,
		"of %lu messages, %lu arrived", (unsigned long)crowd->expected,
		(unsigned long)crowd->received);
}

void scale_run(uint64_t peers)
{
	struct crowd crowd = { peers, .members = sim_alloc(peers * sizeof(struct peer)) };
	struct sim_network *networks[SUBNETS];
	char addresses[SUBNETS][64];
	struct sim_host *server;
	struct sim_nic *nics[SUBNETS];

	sim_begin(peers);
	server = sim_host_create("server");
	for (size_t i = 0; i < SUBNETS; i++) {
		networks[i] = sim_network_create();
		nics[i] = sim_nic_create(server, networks[i], SIM_INFINIBAND);
		snprintf(addresses[i], sizeof(addresses[i]), "%s:6800", sim_nic_address(nics[i]));
	}
	start_messenger(&crowd, start_context(sim_process_create(server, "osd.0")), "osd.0",
			"0.0.0.0:6800");
	sim_leave();
	for (uint64_t i = 0; i * PEERS_PER_HOST < peers; i++)
		add_peers(&crowd, i * PEERS_PER_HOST, networks[i % SUBNETS],
			  addresses[i % SUBNETS]);
	send_round(&crowd);
	/* Every link on one subnet goes at once, and all must return. */
	sim_nic_renumber(nics[0]);
	send_round(&crowd);
	for (uint64_t i = 0; i < peers; i++) {
		sim_enter(crowd.members[i].process);
		rmsg_connection_release(crowd.members[i].connection);
		sim_leave();
	}
	sim_end();
	free(crowd.members);
	totals->acknowledged += crowd.acknowledged;
	totals_add_world();
}
