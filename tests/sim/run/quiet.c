/* After the faults: everything must drain, work again, and give back what it took. */
#include <string.h>

#include "tests/sim/run/run.h"

/* A send to a peer that has gone for good completes only when its session expires. */
#define DRAIN_LIMIT ((2 * SESSION_TIMEOUT_S + 30) * SIM_S)
/* Twice the longest wait, which is eight times ms_failback_interval, and some more. */
#define FAILBACK_LIMIT_S 200
/* A session that only one end remembers fails what is sent on it, once. */
#define ATTEMPTS 3
#define ATTEMPTS_WHILE_INJECTING 30

static void heal_machine(const struct machine *machine)
{
	for (size_t i = 0; i < run.machine_count; i++) {
		sim_block(machine->host, run.machines[i].host, 0);
		sim_delay(machine->host, run.machines[i].host, 0);
		sim_corrupt(machine->host, run.machines[i].host, 0);
	}
	for (size_t i = 0; i < machine->nic_count; i++) {
		sim_nic_set_up(machine->nics[i], true);
		if (machine->models[i] != SIM_NO_RDMA)
			sim_nic_set_present(machine->nics[i], true);
	}
}

void quiet_heal(void)
{
	const struct daemon *daemon;

	sim_trace("the faults end");
	for (size_t i = 0; i < run.machine_count; i++)
		heal_machine(&run.machines[i]);
	cds_list_for_each_entry(daemon, &run.daemons, in_run) {
		sim_process_fail(daemon->process, 0, 0);
		sim_process_slow_jobs(daemon->process, 0);
		sim_process_set_memlock(daemon->process, UINT64_MAX);
	}
}

static void resume_all(void)
{
	struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (!handle->paused)
			continue;
		enter(handle->daemon);
		handle_pause(handle, false, false);
		sim_leave();
	}
}

/* As on a new map. A connection to one instance of a lossless peer turns its successors away. */
static void forget_dead_instances(void)
{
	struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (handle->closed || !handle->instance ||
		    handle->instance == handle->peer->daemon->nonce)
			continue;
		enter(handle->daemon);
		handle_mark_down(handle);
		sim_leave();
	}
}

static bool old_daemons_gone(void *arg)
{
	const struct daemon *daemon;

	(void)arg;
	cds_list_for_each_entry(daemon, &run.daemons, in_run)
		if (daemon->stopping && sim_process_running(daemon->process))
			return false;
	return true;
}

/* By its own wish, or as a server whose answers wait for a client that has paused. */
static bool peer_has_paused(const struct handle *handle)
{
	const bool pushed_back = handle->paused && !handle->daemon->node->is_osd;
	const struct handle *other;

	cds_list_for_each_entry(other, &run.handles, in_run)
		if ((other->paused || (pushed_back && other->open_sends)) && !other->closed &&
		    other->daemon->node == handle->peer && other->peer == handle->daemon->node)
			return true;
	return false;
}

static const char *debt_to(const struct handle *handle)
{
	if (handle->closed)
		return NULL;
	if (handle->open_sends)
		return "a completion";
	if (handle->marked_down || handle->closing || handle->refuses)
		return "`closed`";
	if (handle->open_calls)
		return "a call";
	return handle->awaits_writable ? "`writable`" : NULL;
}

static const char *owed_to(const struct handle *handle)
{
	const char *debt = debt_to(handle);

	return debt && !peer_has_paused(handle) ? debt : NULL;
}

static bool drained(void *arg)
{
	const struct handle **waiting = arg;
	const struct handle *handle;

	if (*waiting && owed_to(*waiting))
		return false;
	cds_list_for_each_entry(handle, &run.handles, in_run) {
		*waiting = handle;
		if (owed_to(handle))
			return false;
	}
	return true;
}

static void drain(void)
{
	const struct handle *waiting = NULL;

	require(cluster_run_until(drained, &waiting, DRAIN_LIMIT), "c%u of %s still waits for %s",
		waiting->id, waiting->daemon->node->name, owed_to(waiting));
}

