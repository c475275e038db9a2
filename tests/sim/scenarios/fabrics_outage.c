/* The retry budget: short outages are ridden out, and longer ones move the connection. */
#include "tests/sim/scenarios/rig.h"

#define CM "ms_async_rdma_cm=true "
/* The longest silence before TCP carries the traffic. */
#define TAKEOVER_MAX (2 * SIM_S)
#define FIRMWARE_FLOOR (537 * SIM_MS)

static void begin(enum sim_model model, const char *options, uint64_t floor)
{
	rig.lossy = true;
	add_adapters(model, model);
	sim_nic_set_timeout_floor(rig.server.nics[0], floor);
	sim_nic_set_timeout_floor(rig.client.nics[0], floor);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
	stream_for(sim_between(SIM_S, 2 * SIM_S));
}

static void black_out_for(uint64_t outage, unsigned int traffic)
{
	sim_block(rig.client.host, rig.server.host, traffic);
	sim_block(rig.server.host, rig.client.host, traffic);
	stream_for(outage);
	block_rdma(false);
}

static void ride_out_a_second(enum sim_model model, const char *options, uint64_t floor)
{
	begin(model, options, floor);
	for (int i = 0; i < 5; i++) {
		black_out_for(SIM_S, i % 2 ? SIM_RDMA : SIM_ALL);
		assert_rdma_within(PAUSE_MAX, 0);
		stream_for(sim_between(SIM_S, 2 * SIM_S));
	}
	assert_int_equal(counter_of(&rig.client, "link_faults"), 0);
	assert_int_equal(counter_of(&rig.server, "link_faults"), 0);
}

TEST(a_lossy_connection_rides_out_a_second)
{
	ride_out_a_second(SIM_MLX5, "", 0);
}

TEST(a_lossy_connection_rides_out_a_second_on_soft_roce)
{
	ride_out_a_second(SIM_RXE_6_12, RDMA_ONLY, 0);
}

TEST(a_lossy_connection_rides_out_a_second_under_rdma_cm)
{
	ride_out_a_second(SIM_INFINIBAND, CM, 0);
}

TEST(a_lossy_connection_rides_out_a_second_on_slow_firmware)
{
	ride_out_a_second(SIM_MLX5, "", FIRMWARE_FLOOR);
}

TEST(a_longer_timeout_rides_out_a_longer_outage)
{
	begin(SIM_MLX5, RDMA_ONLY "ms_async_rdma_ack_timeout=18", 0);
	black_out_for(5 * SIM_S, SIM_ALL);
	assert_rdma_within(2 * PAUSE_MAX, 0);
}

TEST(a_lower_retry_count_gives_up_sooner)
{
	begin(SIM_MLX5, RDMA_ONLY "ms_async_rdma_retry_count=1", 0);
	black_out_for(3 * SIM_S / 2, SIM_ALL);
	assert_int_equal(rig.client.resets, 1);
}

TEST(soft_roce_does_not_retry_for_ever)
{
	begin(SIM_RXE_6_12, RDMA_ONLY "ms_async_rdma_retry_count=7", 0);
	assert_int_equal(sim_nic_marking(rig.client.nics[0])->retry_count, 6);
	assert_contains(rig.client.log, "takes to mean for ever, so its links use 6");
	black_out_for(6 * SIM_S, SIM_ALL);
	assert_int_equal(rig.client.resets, 1);
}

/* Only the listener's adapter declares a delay, and the dialer learns it in the handshake. */
static void respect_the_ack_delay(const char *options)
{
	add_adapters(SIM_BNXT_RE, SIM_SMALL);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
	assert_int_equal(sim_nic_marking(rig.server.nics[0])->timeout, 16);
	assert_int_equal(sim_nic_marking(rig.client.nics[0])->timeout, 16);
	assert_contains(rig.server.log, "has an ACK delay of 16");
}

TEST(the_timeout_respects_both_ack_delays)
{
	respect_the_ack_delay("ms_async_rdma_ack_timeout=10");
}

TEST(the_timeout_respects_both_ack_delays_under_rdma_cm)
{
	respect_the_ack_delay(CM "ms_async_rdma_ack_timeout=10");
}

/* The old link is kept until TCP is open, so even a lossy session goes on. */
static void take_over(const char *options, uint64_t floor)
{
	begin(SIM_MLX5, options, floor);
	block_rdma(true);
	assert_on_within("tcp", TAKEOVER_MAX);
	assert_flows_within(100 * SIM_MS);
	assert_int_equal(rig.client.resets + rig.server.resets, 0);
}

TEST(tcp_takes_over)
{
	take_over("", 0);
}

TEST(tcp_takes_over_on_slow_firmware)
{
	take_over("", FIRMWARE_FLOOR);
}

TEST(tcp_takes_over_on_slow_firmware_under_rdma_cm)
{
	take_over(CM, FIRMWARE_FLOOR);
}

TEST(tcp_takes_over_whatever_the_timeout)
{
	take_over("ms_async_rdma_ack_timeout=22", 0);
}

