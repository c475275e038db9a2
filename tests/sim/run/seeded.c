/* The seeded run: random work and random faults, followed by the recovery phase. */
#include <string.h>

#include "tests/sim/run/run.h"

#define ACTIONS_MAX 150
#define ACTIONS_TIME_LIMIT (15 * SIM_S)

/* SIM_FRAME_FAULTS allows every frame fault, and flipped bits too. */
static enum sim_frame_fault only_fault = SIM_FRAME_FAULTS;

void seeded_limit_faults(enum sim_frame_fault fault)
{
	only_fault = fault;
}

static struct node *any_node(void)
{
	return &run.nodes[sim_between(0, run.node_count - 1)];
}

static struct machine *any_machine(void)
{
	return &run.machines[sim_between(0, run.machine_count - 1)];
}

static unsigned int any_traffic(void)
{
	return (unsigned int)sim_between(SIM_TCP, SIM_ALL);
}

/* Returns a random time that is usually short, and at most `longest`. */
static uint64_t any_time(uint64_t longest)
{
	return sim_between(0, longest >> 2 * sim_between(0, 8));
}

/* Sometimes chooses a closed connection, because every call must be safe on one. */
static struct handle *any_handle(void)
{
	bool closed_too = sim_one_in(16);
	struct handle *chosen = NULL;
	struct handle *handle;
	uint64_t seen = 0;

	cds_list_for_each_entry(handle, &run.handles, in_run)
		if ((closed_too || !handle->closed) && sim_one_in(++seen))
			chosen = handle;
	return chosen;
}

static void send_some(struct handle *handle)
{
	uint64_t count = sim_one_in(6) ? sim_between(1, 40) : 1;
	uint64_t lane = sim_between(0, LANES);

	while (count--)
		tracker_send(handle,
			     (unsigned int)(lane < LANES ? lane : sim_between(0, LANES - 1)),
			     tracker_random_size());
}

static void dial_and_send(const struct node *from, struct node *to)
{
	struct handle *handle;

	if (!from->daemon || !to->is_osd)
		return;
	daemon_enter(from->daemon);
	handle = handle_connect(from->daemon, to);
	if (handle && !sim_one_in(8))
		send_some(handle);
	sim_leave();
}

/* Half the time the other end dials too, at once. */
static void connect_pair(void)
{
	struct node *a = any_node();
	struct node *b = any_node();

	dial_and_send(a, b);
	if (sim_one_in(2))
		dial_and_send(b, a);
}

static bool steps_taken(void *arg)
{
	return sim_stats()->steps >= *(const uint64_t *)arg;
}

static void send_one(const struct node *from, struct node *to, uint32_t size)
{
	struct handle *handle;

	if (!from->daemon || !to->is_osd || run.record_count > RECORDS_MAX / 2)
		return;
	daemon_enter(from->daemon);
	handle = handle_connect(from->daemon, to);
	if (handle)
		tracker_send(handle, 1, MIN(size, run.largest));
	sim_leave();
}

static bool frame_split(void *arg)
{
	return sim_stats()->split_frames > *(const uint64_t *)arg;
}

/* Cuts one link in mid-message again and again, which depletes an SRQ that loses buffers. */
static void cut_repeatedly(void)
{
	struct node *from = any_node();
	struct node *to = any_node();
	for (size_t i = 0; i < run.node_count; i++)
		if (run.nodes[i].is_osd && run.nodes[i].machine->models[0] == SIM_RXE_6_12)
			to = &run.nodes[i];
	for (int left = to->machine->models[0] == SIM_RXE_6_12 ? 60 : 6; left; left--) {
		uint64_t before;

		/* Other links keep the SRQ in use, or it would simply be replaced. */
		for (size_t i = 0; i < run.node_count; i++)
			send_one(&run.nodes[i], to, 0);
		cluster_run_until(NULL, NULL, 5 * SIM_MS);
		send_one(from, to, SMALL_MESSAGE_LIMIT);
		before = sim_stats()->split_frames;
		cluster_run_until(frame_split, &before, SIM_MS);
		sim_cut(to->machine->host, from->machine->host, SIM_RDMA);
		cluster_run_until(NULL, NULL, 5 * SIM_MS);
	}
}

