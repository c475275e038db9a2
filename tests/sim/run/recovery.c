/*
 * The recovery phase. After the faults end, everything must drain, work again and release its
 * resources.
 */
#include <string.h>

#include "tests/sim/run/run.h"
#include "transport/connection/connection.h"
#include "transport/messenger/context.h"
#include "transport/rdma/device/host.h"

/* A send to a peer that has gone for good completes only when its session expires. */
#define DRAIN_LIMIT ((2 * SESSION_TIMEOUT_S + 30) * SIM_S)
/*
 * A flapping path is avoided for eight times ms_failback_interval. An injected failure of a move
 * starts the wait again. This limit for those two cases is over twice as long.
 */
#define FAILBACK_LIMIT (200 * SIM_S)
/*
 * The time for the probes themselves, which matters if ms_failback_interval is very short. On two
 * fabrics, a probe between the wrong pair of ports takes half a second to fail.
 */
#define FAILBACK_PROBES_TIME (1500 * SIM_MS)
/* Without netlink, a daemon reads its host's devices every five seconds. */
#define RESCAN_LIMIT (5500 * SIM_MS)
/* The longest ms_connection_ready_timeout of any run. */
#define ATTEMPT_LIMIT (10 * SIM_S)
/* If only one end remembers a session, the first send on it fails. */
#define ATTEMPTS 3
#define ATTEMPTS_WHILE_INJECTING 30

static void clear_machine_faults(const struct machine *machine)
{
	for (size_t i = 0; i < run.machine_count; i++) {
		sim_block(machine->host, run.machines[i].host, 0);
		sim_delay(machine->host, run.machines[i].host, 0);
		sim_corrupt(machine->host, run.machines[i].host, 0);
		sim_frame_fault(machine->host, run.machines[i].host, SIM_NO_FRAME_FAULT);
	}
	for (size_t i = 0; i < machine->nic_count; i++) {
		sim_nic_set_up(machine->nics[i], true);
		if (machine->models[i] != SIM_NO_RDMA)
			sim_nic_set_present(machine->nics[i], true);
	}
}

void recovery_end_faults(void)
{
	const struct daemon *daemon;

	sim_trace("the faults end");
	for (size_t i = 0; i < run.machine_count; i++)
		clear_machine_faults(&run.machines[i]);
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
		if (!handle->paused && !handle->deferred)
			continue;
		daemon_enter(handle->daemon);
		handle_pause(handle, false, false);
		sim_leave();
	}
}

/*
 * Marks down connections to dead instances, as Ceph does on a new map. Otherwise a connection to
 * one instance of a lossless peer would reject that peer's successors.
 */
