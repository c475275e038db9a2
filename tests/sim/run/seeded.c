/* The seeded run: random work and random faults, and then the quiet phase. */
#include <string.h>

#include "tests/sim/run/run.h"

#define ACTIONS_MAX 150
#define STORM_LIMIT (15 * SIM_S)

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

/* Mostly short, and now and then up to `longest`. */
static uint64_t any_time(uint64_t longest)
{
	return sim_between(0, longest >> 2 * sim_between(0, 8));
}

/* Closed ones are chosen too, if seldom: every call must be safe on them. */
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
		ledger_send(handle, (unsigned int)(lane < LANES ? lane : sim_between(0, LANES - 1)),
			    ledger_random_size());
}

static void dial(const struct node *from, struct node *to)
{
	struct handle *handle;

	if (!from->daemon || !to->is_osd)
		return;
	enter(from->daemon);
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

	dial(a, b);
	if (sim_one_in(2))
		dial(b, a);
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
	enter(from->daemon);
	handle = handle_connect(from->daemon, to);
	if (handle)
		ledger_send(handle, 1, MIN(size, run.largest));
	sim_leave();
}

static bool frame_split(void *arg)
{
	return sim_stats()->split_frames > *(const uint64_t *)arg;
}

/* Cuts one link in mid-message again and again, which wears out an SRQ that loses buffers. */
static void barrage(void)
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

/* Drives a pair off RDMA, and then keeps messages in flight to the dialler while it moves back. */
static void detour(void)
{
	struct node *a = any_node();
	struct node *b = any_node();
	uint64_t pace = sim_between(5, 20) * SIM_MS;

	if (!b->is_osd || strcmp(run.ms_type, "auto") != 0)
		return;
	quiet_heal();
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
			enter(handle->daemon);
			ledger_send(handle, 1,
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

static void redial(struct handle *handle)
{
	rmsg_connection_redial(handle->connection);
}

static void release_some(void)
{
	while (run.kept_count && !sim_one_in(4))
		ledger_release_one();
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

static void revive(void)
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

static void stall(struct daemon *daemon)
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

static void cut(struct sim_host *from, struct sim_host *to)
{
	unsigned int traffic = any_traffic();

	sim_cut(from, to, traffic);
	if (sim_one_in(2))
		sim_cut(to, from, traffic);
}

static void block(struct sim_host *from, struct sim_host *to)
{
	unsigned int traffic = any_traffic();

	sim_block(from, to, traffic);
	if (sim_one_in(2))
		sim_block(to, from, traffic);
}

static void delay(struct sim_host *from, struct sim_host *to)
{
	sim_delay(from, to, any_time(SIM_S));
}

static void corrupt(struct sim_host *from, struct sim_host *to)
{
	if (run.checksums || run.security == RMSG_SECURITY_ENCRYPTED)
		sim_corrupt(from, to, any_traffic());
}

static void flap(struct sim_nic *nic)
{
	sim_nic_set_up(nic, false);
	if (sim_one_in(2)) {
		cluster_run_until(NULL, NULL, any_time(100 * SIM_MS));
		sim_nic_set_up(nic, true);
	}
}

static void unplug(struct sim_nic *nic)
{
	sim_nic_set_present(nic, false);
	if (sim_one_in(4))
		sim_nic_set_present(nic, true);
}

enum manner {
	/* In every run. */
	WORK,
	/* Each of the rest is in some runs only, so that no kind of fault masks the others. */
	CLOSING,
	FAULT,
};

/* One of the functions is set, and says what the action needs. */
static const struct action {
	enum manner manner;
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
	{ WORK, 2, .on_handle = redial },
	{ WORK, 2, .on_handle = handle_call },
	{ WORK, 5, .plain = release_some },
	{ WORK, 6, .plain = revive },
	{ WORK, 4, .plain = quiet_heal },
	{ CLOSING, 4, .on_handle = handle_mark_down },
	{ CLOSING, 4, .on_handle = handle_close },
	{ CLOSING, 1, .plain = mark_down_all },
	{ CLOSING, 2, .on_daemon = end_daemon },
	{ FAULT, 5, .on_daemon = fail_calls },
	{ FAULT, 1, .plain = barrage },
	{ FAULT, 3, .plain = detour },
	{ FAULT, 1, .on_daemon = forbid_pinning },
	{ FAULT, 3, .on_daemon = stall },
	{ FAULT, 2, .on_daemon = slow_jobs },
	{ FAULT, 15, .on_path = cut },
	{ FAULT, 6, .on_path = block },
	{ FAULT, 5, .on_path = delay },
	{ FAULT, 10, .on_path = corrupt },
	{ FAULT, 3, .on_device = flap },
	{ FAULT, 3, .on_device = sim_nic_renumber },
	{ FAULT, 2, .on_device = unplug },
};

static void perform(const struct action *action)
{
	struct handle *handle = action->on_handle ? any_handle() : NULL;
	struct daemon *daemon = any_node()->daemon;
	struct machine *machine = any_machine();
	size_t nic = sim_between(0, machine->nic_count - 1);

	run.disturbed |= action->manner == FAULT;
	if (action->plain)
		action->plain();
	if (action->on_daemon && daemon)
		action->on_daemon(daemon);
	if (action->on_path)
		action->on_path(machine->host, any_machine()->host);
	if (action->on_device && machine->models[nic] != SIM_NO_RDMA)
		action->on_device(machine->nics[nic]);
	if (handle) {
		enter(handle->daemon);
		action->on_handle(handle);
		sim_leave();
	}
}

/* Counting steps lands the next action inside a handshake or a message; time alone seldom does. */
static void pass_time(void)
{
	uint64_t until = sim_stats()->steps + sim_between(0, 40);

	if (sim_one_in(2))
		cluster_run_until(steps_taken, &until, 100 * SIM_MS);
	else
		cluster_run_until(NULL, NULL, any_time(3 * SIM_S));
}

static void storm(void)
{
	bool closing = sim_one_in(2);
	bool faults = !sim_one_in(8);
	unsigned int below[ARRAY_SIZE(actions)];
	unsigned int total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		enum manner manner = actions[i].manner;

		if (manner == WORK || ((manner == FAULT ? faults : closing) && sim_one_in(2)))
			total += actions[i].weight;
		below[i] = total;
	}
	run.may_close = closing;
	run.whims = (unsigned int)sim_between(0, 200);
	for (uint64_t left = sim_between(5, ACTIONS_MAX); left && sim_now() < STORM_LIMIT; left--) {
		uint64_t draw = sim_between(0, total - 1);
		size_t chosen = 0;

		while (draw >= below[chosen])
			chosen++;
		perform(&actions[chosen]);
		pass_time();
	}
}

/* Seeds from here on have a key. */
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
	storm();
	/* Otherwise everything shuts down in mid-flight, with the faults still on. */
	if (!sim_one_in(8))
		quiet_phase();
	cluster_end();
	return sim_between(0, UINT64_MAX - 1) ^ sim_now();
}