/*
 * Forces a pair onto TCP, then keeps messages in flight to the dialer while it fails back to RDMA.
 */
static void fall_back_and_return(void)
{
	struct node *a = any_node();
	struct node *b = any_node();
	uint64_t pace = sim_between(5, 20) * SIM_MS;

	if (!b->is_osd || strcmp(run.ms_type, "auto") != 0)
		return;
	recovery_end_faults();
	sim_block(a->machine->host, b->machine->host, SIM_RDMA);
	send_one(a, b, 0);
	cluster_run_until(NULL, NULL, 1500 * SIM_MS);
	sim_block(a->machine->host, b->machine->host, 0);
	sim_delay(a->machine->host, b->machine->host, 2 * pace);
	for (int round = 0; round < 100 && run.record_count < RECORDS_MAX / 2; round++) {
		struct handle *handle;

		cds_list_for_each_entry(handle, &run.handles, in_run) {
			if (handle->closed || handle->daemon->node != b || handle->peer != a)
				continue;
			daemon_enter(handle->daemon);
			tracker_send(handle, 1,
				     round % 8 ? 100 : MIN(SMALL_MESSAGE_LIMIT, run.largest));
			sim_leave();
		}
		cluster_run_until(NULL, NULL, pace);
	}
}

static void toggle_pause(struct handle *handle)
{
	handle_pause(handle, !handle->paused && sim_one_in(2), false);
}

static void redial_handle(struct handle *handle)
{
	rmsg_connection_redial(handle->connection);
}

static void release_some(void)
{
	while (run.kept_count && !sim_one_in(4))
		tracker_release_one();
}

static void mark_down_all(void)
{
	struct daemon *daemon = any_node()->daemon;

	if (daemon)
		daemon_mark_down_all(daemon);
}

static void fail_calls(struct daemon *daemon)
{
	static const uint32_t rates[] = { 2, 10, 50, 300 };
	unsigned int calls = (unsigned int)sim_between(1, SIM_CALL_ANY);

	run.disturbed = true;
	if (sim_one_in(2))
		sim_process_fail(daemon->process, calls, pick(rates));
	else
		sim_process_fail_nth(daemon->process, calls, (uint32_t)sim_between(1, 30));
}

static void restart_node(void)
{
	struct node *node = any_node();
	struct daemon *daemon;

	if (node->daemon)
		return;
	daemon = daemon_create(node);
	if (sim_one_in(8))
		fail_calls(daemon);
	daemon_start(daemon, false);
}

static void end_daemon(struct daemon *daemon)
{
	struct node *node = daemon->node;

	if (sim_one_in(3))
		daemon_stop(daemon, sim_one_in(2));
	else
		daemon_kill(daemon, sim_one_in(2));
	if (sim_one_in(2))
		daemon_start(daemon_create(node), false);
}

/* The delay is too short to fail a link, but keeps the messages in flight as the drain begins. */
static void drain_under_load(struct daemon *daemon)
{
	struct handle *handle;

	cds_list_for_each_entry(handle, &run.handles, in_run) {
		if (handle->closed || (handle->daemon != daemon && handle->peer != daemon->node) ||
		    run.record_count > RECORDS_MAX / 2 || sim_one_in(2))
			continue;
		sim_delay(handle->daemon->node->machine->host, handle->peer->machine->host,
			  sim_between(0, 30 * SIM_MS));
		daemon_enter(handle->daemon);
		send_some(handle);
		sim_leave();
	}
	drains_start(daemon);
}

static void stall_daemon(struct daemon *daemon)
{
	uint64_t ns = any_time(4 * SIM_S);

	sim_trace("fault: %s stalls for %lu us", daemon->node->name, (unsigned long)(ns / SIM_US));
	sim_process_stall(daemon->process, ns);
}

static void slow_jobs(struct daemon *daemon)
{
	sim_process_slow_jobs(daemon->process, any_time(3 * SIM_S));
}