static void forget_dead_instances(void)
{
	struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (handle->closed || !handle->instance ||
		    handle->instance == handle->peer->daemon->nonce)
			continue;
		daemon_enter(handle->daemon);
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

/*
 * The peer may have paused explicitly, or through push-back while its replies wait for a paused
 * client. A reply that was cancelled after it began still counts as queued.
 */
static bool peer_has_paused(const struct handle *handle)
{
	const bool pushed_back =
		(handle->paused || handle->deferred) && !handle->daemon->node->is_osd;
	const struct handle *other;

	cds_list_for_each_entry(other, &run.handles, in_run)
		if ((other->paused || other->deferred ||
		     (pushed_back && status_of(other->connection).queued_bytes)) &&
		    !other->closed && other->daemon->node == handle->peer &&
		    other->peer == handle->daemon->node)
			return true;
	return false;
}

static const char *pending_event(const struct handle *handle)
{
	if (handle->closed)
		return NULL;
	if (handle->open_sends)
		return "a completion";
	if (handle->marked_down || handle->closing || handle->refuses)
		return "`closed`";
	if (handle->timed_requests)
		return "the end of a request";
	if (handle->open_calls)
		return "a call";
	return handle->awaits_writable ? "`writable`" : NULL;
}

static const char *overdue_event(const struct handle *handle)
{
	const char *event = pending_event(handle);

	return event && !peer_has_paused(handle) ? event : NULL;
}

static bool all_drained(void *arg)
{
	const struct handle **waiting = arg;
	const struct handle *handle;

	if (*waiting && overdue_event(*waiting))
		return false;
	cds_list_for_each_entry(handle, &run.handles, in_run) {
		*waiting = handle;
		if (overdue_event(handle))
			return false;
	}
	return true;
}

static void await_drained(void)
{
	const struct handle *waiting = NULL;

	check_that(cluster_run_until(all_drained, &waiting, DRAIN_LIMIT),
		   "c%u of %s still waits for %s", waiting->id, waiting->daemon->node->name,
		   overdue_event(waiting));
}

/* Returns the message's record if the message was acknowledged, or else NULL. */
static struct record *try_send(struct daemon *daemon, struct handle *handle, struct node *peer)
{
	uint32_t size = tracker_random_size();
	struct record *record;

	daemon_enter(daemon);
	if (!handle)
		handle = handle_connect(daemon, peer);
	check_that(handle, "%s cannot connect to %s", daemon->node->name, peer->name);
	record = tracker_send(handle, (unsigned int)sim_between(0, LANES - 1),
			      MIN(size, SMALL_MESSAGE_LIMIT));
	sim_leave();
	await_drained();
	return record && record->outcome == RMSG_ACKNOWLEDGED ? record : NULL;
}

static void check_exchange(struct node *from, struct node *to)
{
	for (int i = run.injecting ? ATTEMPTS_WHILE_INJECTING : ATTEMPTS; i > 0; i--) {
		const struct record *request = try_send(from->daemon, NULL, to);

		if (request && try_send(to->daemon, request->to, from))
			return;
	}
	fatal("%s and %s cannot talk, although all is well", from->name, to->name);
}

static uint64_t failback_limit(const struct handle *handle)
{
	const struct rmsg_connection *connection = handle->connection;
	const struct failback *failback = &connection->dialer.failback;

	if (run.injecting || !connection->active->dialed || failback->held_until)
		return FAILBACK_LIMIT;
	return 2 * failback->interval + FAILBACK_PROBES_TIME;
}

/* Fails the run if a connection is still on TCP although RDMA has worked for `waited`. */
static bool all_on_rdma(uint64_t waited)
{
	const struct handle *handle;
	bool all = true;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		struct rmsg_connection_status status;

		if (handle->closed)
			continue;
		status = status_of(handle->connection);
		if (status.state != RMSG_STATE_OPEN || strcmp(status.transport, "tcp") != 0)
			continue;
		check_that(waited < failback_limit(handle),
			   "c%u of %s stays on TCP, although RDMA works: %s", handle->id,
			   handle->daemon->node->name, status.tcp_reason);
		all = false;
	}
	return all;
}

static bool all_have_answered(void *arg)
{
	const struct handle *handle;

	(void)arg;
	cds_list_for_each_entry(handle, &run.handles, in_run)
		if (!handle->closed && handle->connection->active &&
		    handle->connection->keepalive.liveness.heard < handle->asked_at)
			return false;
	return true;
}

/* A quiet link may have ended at the peer during a fault. It cannot fail back until it is used. */
static void find_dead_links(void)
{
	struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (handle->closed)
			continue;
		daemon_enter(handle->daemon);
		handle->asked_at = platform_now();
		connection_try_signal(handle->connection, SIGNAL_MEASURE);
		sim_leave();
	}
	check_that(cluster_run_until(all_have_answered, NULL, DRAIN_LIMIT),
		   "a link stays open, although it has not answered a keepalive");
}

static bool has_ended_attempt(void *arg)
{
	const struct handle *handle = arg;

	return handle->closed || !handle->connection->dialer.candidate;
}

