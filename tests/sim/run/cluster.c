/* The machines, nodes and daemons of a run. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/run/run.h"

#define PORT_FIRST 6800
#define FEATURE_OF_ALL (UINT64_C(1) << 63)
/* This is many times what any run needs, so only a livelock reaches it. */
#define STEPS_MAX 5000000

struct run run;

void cluster_begin(uint64_t seed)
{
	static struct record records[RECORDS_MAX];

	sim_begin(seed);
	run = (struct run){ .records = records, .checksums = true };
	CDS_INIT_LIST_HEAD(&run.daemons);
	CDS_INIT_LIST_HEAD(&run.handles);
}

struct machine *cluster_add_machine(void)
{
	struct machine *machine = &run.machines[run.machine_count];
	char name[] = { 'h', (char)('0' + run.machine_count++), 0 };

	machine->host = sim_host_create(name);
	return machine;
}

void cluster_add_nic(struct machine *machine, struct sim_network *network, enum sim_model model)
{
	struct sim_nic *nic = sim_nic_create(machine->host, network, model);
	char *address = machine->addresses[machine->nic_count];
	char subnet[64];

	snprintf(address, sizeof(machine->addresses[0]), run.ipv6 ? "[fd00::%s]" : "%s",
		 sim_nic_address(nic));
	/* The IPv4 address is the last 32 bits, so its /16 is a /112. */
	snprintf(subnet, sizeof(subnet), "fd00::%s/112", sim_nic_address(nic));
	if (run.ipv6)
		sim_nic_add_address(nic, subnet);
	machine->models[machine->nic_count] = model;
	machine->nics[machine->nic_count++] = nic;

	sim_trace("h%td has %s at %s", machine - run.machines, sim_model_name(model), address);
}

void node_set(struct node *node, const char *option, const char *value)
{
	struct rmsg_error error;

	sim_trace("%s: %s = %s", node->name, option, value);
	check_that(!rmsg_conf_set(node->conf, option, value, &error), "%s", error.text);
}

static void machine_list_addresses(const struct machine *machine, size_t port, char *list,
				   size_t size)
{
	for (size_t i = 0, at = 0; i < machine->nic_count; i++)
		at += (size_t)snprintf(list + at, size - at, "%s%s:%zu", i ? "," : "",
				       machine->addresses[i], port);
}

static void node_set_port(struct node *node, size_t port)
{
	node->port = port;
	if (node->known_by_name)
		snprintf(node->addresses, sizeof(node->addresses), "h%td:%zu",
			 node->machine - run.machines, port);
	else
		machine_list_addresses(node->machine, port, node->addresses,
				       sizeof(node->addresses));
}

struct node *cluster_add_node(struct machine *machine, bool is_osd)
{
	size_t index = run.node_count++;
	struct node *node = &run.nodes[index];

	*node = (struct node){ .index = index, .is_osd = is_osd, .machine = machine };
	snprintf(node->name, sizeof(node->name), "%s.%c", is_osd ? "osd" : "client",
		 (char)('0' + index));
	node->known_by_name = is_osd && !run.ipv6 && machine->nic_count == 1 && sim_one_in(4);
	if (is_osd)
		node_set_port(node, PORT_FIRST + index);
	node->binds_wildcard = sim_one_in(4);
	sim_trace("%s is on h%td", node->name, machine - run.machines);
	check_that(!rmsg_conf_create_with(&application_options, node->name, &node->conf, NULL),
		   "no configuration");
	node_set(node, "ms_type", run.ms_type);
	node_set(node, "ms_async_rdma_cm", run.use_cm ? "true" : "false");
	node_set(node, "ms_bind_ipv6", run.ipv6 ? "true" : "false");
	node_set(node, "auth_supported", "none");
	node_set(node, "debug_ms", "1");
	node_set(node, "ms_session_timeout", "60");
	node_set(node, "ms_max_backoff", "2");
	return node;
}

uint64_t node_features(const struct node *node)
{
	return FEATURE_OF_ALL | UINT64_C(1) << node->index;
}

struct daemon *daemon_create(struct node *node)
{
	struct daemon *daemon = sim_alloc(sizeof(*daemon));

	daemon->node = node;
	daemon->process = sim_process_create(node->machine->host, node->name);
	flow_start(daemon);
	cds_list_add_tail(&daemon->in_run, &run.daemons);
	return daemon;
}