static void forbid_pinning(struct daemon *daemon)
{
	sim_process_set_memlock(daemon->process, sim_between(0, 1 << 20));
}

static void cut_path(struct sim_host *from, struct sim_host *to)
{
	unsigned int traffic = any_traffic();

	sim_cut(from, to, traffic);
	if (sim_one_in(2))
		sim_cut(to, from, traffic);
}

static void block_path(struct sim_host *from, struct sim_host *to)
{
	unsigned int traffic = any_traffic();

	sim_block(from, to, traffic);
	if (sim_one_in(2))
		sim_block(to, from, traffic);
}

static void delay_path(struct sim_host *from, struct sim_host *to)
{
	sim_delay(from, to, any_time(SIM_S));
}

static void corrupt_path(struct sim_host *from, struct sim_host *to)
{
	if (only_fault == SIM_FRAME_FAULTS &&
	    (run.checksums || run.security == RMSG_SECURITY_ENCRYPTED))
		sim_corrupt(from, to, any_traffic());
}

/* Without checksums, the library can detect only the faults that leave each frame intact. */
static void inject_frame_fault(void)
{
	enum sim_frame_fault fault =
		(enum sim_frame_fault)sim_between(SIM_DROP_FRAME, SIM_FRAME_FAULTS - 1);
	struct node *from = any_node();
	struct node *to = any_node();

	if (run.registers && sim_one_in(3))
		fault = SIM_SHORT_READ;
	if (only_fault != SIM_FRAME_FAULTS)
		fault = only_fault;
	if (fault == SIM_STALE_BYTES && !run.checksums)
		return;
	sim_frame_fault(from->machine->host, to->machine->host, fault);
	for (uint64_t count = sim_between(0, 4); count; count--)
		send_one(from, to, (uint32_t)sim_between(0, run.largest));
}

static void flap_port(struct sim_nic *nic)
{
	sim_nic_set_up(nic, false);
	if (sim_one_in(2)) {
		cluster_run_until(NULL, NULL, any_time(100 * SIM_MS));
		sim_nic_set_up(nic, true);
	}
}

static void unplug_device(struct sim_nic *nic)
{
	sim_nic_set_present(nic, false);
	if (sim_one_in(4))
		sim_nic_set_present(nic, true);
}

enum action_kind {
	/* These actions are enabled in every run. */
	WORK,
	/*
	 * Each other action is enabled in some runs only, so that no kind of fault masks the
	 * others.
	 */
	CLOSING,
	DRAINING,
	FAULT,
};

/* Exactly one of the functions is set. Its type says what the action applies to. */
static const struct action {
	enum action_kind kind;
	unsigned int weight;
	void (*plain)(void);
	void (*on_handle)(struct handle *handle);
	void (*on_daemon)(struct daemon *daemon);
	void (*on_path)(struct sim_host *from, struct sim_host *to);
	void (*on_device)(struct sim_nic *nic);
} actions[] = {
	{ WORK, 20, .plain = connect_pair },
	{ WORK, 40, .on_handle = send_some },
	{ WORK, 6, .on_handle = toggle_pause },
	{ WORK, 2, .on_handle = redial_handle },
	{ WORK, 2, .on_handle = handle_call },
	{ WORK, 3, .on_handle = answer_requests_late },
	{ WORK, 5, .plain = release_some },
	{ WORK, 6, .plain = restart_node },
	{ WORK, 4, .plain = recovery_end_faults },
	{ CLOSING, 4, .on_handle = handle_mark_down },
	{ CLOSING, 4, .on_handle = handle_close },
	{ CLOSING, 1, .plain = mark_down_all },
	{ CLOSING, 2, .on_daemon = end_daemon },
	{ FAULT, 5, .on_daemon = fail_calls },
	{ FAULT, 1, .plain = cut_repeatedly },
	{ FAULT, 3, .plain = fall_back_and_return },
	{ FAULT, 1, .on_daemon = forbid_pinning },
	{ FAULT, 3, .on_daemon = stall_daemon },
	{ FAULT, 2, .on_daemon = slow_jobs },
	{ FAULT, 15, .on_path = cut_path },
	{ FAULT, 6, .on_path = block_path },
	{ FAULT, 5, .on_path = delay_path },
	{ FAULT, 10, .on_path = corrupt_path },
	{ FAULT, 20, .plain = inject_frame_fault },
	{ FAULT, 3, .on_device = flap_port },
	{ FAULT, 3, .on_device = sim_nic_renumber },
	{ FAULT, 2, .on_device = unplug_device },
	{ CLOSING, 2, .on_daemon = daemon_rebind },
	{ WORK, 6, .on_handle = sends_cancel_some },
	{ WORK, 2, .on_daemon = application_raise_epoch },
	{ WORK, 2, .on_daemon = flow_change_throttle },
	{ WORK, 2, .on_daemon = flow_limit_a_type },
	{ DRAINING, 1, .on_daemon = drains_start },
	{ DRAINING, 2, .on_daemon = drain_under_load },
};