/* An attempt that a fault has hit lasts until its own timeout, and so does a missed change. */
static void await_effects_of_faults(void)
{
	struct handle *handle;

	for (size_t i = 0; i < run.node_count; i++) {
		const struct rc_host *host = run.nodes[i].daemon->context->rdma;

		if (host->snapshot &&
		    !(host->rescan.watches[0].events && host->rescan.watches[1].events)) {
			cluster_run_until(NULL, NULL, RESCAN_LIMIT);
			break;
		}
	}
	cds_list_for_each_entry(handle, &run.handles, in_run)
		cluster_run_until(has_ended_attempt, handle, ATTEMPT_LIMIT);
}

/* Probes of a path that does not work can fill a listener that has room for only two handshakes. */
static void lift_handshake_limits(void)
{
	struct rmsg_error error;

	for (size_t i = 0; i < run.node_count; i++) {
		struct daemon *daemon = run.nodes[i].daemon;

		if (!daemon)
			continue;
		daemon_enter(daemon);
		check_that(!rmsg_context_set_option(daemon->context, "ms_max_handshakes", "1024",
						    &error),
			   "%s", error.text);
		sim_leave();
	}
}

static void await_failback(void)
{
	await_effects_of_faults();
	find_dead_links();
	for (const uint64_t start = sim_now(); !all_on_rdma(sim_now() - start);)
		cluster_run_until(NULL, NULL, 250 * SIM_MS);
}

static bool has_released_all(void *arg)
{
	return credits_all_released(arg);
}

static void close_everything(void)
{
	/*
	 * A hello that is still in flight creates a new connection, which the second round closes.
	 */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < run.node_count; i++)
			daemon_mark_down_all(run.nodes[i].daemon);
		cluster_run_until(NULL, NULL, SIM_S);
	}
	await_drained();
	for (size_t i = 0; i < run.node_count; i++)
		check_that(cluster_run_until(has_released_all, run.nodes[i].daemon, DRAIN_LIMIT),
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

/* A drain without a timeout ends only if everybody resumes, and answers every request. */
static void finish_drains(void)
{
	const uint64_t limit = sim_now() + DRAIN_LIMIT;
	const struct daemon *daemon;

	while ((daemon = drains_find_unfinished())) {
		check_that(sim_now() < limit, "%s does not finish its drain", daemon->node->name);
		resume_all();
		answer_all_requests();
		cluster_run_until(NULL, NULL, 100 * SIM_MS);
	}
}

static bool holds_no_messages(void *arg)
{
	return bounds_are_unused(((const struct daemon *)arg)->messenger);
}

void recovery_run(void)
{
	recovery_end_faults();
	run.recovering = true;
	run.requests = false;
	run.callback_actions = 0;
	while (run.kept_count)
		tracker_release_one();
	finish_drains();
	check_that(cluster_run_until(old_daemons_gone, NULL, 30 * SIM_S),
		   "a daemon does not finish stopping");
	check_that(cluster_run_until(devices_are_back, NULL, 30 * SIM_S),
		   "a removed device is held open");
	for (size_t i = 0; i < run.node_count; i++)
		if (!run.nodes[i].daemon)
			daemon_start(daemon_create(&run.nodes[i]), true);
	/* A paused connection must hold up no other. */
	await_drained();
	resume_all();
	await_drained();
	sim_trace("all has drained");
	lift_handshake_limits();
	forget_dead_instances();
	await_drained();
	for (size_t from = 0; from < run.node_count; from++)
		for (size_t to = 0; to < run.node_count; to++)
			if (run.nodes[to].is_osd)
				check_exchange(&run.nodes[from], &run.nodes[to]);
	for (size_t i = 0; i < run.node_count; i++)
		check_that(cluster_run_until(holds_no_messages, run.nodes[i].daemon, DRAIN_LIMIT),
			   "%s has room taken in its throttle, although all is quiet",
			   run.nodes[i].name);
	if (run.rdma_expected)
		await_failback();
	if (sim_one_in(2))
		close_everything();
}
