/* How soon a connection returns from TCP to RDMA, and that it does not follow a flapping path. */
#include "tests/sim/scenarios/rig.h"

#define CM "ms_async_rdma_cm=true "
/* The longest that a fall to TCP takes: a lost send, and then an attempt that gets no answer. */
#define FALL_MAX (4 * SIM_S)
/* After this long on RDMA, any earlier falls have been forgiven. */
#define FORGIVEN (20 * FAILBACK)

static struct end *const both_ends[] = { &rig.server, &rig.client };

/* RDMA has a VLAN of its own, so TCP keeps working while an end's GID is away. */
static void begin_with_vlan(const char *method)
{
	char options[256];

	snprintf(options, sizeof(options), "%sms_async_rdma_local_gid=10.20.0.0/24", method);
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_add_vlan(rig.server.nics[0], 20, "10.20.0.1/24");
	sim_nic_add_vlan(rig.client.nics[0], 20, "10.20.0.2/24");
	start_both(options, options);
	assert_on_within("rdma", PAUSE_MAX);
}

static void set_vlan(struct end *end, bool present)
{
	bool server = end == &rig.server;

	if (present)
		sim_nic_add_vlan(end->nics[0], 20, server ? "10.20.0.1/24" : "10.20.0.2/24");
	else
		sim_nic_remove_address(end->nics[0], server ? "10.20.0.1" : "10.20.0.2");
}

static void begin(const char *method)
{
	char options[256];

	add_adapters(SIM_MLX5, SIM_MLX5);
	snprintf(options, sizeof(options), "%sms_async_rdma_local_gid=10.1.0.0/16", method);
	start_both(options, options);
	assert_on_within("rdma", PAUSE_MAX);
}

static void set_gid(struct end *end, bool present)
{
	sim_nic_set_gids(end->nics[0], present);
}

static void set_device(struct end *end, bool present)
{
	sim_nic_set_present(end->nics[0], present);
}

static void set_port(struct end *end, bool up)
{
	sim_nic_set_up(end->nics[0], up);
}

static uint64_t moves(void)
{
	return end_status(&rig.client)->reconnects;
}

/* The link that is open when the change ends may be a doomed one, so a message must cross too. */
static void assert_returns_promptly(void)
{
	uint64_t deadline = sim_now() + RETURN_MAX;

	assert_flows_within(RETURN_MAX);
	assert_on_within("rdma", deadline - MIN(deadline, sim_now()));
	assert_int_equal(rig.client.resets + rig.server.resets, 0);
}

static void interrupt(struct end *end, void (*set)(struct end *end, bool good), uint64_t outage)
{
	set(end, false);
	stream_for(outage);
	set(end, true);
	assert_returns_promptly();
}

static void interrupt_each_end(void (*set)(struct end *end, bool good))
{
	for (size_t i = 0; i < ARRAY_SIZE(both_ends); i++) {
		for (uint64_t outage = 10 * SIM_MS; outage < 60 * SIM_S; outage *= 3) {
			uint64_t before = moves();

			interrupt(both_ends[i], set, sim_between(outage, 3 * outage));
			sim_run_for(3 * FAILBACK);
			assert_in_range(moves() - before, 0, 2);
		}
	}
}

TEST(a_gid_returns)
{
	begin("");
	interrupt_each_end(set_gid);
}

TEST(a_gid_returns_under_rdma_cm)
{
	begin(CM);
	interrupt_each_end(set_gid);
}

TEST(a_vlan_returns)
{
	begin_with_vlan("");
	interrupt_each_end(set_vlan);
}

TEST(a_device_returns)
{
	begin("");
	interrupt_each_end(set_device);
}

TEST(a_device_returns_under_rdma_cm)
{
	begin(CM);
	interrupt_each_end(set_device);
}

