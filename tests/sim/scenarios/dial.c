/* Connection attempts that are overtaken by a change of the host, the path or the session. */
#include "tests/sim/scenarios/rig.h"

static bool is_open(void *arg)
{
	return end_status(arg)->state == RMSG_STATE_OPEN;
}

static void delay_both_ways(uint64_t ns)
{
	sim_delay(rig.client.host, rig.server.host, ns);
	sim_delay(rig.server.host, rig.client.host, ns);
}

/* The simulated kernel repeats a SYN after 3.0 s, and next after 6.2 s. */
TEST(a_fresh_syn_finds_a_path_that_has_returned)
{
	add_adapters(SIM_NO_RDMA, SIM_NO_RDMA);
	sim_block(rig.client.host, rig.server.host, SIM_ALL);
	start_both(TCP_ONLY, TCP_ONLY);
	sim_run_for(3200 * SIM_MS);
	sim_block(rig.client.host, rig.server.host, 0);
	assert_true(sim_run_until(is_open, &rig.client, SIM_S));
}

static void cut_and_send(void *arg, struct rmsg_connection *connection)
{
	const struct rmsg_outgoing message = { .size = sizeof(message), .tid = ++rig.client.sent };

	(void)arg;
	/* A new link would clear the status. */
	sim_block(rig.client.host, rig.server.host, SIM_ALL);
	sim_cut(rig.client.host, rig.server.host, SIM_ALL);
	assert_int_equal(rmsg_send(connection, &message), 0);
}

TEST(a_reset_that_a_write_finds_is_not_taken_for_an_orderly_close)
{
	add_adapters(SIM_NO_RDMA, SIM_NO_RDMA);
	start_both(TCP_ONLY, TCP_ONLY);
	assert_flows_within(SIM_S);
	sim_enter(rig.client.process);
	assert_int_equal(rmsg_connection_call(rig.client.connection, cut_and_send, NULL), 0);
	sim_leave();
	sim_run_for(SIM_MS);
	assert_int_equal(counter_of(&rig.client, "link_faults"), 1);
	assert_false(end_status(&rig.client)->link_closed_by_peer);
}

static bool has_more_dial_faults(void *arg)
{
	return counter_of(&rig.client, "dial_faults") > *(uint64_t *)arg;
}

/* After many failed rounds, a silent address is waited for until the link's deadline of 10 s. */
TEST(a_change_of_the_host_ends_the_wait_for_a_silent_address)
{
	const char *options = RDMA_ONLY "ms_initial_backoff=0.1 ms_max_backoff=0.1";
	uint64_t failed_rounds = 8;

	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.server, options, "-");
	sim_nic_set_up(rig.server.nics[0], false);
	sim_nic_set_up(rig.client.nics[1], false);
	start(&rig.client, options, NULL);
	dial(&rig.client, "10.1.0.1:6800,10.2.0.1:6800");
	assert_true(sim_run_until(has_more_dial_faults, &failed_rounds, 100 * SIM_S));
	sim_run_for(2 * SIM_S);
	sim_nic_set_up(rig.client.nics[1], true);
	assert_true(sim_run_until(is_open, &rig.client, PAUSE_MAX));
}

/*
 * When the first device is removed, the second takes its place in the list of paths that the dialer
 * is trying.
 */
TEST(a_device_that_goes_during_an_attempt_does_not_hide_the_next)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.server, TWO_DEVICES, "-");
	start(&rig.client, TWO_DEVICES, NULL);
	delay_both_ways(40 * SIM_MS);
	dial(&rig.client, "10.1.0.1:6800");
	/* By now the dialer has chosen the first device, and the link is not yet open. */
	sim_run_for(190 * SIM_MS);
	assert_false(is_open(&rig.client));
	sim_nic_set_present(rig.client.nics[0], false);
	assert_true(sim_run_until(is_open, &rig.client, 5 * SIM_S));
	assert_string_equal(end_status(&rig.client)->transport, "rdma");
}

/*
 * The welcome names the session that has expired, and would look like a fault of the peer. The
 * rising delay makes the session expire at each step of the handshake in turn.
 */
TEST(a_session_that_expires_cancels_its_hello)
{
	add_adapters(SIM_NO_RDMA, SIM_NO_RDMA);
	start_both(TCP_ONLY, TCP_ONLY "ms_session_timeout=1");
	/* An expired session loses messages, so the rig must allow gaps. */
	rig.lossy = true;
	for (uint64_t delay = 200 * SIM_MS; delay <= 600 * SIM_MS; delay += 25 * SIM_MS) {
		assert_true(sim_run_until(is_open, &rig.client, 20 * SIM_S));
		sim_cut(rig.client.host, rig.server.host, SIM_ALL);
		delay_both_ways(delay);
		stream_for(3 * SIM_S);
		delay_both_ways(0);
		stream_for(SIM_S);
	}
	assert_true(rig.client.resets > 0);
	assert_int_equal(count_logged(&rig.client, "does not answer our hello"), 0);
}