static int set_policies(const struct daemon *daemon)
{
	static const enum rmsg_policy to_osds[2][2] = {
		{ RMSG_POLICY_LOSSY_CLIENT, RMSG_POLICY_LOSSLESS_CLIENT },
		{ RMSG_POLICY_LOSSY_CLIENT, RMSG_POLICY_LOSSLESS_PEER },
	};
	bool is_osd = daemon->node->is_osd;
	int code = rmsg_messenger_set_policy(
		daemon->messenger, "osd",
		to_osds[is_osd][is_osd ? run.osds_lossless : run.clients_lossless], NULL);

	return code ? code :
		      rmsg_messenger_set_policy(daemon->messenger, NULL,
						run.clients_lossless ? RMSG_POLICY_STATEFUL_SERVER :
								       RMSG_POLICY_STATELESS_SERVER,
						NULL);
}

static int daemon_start_messenger(struct daemon *daemon, struct rmsg_error *error)
{
	const struct node *node = daemon->node;
	const char *wildcard = run.ipv6 ? "[::]" : "0.0.0.0";
	size_t binds = node->binds_wildcard ? 1 : node->machine->nic_count;
	struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.dispatcher = &handle_dispatcher,
		.dispatcher_arg = daemon,
	};
	int code = rmsg_messenger_create(daemon->context, &attr, &daemon->messenger, error);

	if (!code)
		code = set_policies(daemon);
	if (!code)
		code = rmsg_messenger_set_features(daemon->messenger, "osd", node_features(node),
						   FEATURE_OF_ALL, error);
	if (!code)
		code = rmsg_messenger_set_features(daemon->messenger, NULL, node_features(node), 0,
						   error);
	for (size_t i = 0; !code && node->is_osd && i < binds; i++) {
		char address[64];

		snprintf(address, sizeof(address), "%s:%zu",
			 node->binds_wildcard ? wildcard : node->machine->addresses[i], node->port);
		code = rmsg_messenger_bind(daemon->messenger, address, error);
	}
	if (!code && node->binds_wildcard && sim_one_in(2))
		code = rmsg_messenger_advertise(daemon->messenger, node->machine->addresses[0],
						error);
	return code ? code : rmsg_messenger_start(daemon->messenger, error);
}

static int daemon_start_context(struct daemon *daemon, struct rmsg_error *error)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr),
					  .conf = daemon->node->conf,
					  .option_changed = application_on_option,
					  .option_arg = daemon };
	int code;

	sim_process_loop(daemon->process, &attr);
	code = rmsg_context_create(&attr, &daemon->context, error);
	if (code)
		return code;
	code = rmsg_context_start(daemon->context, error);
	if (code)
		check_that(!rmsg_context_destroy(daemon->context), "an unstarted context is busy");
	else
		sim_process_attach(daemon->process, daemon->context);
	return code;
}

bool daemon_start(struct daemon *daemon, bool must)
{
	struct rmsg_error error = { "" };
	int code;

	sim_enter(daemon->process);
	sim_trace("starts");
	code = daemon_start_context(daemon, &error);
	if (!code)
		code = application_start(daemon, &error);
	if (!code)
		code = daemon_start_messenger(daemon, &error);
	check_that(!code || !must, "cannot start (%d): %s", code, error.text);
	if (code)
		sim_trace("cannot start (%d): %s", code, error.text);
	else
		daemon->nonce = rmsg_messenger_nonce(daemon->messenger);
	sim_leave();
	daemon->node->daemon = daemon;
	if (code)
		daemon_stop(daemon, false);
	return !code;
}

static void daemon_mark_stopping(struct daemon *daemon)
{
	daemon->stopping = true;
	daemon->node->daemon = NULL;
	daemon->node->has_been_down = true;
	for (size_t i = 0; i < run.node_count; i++)
		allow_session_end(daemon->node, &run.nodes[i]);
}

static void note_messenger_stopped(void *arg)
{
	struct daemon *daemon = arg;

	check_that(!daemon->messenger_stopped, "a messenger stopped twice");
	daemon->messenger_stopped = true;
	sim_process_stop(daemon->process);
}

void daemon_stop(struct daemon *daemon, bool messenger_first)
{
	int code;

	sim_trace("%s stops", daemon->node->name);
	daemon_mark_stopping(daemon);
	if (!messenger_first) {
		sim_process_stop(daemon->process);
		return;
	}
	sim_enter_thread(daemon->process);
	if (sim_one_in(2))
		code = rmsg_messenger_stop(daemon->messenger, note_messenger_stopped, daemon);
	else
		code = rmsg_messenger_destroy(daemon->messenger, note_messenger_stopped, daemon);
	sim_leave();
	/* The end of a drain may have begun to stop the messenger. */
	if (code == -EALREADY && daemon->draining)
		sim_process_stop(daemon->process);
	else
		check_that(!code, "stopping the messenger gave %d", code);
}