/* The record of a message that was acknowledged, or NULL. */
static struct record *try_send(struct daemon *daemon, struct handle *handle, struct node *peer)
{
	uint32_t size = ledger_random_size();
	struct record *record;

	enter(daemon);
	if (!handle)
		handle = handle_connect(daemon, peer);
	require(handle, "%s cannot connect to %s", daemon->node->name, peer->name);
	record = ledger_send(handle, (unsigned int)sim_between(0, LANES - 1),
			     MIN(size, SMALL_MESSAGE_LIMIT));
	sim_leave();
	drain();
	return record && record->outcome == RMSG_ACKNOWLEDGED ? record : NULL;
}

static void exchange(struct node *from, struct node *to)
{
	for (int i = run.injecting ? ATTEMPTS_WHILE_INJECTING : ATTEMPTS; i > 0; i--) {
		const struct record *request = try_send(from->daemon, NULL, to);

		if (request && try_send(to->daemon, request->to, from))
			return;
	}
	sim_fail("%s and %s cannot talk, although all is well", from->name, to->name);
}

static bool all_on_rdma(const struct handle **astray)
{
	const struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		struct rmsg_connection_status status = { .size = sizeof(status) };

		if (handle->closed)
			continue;
		rmsg_connection_get_status(handle->connection, &status);
		*astray = handle;
		if (status.state == RMSG_STATE_OPEN && !strcmp(status.transport, "tcp"))
			return false;
	}
	return true;
}

static void await_failback(void)
{
	const struct handle *astray = NULL;

	for (int second = 0; !all_on_rdma(&astray); second++) {
		require(second < FAILBACK_LIMIT_S, "c%u of %s stays on TCP, although RDMA works",
			astray->id, astray->daemon->node->name);
		cluster_run_until(NULL, NULL, SIM_S);
	}
}

static bool is_home(void *arg)
{
	return credits_are_home(arg);
}

static void close_everything(void)
{
	/* A hello that is on its way makes a new connection, which the second round closes. */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < run.node_count; i++)
			daemon_mark_down_all(run.nodes[i].daemon);
		cluster_run_until(NULL, NULL, SIM_S);
	}
	drain();
	for (size_t i = 0; i < run.node_count; i++)
		require(cluster_run_until(is_home, run.nodes[i].daemon, DRAIN_LIMIT),
			"%s holds connections, QPs or credits after closing all",
			run.nodes[i].name);
}

static bool devices_are_back(void *arg)
{
	(void)arg;
	for (size_t i = 0; i < run.machine_count; i++)
		for (size_t nic = 0; nic < run.machines[i].nic_count; nic++)
			if (run.machines[i].models[nic] != SIM_NO_RDMA &&
			    sim_nic_is_returning(run.machines[i].nics[nic]))
				return false;
	return true;
}

void quiet_phase(void)
{
	quiet_heal();
	run.quiet = true;
	run.whims = 0;
	while (run.kept_count)
		ledger_release_one();
	require(cluster_run_until(old_daemons_gone, NULL, 30 * SIM_S),
		"a daemon does not finish stopping");
	require(cluster_run_until(devices_are_back, NULL, 30 * SIM_S),
		"a removed device is held open");
	for (size_t i = 0; i < run.node_count; i++)
		if (!run.nodes[i].daemon)
			daemon_start(daemon_create(&run.nodes[i]), true);
	/* A paused connection must hold up no other. */
	drain();
	resume_all();
	drain();
	sim_trace("all has drained");
	forget_dead_instances();
	drain();
	for (size_t from = 0; from < run.node_count; from++)
		for (size_t to = 0; to < run.node_count; to++)
			if (run.nodes[to].is_osd)
				exchange(&run.nodes[from], &run.nodes[to]);
	if (run.rdma_expected)
		await_failback();
	if (sim_one_in(2))
		close_everything();
}