static void perform_action(const struct action *action)
{
	struct handle *handle = action->on_handle ? any_handle() : NULL;
	struct daemon *daemon = any_node()->daemon;
	struct machine *machine = any_machine();
	size_t nic = sim_between(0, machine->nic_count - 1);

	run.disturbed |= action->kind == FAULT;
	if (action->plain)
		action->plain();
	if (action->on_daemon && daemon)
		action->on_daemon(daemon);
	if (action->on_path)
		action->on_path(machine->host, any_machine()->host);
	if (action->on_device && machine->models[nic] != SIM_NO_RDMA)
		action->on_device(machine->nics[nic]);
	if (handle) {
		daemon_enter(handle->daemon);
		action->on_handle(handle);
		sim_leave();
	}
}

/*
 * Waiting for a number of steps puts the next action inside a handshake or a message, which waiting
 * for a time seldom does.
 */
static void pass_time(void)
{
	uint64_t until = sim_stats()->steps + sim_between(0, 40);

	if (sim_one_in(2))
		cluster_run_until(steps_taken, &until, 100 * SIM_MS);
	else
		cluster_run_until(NULL, NULL, any_time(3 * SIM_S));
}

static void run_random_actions(void)
{
	bool enabled[] = { [FAULT] = false };
	unsigned int below[ARRAY_SIZE(actions)];
	unsigned int total = 0;

	enabled[CLOSING] = sim_one_in(2);
	enabled[FAULT] = !sim_one_in(8);
	/* A drain can be held to its promises only in a run without faults. */
	enabled[DRAINING] = !enabled[FAULT] || sim_one_in(2);
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		enum action_kind kind = actions[i].kind;

		if (kind == WORK || (enabled[kind] && sim_one_in(2)))
			total += actions[i].weight;
		below[i] = total;
	}
	run.may_close = enabled[CLOSING];
	run.varies_connects = sim_one_in(2);
	run.callback_actions = (unsigned int)sim_between(0, 200);
	for (uint64_t left = sim_between(5, ACTIONS_MAX); left && sim_now() < ACTIONS_TIME_LIMIT;
	     left--) {
		uint64_t draw = sim_between(0, total - 1);
		size_t chosen = 0;

		while (draw >= below[chosen])
			chosen++;
		perform_action(&actions[chosen]);
		pass_time();
	}
}

/* Runs with this seed or a higher one use a key. */
#define KEYED_SEEDS 1000000000

uint64_t seeded_run(uint64_t seed)
{
	cluster_begin(seed);
	if (seed >= KEYED_SEEDS)
		run.security =
			seed % 4 == 3 ? RMSG_SECURITY_AUTHENTICATED : RMSG_SECURITY_ENCRYPTED;
	plan_random_cluster();
	for (size_t i = 0; i < run.node_count; i++)
		daemon_start(daemon_create(&run.nodes[i]), true);
	run_random_actions();
	/* Otherwise everything shuts down in mid-flight, with the faults still on. */
	if (!sim_one_in(8))
		recovery_run();
	cluster_end();
	return sim_between(0, UINT64_MAX - 1) ^ sim_now();
}