TEST(a_return_to_rdma_does_not_postpone_the_idle_timeout)
{
	static const char options[] =
		"ms_async_rdma_local_gid=10.1.0.0/16 ms_connection_idle_timeout=100";

	rig.lossy = true;
	add_adapters(SIM_MLX5, SIM_MLX5);
	block_rdma(true);
	start_both(options, options);
	assert_on_within("tcp", FALL_MAX);
	sim_run_for(50 * SIM_S);
	block_rdma(false);
	sim_run_for(45 * SIM_S);
	assert_string_equal(end_status(&rig.client)->transport, "rdma");
	assert_int_equal(end_status(&rig.client)->state, RMSG_STATE_OPEN);
	sim_run_for(10 * SIM_S);
	assert_int_equal(end_status(&rig.client)->state, RMSG_STATE_STANDBY);
}

/* With this delay, the GID returns after RDMA was refused and before the TCP link has opened. */
TEST(the_change_is_over_before_the_tcp_link_opens)
{
	begin_with_vlan("");
	sim_delay(rig.client.host, rig.server.host, 30 * SIM_MS);
	for (size_t i = 0; i < ARRAY_SIZE(both_ends); i++) {
		for (uint64_t outage = 20 * SIM_MS; outage < 300 * SIM_MS; outage += 20 * SIM_MS) {
			interrupt(both_ends[i], set_vlan, outage);
			sim_run_for(3 * FAILBACK);
		}
	}
	assert_true(count_logged(&rig.client, "using TCP: the peer's host announced a change "
					      "during this attempt: the peer has no usable GID"));
	assert_int_equal(count_logged(&rig.client, "does not offer"), 0);
}

/* The announcement comes while a probe is waiting for an answer that the firewall has dropped. */
static void announce_the_end_of_a_block(void)
{
	for (uint64_t phase = 0; phase < FAILBACK / 2; phase += 700 * SIM_MS) {
		struct end *end = both_ends[sim_between(0, 1)];

		block_rdma(true);
		assert_on_within("tcp", FALL_MAX);
		stream_for(FAILBACK / 2 + phase);
		block_rdma(false);
		sim_nic_renumber(end->nics[0]);
		assert_returns_promptly();
		sim_run_for(3 * FAILBACK);
	}
}

TEST(an_announcement_does_not_wait_for_a_lost_probe)
{
	begin("");
	announce_the_end_of_a_block();
}

TEST(an_announcement_does_not_wait_for_a_lost_probe_under_rdma_cm)
{
	begin(CM);
	announce_the_end_of_a_block();
}

TEST(the_path_works_a_moment_after_the_announcement)
{
	begin("");
	set_gid(&rig.server, false);
	assert_on_within("tcp", FALL_MAX);
	block_rdma(true);
	set_gid(&rig.server, true);
	stream_for(SIM_S);
	block_rdma(false);
	assert_on_within("rdma", RETURN_MAX - SIM_S);
}

static void block_for(uint64_t outage)
{
	uint64_t start = sim_now();
	uint64_t before = moves();

	block_rdma(true);
	assert_on_within("tcp", FALL_MAX);
	sim_run_for(start + outage - sim_now());
	block_rdma(false);
	assert_in_range(assert_on_within("rdma", 2 * FAILBACK), FAILBACK - SIM_S, 2 * FAILBACK);
	assert_rdma_within(100 * SIM_MS, 0);
	assert_int_equal(moves(), before + 2);
}

static void block_at_every_phase(void)
{
	static const uint64_t outages[] = { 5 * SIM_S, 35 * SIM_S, 600 * SIM_S };

	for (size_t i = 0; i < ARRAY_SIZE(outages); i++)
		block_for(outages[i]);
	for (uint64_t phase = 0; phase < FAILBACK; phase += SIM_S) {
		sim_run_for(FORGIVEN);
		block_for(35 * SIM_S + phase + sim_between(0, SIM_S));
	}
}

TEST(a_block_ends_at_any_phase)
{
	begin("");
	block_at_every_phase();
}

