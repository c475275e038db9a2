/* Moving to the next device or to TCP, and back. */
#include "tests/sim/test_fabrics.h"

#define BOTH_ADDRESSES "10.1.0.1:6800,10.2.0.1:6800"

static void begin_on_two_networks(const char *options, const char *addresses)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.server, options, "-");
	start(&rig.client, options, NULL);
	dial(&rig.client, addresses);
	assert_rdma_within(PAUSE_MAX, 0);
	stream_for(SIM_S);
}

/* Not before the better path has been healthy for the interval, and then once. */
static void assert_moves_back(uint64_t limit)
{
	uint64_t reconnects = status_of(&rig.client)->reconnects;
	uint64_t faults = counter_of(&rig.client, "link_faults");

	stream_for(FAILBACK - 100 * SIM_MS);
	assert_int_equal(status_of(&rig.client)->reconnects, reconnects);
	stream_for(limit - FAILBACK);
	assert_rdma_within(200 * SIM_MS, 0);
	stream_for(3 * FAILBACK);
	assert_int_equal(status_of(&rig.client)->reconnects, reconnects + 1);
	assert_int_equal(counter_of(&rig.client, "link_faults"), faults);
}

static void fail_over_and_back(struct end *end, void (*set)(struct sim_nic *nic, bool good),
			       uint64_t pause)
{
	set(end->nics[0], false);
	assert_rdma_within(pause, 1);
	stream_for(100 * SIM_S);
	set(end->nics[0], true);
	assert_moves_back(FAILBACK + PAUSE_MAX);
}

SCENARIO(the_diallers_device_fails_over_and_back)
{
	rig.lossy = true;
	begin_on_two_networks(TWO_DEVICES, "10.1.0.1:6800");
	fail_over_and_back(&rig.client, sim_nic_set_present, PAUSE_MAX);
}

SCENARIO(the_listeners_device_fails_over_and_back)
{
	rig.lossy = true;
	begin_on_two_networks(TWO_DEVICES, "10.1.0.1:6800");
	fail_over_and_back(&rig.server, sim_nic_set_present, PAUSE_MAX);
}

SCENARIO(the_diallers_cable_fails_over_and_back)
{
	begin_on_two_networks(RDMA_ONLY TWO_DEVICES, BOTH_ADDRESSES);
	fail_over_and_back(&rig.client, sim_nic_set_up, PAUSE_MAX);
}

SCENARIO(the_listeners_cable_fails_over_and_back)
{
	begin_on_two_networks(RDMA_ONLY TWO_DEVICES, BOTH_ADDRESSES);
	fail_over_and_back(&rig.server, sim_nic_set_up, PAUSE_MAX);
}

SCENARIO(with_no_options_a_second_address_serves_for_failover)
{
	begin_on_two_networks("", BOTH_ADDRESSES);
	sim_nic_set_up(rig.server.nics[0], false);
	assert_rdma_within(PAUSE_MAX, 1);
	sim_nic_set_up(rig.server.nics[0], true);
	assert_moves_back(2 * FAILBACK + 2 * PAUSE_MAX);
}

SCENARIO(a_slow_path_is_not_given_up_for_ever)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_delay(rig.client.host, rig.server.host, 600 * SIM_MS);
	start(&rig.server, "ms_type=async+posix", "10.1.0.1");
	start(&rig.client, "ms_type=async+posix", NULL);
	dial(&rig.client, BOTH_ADDRESSES);
	assert_flows_within(40 * SIM_S);
	assert_int_equal(rig.client.refusals, 0);
}

/* It is up whenever a look every ms_failback_interval would find it so. */
static void flap_the_better_path(struct end *end)
{
	sim_nic_set_present(end->nics[0], false);
	assert_rdma_within(PAUSE_MAX, 1);
	for (int i = 0; i < 20; i++) {
		stream_for(SIM_S);
		sim_nic_set_present(end->nics[0], true);
		stream_for(6 * SIM_S);
		sim_nic_set_present(end->nics[0], false);
	}
	stream_for(SIM_S);
	assert_int_equal(status_of(&rig.client)->reconnects, 1);
	sim_nic_set_present(end->nics[0], true);
	assert_moves_back(FAILBACK + PAUSE_MAX);
}

SCENARIO(a_flapping_device_of_the_dialler_is_not_moved_back_to)
{
	begin_on_two_networks(RDMA_ONLY TWO_DEVICES, "10.1.0.1:6800");
	flap_the_better_path(&rig.client);
}

SCENARIO(a_flapping_device_of_the_listener_is_not_moved_back_to)
{
	begin_on_two_networks(RDMA_ONLY TWO_DEVICES, "10.1.0.1:6800");
	flap_the_better_path(&rig.server);
}

SCENARIO(unrelated_changes_do_not_put_off_the_move_back)
{
	begin_on_two_networks(RDMA_ONLY TWO_DEVICES, "10.1.0.1:6800");
	sim_nic_set_present(rig.client.nics[0], false);
	assert_rdma_within(PAUSE_MAX, 1);
	sim_nic_set_present(rig.client.nics[0], true);
	for (int i = 0; i < 11; i++) {
		sim_nic_add_vlan(rig.client.nics[1], 30, "10.30.0.1/24");
		stream_for(500 * SIM_MS);
		sim_nic_remove_address(rig.client.nics[1], "10.30.0.1");
		stream_for(500 * SIM_MS);
	}
	assert_rdma_within(PAUSE_MAX, 0);
}