void daemon_kill(struct daemon *daemon, bool silently)
{
	daemon_mark_stopping(daemon);
	sim_process_kill(daemon->process, silently);
}

void daemon_enter(const struct daemon *daemon)
{
	if (sim_one_in(4))
		sim_enter_thread(daemon->process);
	else
		sim_enter(daemon->process);
}

void daemon_mark_down_all(struct daemon *daemon)
{
	struct handle *handle;

	for (size_t i = 0; i < run.node_count; i++)
		allow_session_end(daemon->node, &run.nodes[i]);
	cds_list_for_each_entry(handle, &run.handles, in_run)
		handle->marked_down |= handle->daemon == daemon;
	daemon_enter(daemon);
	sim_trace("marks all down");
	run.calling = true;
	rmsg_messenger_mark_down_all(daemon->messenger);
	run.calling = false;
	sim_leave();
}

void daemon_rebind(struct daemon *daemon)
{
	struct node *node = daemon->node;
	const size_t port = node->port + NODES_MAX;
	char list[sizeof(node->addresses)];
	struct rmsg_error error;
	struct handle *handle;
	int code;

	if (!node->is_osd || daemon->draining)
		return;
	if (node->binds_wildcard)
		snprintf(list, sizeof(list), "%s:%zu", run.ipv6 ? "[::]" : "0.0.0.0", port);
	else
		machine_list_addresses(node->machine, port, list, sizeof(list));
	daemon_enter(daemon);
	sim_trace("binds %s", list);
	run.calling = true;
	code = rmsg_messenger_rebind(daemon->messenger, list, NULL, 0, &error);
	run.calling = false;
	sim_leave();
	check_that(!code || run.disturbed, "cannot rebind (%d): %s", code, error.text);
	if (code)
		return;
	node_set_port(node, port);
	node->has_been_down = true;
	daemon_mark_down_all(daemon);
	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (handle->peer != node || handle->closed)
			continue;
		daemon_enter(handle->daemon);
		handle_mark_down(handle);
		sim_leave();
	}
}

struct wait {
	bool (*done)(void *arg);
	void *arg;
};

static bool check_step(void *arg)
{
	const struct wait *wait = arg;

	check_that(sim_stats()->steps < STEPS_MAX, "the run does not finish");
	credits_check();
	sends_check_bounds();
	flow_check();
	return wait->done && wait->done(wait->arg);
}

bool cluster_run_until(bool (*done)(void *arg), void *arg, uint64_t limit)
{
	struct wait wait = { done, arg };

	return sim_run_until(check_step, &wait, limit);
}

static bool all_gone(void *arg)
{
	const struct daemon *daemon;

	(void)arg;
	cds_list_for_each_entry(daemon, &run.daemons, in_run)
		if (sim_process_running(daemon->process))
			return false;
	return true;
}

/* Handles and retained messages are released last, to test that they outlive their context. */
static void release_all(void)
{
	struct handle *handle;
	struct handle *next;

	while (run.kept_count)
		tracker_release_one();
	cds_list_for_each_entry_safe(handle, next, &run.handles, in_run) {
		check_that(handle->closed, "connection %u of %s never closed", handle->id,
			   handle->daemon->node->name);
		sim_enter_thread(handle->daemon->process);
		rmsg_connection_release(handle->connection);
		sim_leave();
		free(handle);
	}
}

void cluster_end(void)
{
	struct daemon *daemon;
	struct daemon *next;

	for (size_t i = 0; i < run.node_count; i++)
		if (run.nodes[i].daemon)
			daemon_stop(run.nodes[i].daemon, sim_one_in(4));
	check_that(cluster_run_until(all_gone, NULL, 30 * SIM_S),
		   "a daemon does not finish stopping");
	check_that(!drains_find_unfinished(), "`drained` was never called");
	release_all();
	sim_end();
	cds_list_for_each_entry_safe(daemon, next, &run.daemons, in_run)
		free(daemon);
	for (size_t i = 0; i < run.node_count; i++)
		rmsg_conf_destroy(run.nodes[i].conf);
	totals_add_world();
}

void totals_add_world(void)
{
	totals->steps += sim_stats()->steps;
	totals->reads += sim_stats()->reads;
	totals->gathers += sim_stats()->gathers;
	totals->rdma_frames += sim_stats()->rdma_frames;
	totals->tcp_bytes += sim_stats()->tcp_bytes;
	totals->lost_buffers += sim_stats()->lost_buffers;
	for (size_t i = 0; i < SIM_FRAME_FAULTS; i++)
		totals->frame_faults[i] += sim_stats()->frame_faults[i];
	totals->failed_calls += sim_stats()->failed_calls;
}