TEST(a_block_ends_at_any_phase_under_rdma_cm)
{
	begin(CM);
	block_at_every_phase();
}

static void move_flap_and_block(void)
{
	interrupt(&rig.server, set_gid, SIM_S);
	interrupt(&rig.server, set_port, SIM_S);
	block_for(35 * SIM_S);
}

TEST(a_move_then_a_flap_then_a_block)
{
	begin("");
	move_flap_and_block();
}

TEST(a_move_then_a_flap_then_a_block_under_rdma_cm)
{
	begin(CM);
	move_flap_and_block();
}

TEST(a_lossy_session_survives_the_moves)
{
	rig.lossy = true;
	begin_with_vlan("");
	interrupt(&rig.server, set_vlan, SIM_S);
	interrupt(&rig.client, set_vlan, SIM_S);
	assert_int_equal(moves(), 4);
}

/* The connection follows the first three flaps, and then stays on TCP until they have ended. */
static void flap(struct end *end)
{
	begin("");
	for (int i = 0; i < 40; i++) {
		set_gid(end, false);
		stream_for(SIM_S);
		set_gid(end, true);
		stream_for(sim_between(SIM_S, FAILBACK - SIM_S));
	}
	assert_int_equal(moves(), 3 * 2 + 1);
	assert_on_within("rdma", FAILBACK);
	sim_run_for(FORGIVEN);
	interrupt(end, set_gid, SIM_S);
}

TEST(a_flapping_gid_of_the_listener_is_not_followed)
{
	flap(&rig.server);
}

TEST(a_flapping_gid_of_the_dialer_is_not_followed)
{
	flap(&rig.client);
}

TEST(a_long_outage_ends_the_wait_of_a_path_that_flapped)
{
	begin("");
	for (int i = 0; i < 3; i++)
		interrupt(&rig.server, set_gid, SIM_S);
	interrupt(&rig.server, set_gid, 6 * FAILBACK);
}

/* Such a path passes every probe, like one that fails only under load. */
TEST(a_path_that_fails_after_each_move_back_waits_ever_longer)
{
	static const uint64_t intervals[] = { 1, 1, 1, 2, 4, 8, 8 };

	begin("");
	for (size_t i = 0; i < ARRAY_SIZE(intervals); i++) {
		uint64_t least = intervals[i] * FAILBACK - 100 * SIM_MS;

		block_rdma(true);
		assert_on_within("tcp", FALL_MAX);
		block_rdma(false);
		stream_for(least);
		assert_string_equal(end_status(&rig.client)->transport, "tcp");
		assert_contains(end_status(&rig.server)->tcp_reason,
				intervals[i] > 1 ? "has failed repeatedly" : "RDMA works again");
		assert_on_within("rdma", intervals[i] > 1 ? SIM_S : FAILBACK);
	}
}

/* The listener turns each probe away, and counts it, because the ends share no RoCE version. */
TEST(constant_changes_at_the_listener_cause_one_probe_a_second)
{
	uint64_t probes;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both("ms_async_rdma_roce_ver=v1", "ms_async_rdma_roce_ver=v2");
	assert_on_within("tcp", PAUSE_MAX);
	probes = counter_of(&rig.server, "handshakes_refused");
	for (int i = 0; i < 1000; i++) {
		sim_nic_renumber(rig.server.nics[0]);
		sim_run_for(60 * SIM_MS);
	}
	assert_in_range(counter_of(&rig.server, "handshakes_refused") - probes, 60, 60 + 8);
}

TEST(a_listener_that_lacks_rdma_is_not_probed)
{
	add_adapters(SIM_NO_RDMA, SIM_MLX5);
	start_both("", "");
	assert_on_within("tcp", PAUSE_MAX);
	sim_run_for(100 * FAILBACK);
	assert_int_equal(counter_of(&rig.server, "handshakes_refused"), 1);
}