TEST(tcp_takes_over_before_every_pair_of_ports_is_tried)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	for (int i = 0; i < 3; i++) {
		sim_nic_create(rig.server.host, rig.networks[0], SIM_MLX5);
		sim_nic_create(rig.client.host, rig.networks[0], SIM_MLX5);
	}
	start_both("ms_async_rdma_local_gid=10.1.0.0/16", "ms_async_rdma_local_gid=10.1.0.0/16");
	assert_rdma_within(PAUSE_MAX, 0);
	block_rdma(true);
	assert_on_within("tcp", TAKEOVER_MAX + 100 * SIM_MS);
}

/* These sends are inline and unsignalled, so no completion is due that could be missed. */
static void send_small_messages(struct end *end, unsigned int count)
{
	sim_enter(end->process);
	while (count--) {
		const struct rmsg_outgoing message = { sizeof(message), .tid = ++end->sent };

		assert_int_equal(rmsg_send(end->connection, &message), 0);
		sim_leave();
		sim_run_for(SIM_MS);
		sim_enter(end->process);
	}
	sim_leave();
}

static void take_over_a_quiet_link(struct end *sender, unsigned int count)
{
	begin(SIM_MLX5, "ms_keepalive_interval=100", FIRMWARE_FLOOR);
	sim_run_for(10 * SIM_S);
	block_rdma(true);
	send_small_messages(sender, count);
	sim_run_for(TAKEOVER_MAX);
	assert_int_equal(rig.server.received, rig.client.sent);
	assert_int_equal(rig.client.received, rig.server.sent);
}

TEST(tcp_takes_over_after_one_small_message)
{
	take_over_a_quiet_link(&rig.client, 1);
}

TEST(tcp_takes_over_when_small_messages_have_used_every_credit)
{
	take_over_a_quiet_link(&rig.client, 10);
}

TEST(tcp_takes_over_when_only_the_listener_sends)
{
	take_over_a_quiet_link(&rig.server, 1);
}

TEST(tcp_takes_over_a_stream_from_the_listener_under_rdma_cm)
{
	begin(SIM_MLX5, CM "ms_keepalive_interval=100", FIRMWARE_FLOOR);
	send_small_messages(&rig.server, 2000);
	sim_run_for(10 * SIM_MS);
	block_rdma(true);
	send_small_messages(&rig.server, 1);
	sim_run_for(TAKEOVER_MAX);
	assert_int_equal(rig.client.received, rig.server.sent);
}

TEST(only_the_dialer_checks_the_path_when_a_stream_ends)
{
	uint64_t from_client, from_server;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(RDMA_ONLY, RDMA_ONLY);
	stream_for(1200 * SIM_MS);
	sim_run_for(50 * SIM_MS);
	from_client = counter_of(&rig.client, "rdma_frames_sent");
	from_server = counter_of(&rig.server, "rdma_frames_sent");
	sim_run_for(600 * SIM_MS);
	assert_int_equal(counter_of(&rig.client, "rdma_frames_sent") - from_client, 1);
	assert_int_equal(counter_of(&rig.server, "rdma_frames_sent") - from_server, 0);
}

/* The peer's adapter still acknowledges, so a new link would only add to the peer's load. */
TEST(a_busy_peer_is_not_taken_for_an_outage)
{
	begin(SIM_MLX5, "", 0);
	sim_process_stall(rig.server.process, 5 * SIM_S);
	for (int i = 0; i < 6; i++) {
		send_small_messages(&rig.client, 1);
		sim_run_for(SIM_S);
	}
	assert_rdma_within(PAUSE_MAX, 0);
	assert_int_equal(count_logged(&rig.client, "looking for another path"), 0);
	assert_int_equal(end_status(&rig.client)->reconnects, 0);
}

/* The peer's adapter has acknowledged every send, and the grant that would follow never comes. */
TEST(a_link_that_has_only_its_last_credit_finds_an_outage)
{
	begin(SIM_MLX5, "", 0);
	sim_run_for(5 * SIM_S);
	sim_process_stall(rig.server.process, 3 * SIM_S);
	for (int i = 0; i < 3; i++) {
		send_small_messages(&rig.client, 1);
		sim_run_for(10 * SIM_MS);
	}
	block_rdma(true);
	sim_run_for(SIM_S);
	assert_int_equal(count_logged(&rig.client, "looking for another path"), 1);
}

TEST(a_lost_probe_takes_half_a_second_on_slow_firmware)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_set_timeout_floor(rig.client.nics[0], FIRMWARE_FLOOR);
	block_rdma(true);
	start_both("", "");
	assert_on_within("tcp", 700 * SIM_MS);
}

TEST(a_long_path_gets_more_time_for_its_probe)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_delay(rig.client.host, rig.server.host, 300 * SIM_MS);
	sim_delay(rig.server.host, rig.client.host, 300 * SIM_MS);
	start_both("", "");
	sim_run_for(10 * SIM_S);
	assert_string_equal(end_status(&rig.client)->transport, "rdma");
	for (int i = 0; i < 5; i++) {
		send_small_messages(&rig.client, 1);
		sim_run_for(3 * SIM_S);
	}
	assert_int_equal(count_logged(&rig.client, "looking for another path"), 0);
}