static void block_rdma(bool blocked)
{
	sim_block(rig.client.host, rig.server.host, blocked ? SIM_RDMA : 0);
	sim_block(rig.server.host, rig.client.host, blocked ? SIM_RDMA : 0);
}

static void begin_on_one_network(const char *options)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
}

SCENARIO(auto_moves_to_tcp_and_back_and_says_so)
{
	begin_on_one_network("");
	block_rdma(true);
	assert_flows_within(1500 * SIM_MS);
	assert_string_equal(status_of(&rig.server)->transport, "tcp");
	assert_string_equal(status_of(&rig.client)->transport, "tcp");
	assert_int_equal(status_of(&rig.client)->last_cause, RMSG_CAUSE_RDMA_BROKEN);
	assert_contains(rig.client.log, "using TCP: TCP answers, but RDMA does not");
	assert_contains(rig.server.log, "open over tcp");
	block_rdma(false);
	assert_moves_back(2 * FAILBACK + PAUSE_MAX);
	/* At the start, and on its return. */
	assert_int_equal(count_logged(&rig.client, "open over RDMA"), 2);
	assert_int_equal(count_logged(&rig.server, "open over RDMA"), 2);
}

SCENARIO(auto_returns_from_tcp_with_its_device)
{
	rig.lossy = true;
	begin_on_one_network("");
	sim_nic_set_present(rig.client.nics[0], false);
	assert_flows_within(PAUSE_MAX);
	assert_string_equal(status_of(&rig.client)->transport, "tcp");
	stream_for(100 * SIM_S);
	sim_nic_set_present(rig.client.nics[0], true);
	assert_moves_back(FAILBACK + PAUSE_MAX);
}

SCENARIO(auto_returns_from_tcp_with_the_listeners_device)
{
	begin_on_one_network("");
	sim_nic_set_present(rig.server.nics[0], false);
	assert_flows_within(PAUSE_MAX);
	assert_string_equal(status_of(&rig.client)->transport, "tcp");
	stream_for(200 * SIM_S);
	sim_nic_set_present(rig.server.nics[0], true);
	assert_moves_back(9 * FAILBACK + PAUSE_MAX);
}

SCENARIO(a_path_that_fails_after_each_move_back_waits_ever_longer)
{
	uint64_t last = 0;

	begin_on_one_network("");
	for (int i = 0; i < 3; i++) {
		uint64_t since;

		block_rdma(true);
		assert_flows_within(1500 * SIM_MS);
		block_rdma(false);
		since = sim_now();
		while (!strcmp(status_of(&rig.client)->transport, "tcp") &&
		       sim_now() - since < 20 * FAILBACK)
			stream_for(100 * SIM_MS);
		assert_rdma_within(PAUSE_MAX, 0);
		assert_true(sim_now() - since >= last + FAILBACK / 2);
		last = sim_now() - since;
	}
}

SCENARIO(rdma_only_never_falls_back)
{
	uint64_t received;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both("", RDMA_ONLY);
	assert_rdma_within(PAUSE_MAX, 0);
	block_rdma(true);
	received = rig.server.received;
	stream_for(60 * SIM_S);
	assert_int_equal(rig.server.received, received);
	assert_int_equal(status_of(&rig.client)->last_cause, RMSG_CAUSE_RDMA_BROKEN);
	block_rdma(false);
	assert_rdma_within(16 * SIM_S, 0);
}

SCENARIO(rdma_is_found_when_tcp_takes_an_adapter_without_it)
{
	add_adapters(SIM_NO_RDMA, SIM_NO_RDMA);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(RDMA_ONLY, RDMA_ONLY);
	assert_rdma_within(PAUSE_MAX, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTED(the_diallers_device_fails_over_and_back),
		LISTED(the_listeners_device_fails_over_and_back),
		LISTED(the_diallers_cable_fails_over_and_back),
		LISTED(the_listeners_cable_fails_over_and_back),
		LISTED(with_no_options_a_second_address_serves_for_failover),
		LISTED(a_slow_path_is_not_given_up_for_ever),
		LISTED(a_flapping_device_of_the_dialler_is_not_moved_back_to),
		LISTED(a_flapping_device_of_the_listener_is_not_moved_back_to),
		LISTED(unrelated_changes_do_not_put_off_the_move_back),
		LISTED(auto_moves_to_tcp_and_back_and_says_so),
		LISTED(auto_returns_from_tcp_with_its_device),
		LISTED(auto_returns_from_tcp_with_the_listeners_device),
		LISTED(a_path_that_fails_after_each_move_back_waits_ever_longer),
		LISTED(rdma_only_never_falls_back),
		LISTED(rdma_is_found_when_tcp_takes_an_adapter_without_it),
	};

	return rig_run(tests, ARRAY_SIZE(tests));
}
