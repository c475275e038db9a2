/* Connecting through rdma_cm: each fabric, each way to fail, and changes of the host. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "tests/sim/scenarios/rig.h"

#define CM_AUTO "ms_async_rdma_cm=true "
#define CM RDMA_ONLY CM_AUTO
#define MARKED CM "ms_async_rdma_traffic_class=106 ms_async_rdma_sl=5"

static void connect_on(enum sim_model model, const char *options)
{
	add_adapters(model, model);
	start(&rig.server, options, "10.1.0.1:6800");
	start(&rig.client, options, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	assert_rdma_within(200 * SIM_MS, 0);
}

static void assert_marked(uint8_t sl, uint8_t traffic_class)
{
	const struct sim_nic *nics[] = { rig.server.nics[0], rig.client.nics[0] };

	for (size_t i = 0; i < ARRAY_SIZE(nics); i++) {
		assert_int_equal(sim_nic_marking(nics[i])->sl, sl);
		assert_int_equal(sim_nic_marking(nics[i])->traffic_class, traffic_class);
	}
}

static void assert_fault(uint64_t after, enum rmsg_cause cause, const char *words)
{
	stream_for(after);
	assert_int_equal(end_status(&rig.client)->last_cause, cause);
	assert_contains(end_status(&rig.client)->last_error, words);
	assert_int_equal(rig.client.refusals > 0, cause == RMSG_CAUSE_REFUSED);
}

TEST(roce_needs_no_tcp_and_is_marked_both_ways)
{
	connect_on(SIM_MLX5, MARKED);
	assert_marked(5, 106);
	assert_int_equal(end_status(&rig.client)->roce_version, 2);
	assert_int_equal(sim_stats()->tcp_bytes, 0);
}

TEST(the_smaller_mtu_wins)
{
	add_adapters(SIM_RXE_6_1, SIM_MLX5);
	start_both(CM, CM);
	assert_rdma_within(200 * SIM_MS, 0);
	assert_int_equal(sim_nic_marking(rig.client.nics[0])->mtu, 1024);
}

TEST(the_dialers_mtu_limit_holds_at_both_ends)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(CM, CM "ms_async_rdma_mtu=512");
	assert_rdma_within(200 * SIM_MS, 0);
	assert_int_equal(sim_nic_marking(rig.server.nics[0])->mtu, 512);
}

TEST(under_auto_the_default_roce_mode_is_taken)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_set_default_roce(rig.client.nics[0], 1);
	start_both(CM, CM);
	assert_rdma_within(200 * SIM_MS, 0);
	assert_int_equal(end_status(&rig.client)->roce_version, 1);
	assert_int_equal(end_status(&rig.server)->roce_version, 1);
}

static void assert_mismatch(const char *server_options, const char *client_options,
			    const char *words)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(server_options, client_options);
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE, words);
	assert_contains(rig.client.log, "default_roce_mode of the dialer's port, or "
					"ms_async_rdma_roce_ver");
	assert_contains(rig.server.log, words);
	assert_int_equal(sim_stats()->rdma_frames, 0);
}

TEST(a_version_that_the_listener_excludes_is_named)
{
	assert_mismatch(CM "ms_async_rdma_roce_ver=v1", CM, "RoCE v2, which the listener may not");
}

TEST(a_version_that_the_dialer_excludes_is_named)
{
	assert_mismatch(CM, CM "ms_async_rdma_roce_ver=v1", "RoCE v2, which the dialer may not");
}

TEST(an_unanswered_request_points_to_the_roce_version)
{
	add_adapters(SIM_ROCE_V1, SIM_MLX5);
	start_both(CM, CM);
	assert_fault(11 * SIM_S, RMSG_CAUSE_RDMA_BROKEN, "default_roce_mode");
}

TEST(a_device_that_the_listener_excludes_is_named)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(CM "ms_async_rdma_device_name=mlx5_1", CM);
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE, "picked mlx5_0 port 1 for 10.1.0.1");
}

TEST(a_gid_that_the_listener_excludes_is_named)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_add_address(rig.server.nics[0], "10.1.9.9/16");
	start_both(CM "ms_async_rdma_local_gid=10.1.9.9", CM);
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE,
		     "GID 10.1.0.1, but the options select 10.1.9.9");
}

TEST(the_dialer_leaves_by_the_selected_gid)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_add_address(rig.client.nics[0], "10.1.9.9/16");
	start_both(CM, CM "ms_async_rdma_local_gid=10.1.9.9");
	assert_rdma_within(200 * SIM_MS, 0);
	assert_contains(end_status(&rig.server)->peer_address, "10.1.9.9:");
}

TEST(the_next_port_is_tried)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	rig.client.nics[1] = sim_nic_create(rig.client.host, rig.networks[0], SIM_MLX5);
	sim_nic_set_default_roce(rig.client.nics[0], 1);
	start_both(CM "ms_async_rdma_roce_ver=v2", CM TWO_DEVICES);
	assert_rdma_within(200 * SIM_MS, 1);
}

TEST(ipv6_works)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_add_address(rig.server.nics[0], "fd00::1/64");
	sim_nic_add_address(rig.client.nics[0], "fd00::2/64");
	start(&rig.server, CM "ms_bind_ipv6=true", "-");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "[fd00::1]:6800");
	assert_rdma_within(200 * SIM_MS, 0);
	assert_string_equal(end_status(&rig.client)->gid, "fd00::2");
}

/* The port's default GID is link-local too, but is no address of the interface. */
TEST(a_link_local_peer_is_dialed_from_an_address)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_add_address(rig.server.nics[0], "fe80::1/64");
	sim_nic_add_address(rig.client.nics[0], "fe80::2/64");
	start(&rig.server, CM, "[fe80::1%2]:6800");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "[fe80::1%2]:6800");
	assert_rdma_within(200 * SIM_MS, 0);
	assert_string_equal(end_status(&rig.client)->gid, "fe80::2");
}

TEST(a_loopback_listener_serves_only_its_own_host)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	rig.bystander.host = rig.client.host;
	rig.client.host = rig.server.host;
	rig.client.nics[0] = rig.server.nics[0];
	start(&rig.server, CM "ms_bind_port_max=6900", "127.0.0.1:6800");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "127.0.0.1:6800");
	assert_rdma_within(200 * SIM_MS, 0);
	start(&rig.bystander, CM, NULL);
	dial(&rig.bystander, "10.1.0.1:6900");
	stream_for(SIM_S);
	assert_contains(end_status(&rig.bystander)->last_error, "only for its own host");
}

TEST(iwarp_works_without_an_srq_beside_the_tcp_listener)
{
	connect_on(SIM_IWARP, CM_AUTO "ms_async_rdma_traffic_class=106");
	assert_marked(0, 106);
	assert_int_equal(counter_of(&rig.server, "rdma_srqs"), 0);
	rig.bystander.host = rig.client.host;
	start(&rig.bystander, "ms_type=async+posix", NULL);
	dial(&rig.bystander, "10.1.0.1:6800");
	stream_for(SIM_S);
	assert_int_equal(end_status(&rig.bystander)->state, RMSG_STATE_OPEN);
}

TEST(infiniband_takes_the_sl_of_the_path_record)
{
	connect_on(SIM_INFINIBAND, CM);
	assert_marked(1, 0);
	assert_false(sim_nic_marking(rig.client.nics[0])->global);
}

TEST(a_partition_that_rdma_cm_did_not_pick_is_named)
{
	add_adapters(SIM_INFINIBAND, SIM_INFINIBAND);
	sim_nic_set_pkey(rig.client.nics[0], 1, 0x8005);
	start_both(CM, CM "ms_async_rdma_pkey=5");
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE, "picked partition 0xffff, not 0x0005");
}

TEST(routed_infiniband_subnets_are_joined)
{
	rig.networks[0] = sim_network_create();
	rig.networks[1] = sim_network_create();
	sim_network_route(rig.networks[0], rig.networks[1]);
	sim_network_set_mtu(rig.networks[0], 2048);
	rig.server.nics[0] = sim_nic_create(rig.server.host, rig.networks[0], SIM_INFINIBAND);
	rig.client.nics[0] = sim_nic_create(rig.client.host, rig.networks[1], SIM_INFINIBAND);
	start_both(MARKED, MARKED);
	assert_rdma_within(200 * SIM_MS, 0);
	assert_marked(5, 106);
	assert_int_equal(end_status(&rig.client)->mtu, 2048);
}

static void assert_kill_is_refused(enum sim_model model)
{
	connect_on(model, CM);
	sim_enter(rig.server.process);
	rmsg_connection_release(rig.server.connection);
	sim_leave();
	rig.server.connection = NULL;
	sim_process_kill(rig.server.process, false);
	assert_fault(100 * SIM_MS, RMSG_CAUSE_REFUSED, "refused");
}

TEST(a_killed_peer_is_refused)
{
	assert_kill_is_refused(SIM_RXE_6_1);
}

TEST(a_killed_iwarp_peer_is_refused)
{
	assert_kill_is_refused(SIM_IWARP);
}

/* Two listeners can swap ports between the redirect in the banner and the connect request. */
TEST(a_first_redirect_to_another_daemon_is_not_a_refusal)
{
	add_adapters(SIM_IWARP, SIM_IWARP);
	rig.bystander.host = rig.server.host;
	start(&rig.bystander, CM, "-");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	stream_for(SIM_S);
	assert_true(rig.client.refusals > 0);
	assert_int_equal(counter_of(&rig.client, "dial_faults"), rig.client.refusals + 1);
}

/* The peer answers rdma_cm late, so the dialer has tried TCP by then. */
TEST(a_firewall_that_rejects_tcp_is_not_a_refusal)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_reject_tcp(rig.client.host, rig.server.host, true);
	start(&rig.server, CM_AUTO, "10.1.0.1:6800");
	sim_run_for(100 * SIM_MS);
	sim_process_stall(rig.server.process, 500 * SIM_MS);
	start(&rig.client, CM_AUTO, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_routing_error_is_not_a_refusal)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_NO_RDMA, SIM_NO_RDMA);
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.2.0.1:6800");
	assert_fault(SIM_S, RMSG_CAUSE_UNREACHABLE, "ADDR_ERROR");
}

TEST(a_black_hole_says_nothing_of_tcp)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_block(rig.server.host, rig.client.host, SIM_ALL);
	start_both(CM, CM);
	assert_fault(11 * SIM_S, RMSG_CAUSE_UNREACHABLE, "no answer to the rdma_cm request");
	assert_int_equal(count_logged(&rig.client, "TCP"), 0);
}

TEST(a_lost_probe_says_nothing_of_tcp)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_network_set_mtu(rig.networks[0], 1024);
	start_both(CM, CM);
	assert_fault(SIM_S, RMSG_CAUSE_RDMA_BROKEN, "rdma_cm answers, but RDMA does not: a probe");
	assert_int_equal(count_logged(&rig.client, "TCP"), 0);
}

static void assert_lost_probe_suspects(enum sim_model model, const char *words)
{
	add_adapters(model, model);
	sim_network_set_mtu(rig.networks[0], 200);
	start_both(CM, CM);
	assert_fault(11 * SIM_S, RMSG_CAUSE_RDMA_BROKEN, words);
	assert_int_equal(count_logged(&rig.client, "4791") > 0, model == SIM_MLX5);
}

TEST(a_lost_probe_on_roce_v2_blames_its_udp_port)
{
	assert_lost_probe_suspects(SIM_MLX5, "a filter on UDP port 4791");
}

TEST(a_lost_probe_on_roce_v1_blames_no_udp_port)
{
	assert_lost_probe_suspects(SIM_ROCE_V1, "GIDs on different networks");
}

TEST(a_lost_probe_on_iwarp_blames_no_udp_port)
{
	assert_lost_probe_suspects(SIM_IWARP, "Suspect a smaller MTU on the way");
}

TEST(a_bootstrap_listener_is_not_refused)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(RDMA_ONLY, CM);
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE, "ms_async_rdma_cm differs");
}

TEST(a_bootstrap_dialer_is_not_refused)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(CM, RDMA_ONLY);
	assert_fault(SIM_S, RMSG_CAUSE_INCOMPATIBLE, "ms_async_rdma_cm differs");
}

TEST(a_cable_fails_over_to_the_second_device_and_back)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.server, CM TWO_DEVICES, "-");
	start(&rig.client, CM TWO_DEVICES, NULL);
	dial(&rig.client, "10.1.0.1:6800,10.2.0.1:6800");
	assert_rdma_within(PAUSE_MAX, 0);
	sim_nic_set_up(rig.client.nics[0], false);
	assert_rdma_within(PAUSE_MAX, 1);
	sim_nic_set_up(rig.client.nics[0], true);
	stream_for(3 * FAILBACK);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_killed_peer_without_rdma_is_refused_once_rdma_cm_has_had_its_time)
{
	add_adapters(SIM_NO_RDMA, SIM_MLX5);
	start_both(CM_AUTO, CM_AUTO);
	assert_flows_within(300 * SIM_MS);
	sim_process_kill(rig.server.process, false);
	sim_run_for(3 * SIM_S);
	assert_true(rig.client.refusals > 0);
}

TEST(a_host_without_rdma_misses_no_address)
{
	add_adapters(SIM_NO_RDMA, SIM_MLX5);
	start(&rig.server, "", "10.1.0.1:6800");
	sim_nic_add_address(rig.server.nics[0], "10.9.0.1/16");
	sim_run_for(SIM_S);
	assert_int_equal(count_logged(&rig.server, "has left this host"), 0);
}

TEST(a_peer_without_rdma_is_soon_reached_over_tcp)
{
	add_adapters(SIM_NO_RDMA, SIM_MLX5);
	start_both(CM_AUTO, CM_AUTO);
	assert_flows_within(300 * SIM_MS);
	assert_string_equal(end_status(&rig.client)->transport, "tcp");
}

TEST(blocked_rdma_gives_way_to_tcp_and_returns)
{
	connect_on(SIM_MLX5, CM_AUTO);
	sim_block(rig.client.host, rig.server.host, SIM_RDMA);
	assert_flows_within(3 * SIM_S);
	assert_string_equal(end_status(&rig.client)->transport, "tcp");
	sim_block(rig.client.host, rig.server.host, 0);
	stream_for(2 * FAILBACK + SIM_S);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_lost_request_is_repeated_before_the_kernel_would)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_block(rig.client.host, rig.server.host, SIM_RDMA);
	start_both(CM, CM);
	stream_for(300 * SIM_MS);
	sim_block(rig.client.host, rig.server.host, 0);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_change_of_the_host_cuts_a_silent_dial_short)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_block(rig.client.host, rig.server.host, SIM_ALL);
	start_both(CM, CM);
	stream_for(7 * SIM_S);
	sim_block(rig.client.host, rig.server.host, 0);
	sim_nic_add_address(rig.client.nics[0], "10.9.0.2/24");
	assert_rdma_within(PAUSE_MAX, 0);
}

static void assert_removal_is_survived(enum sim_model model, const struct end *end)
{
	connect_on(model, CM);
	sim_nic_set_present(end->nics[0], false);
	stream_for(10 * SIM_S);
	sim_nic_set_present(end->nics[0], true);
	assert_true(sim_nic_is_present(end->nics[0]));
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(the_listeners_only_device_is_released)
{
	assert_removal_is_survived(SIM_RXE_6_1, &rig.server);
	assert_int_equal(count_logged(&rig.server, "rdma_cm cannot listen for 10.1.0.1:6800"), 1);
	assert_int_equal(count_logged(&rig.server, "rdma_cm listens for 10.1.0.1:6800"), 1);
}

/*
 * The listener's rescan may first run after the device has returned, when nothing seems to have
 * changed.
 */
TEST(a_slow_listener_notices_a_device_that_has_been_away)
{
	connect_on(SIM_RXE_6_1, CM);
	for (int i = 0; i < 8; i++) {
		sim_process_slow_jobs(rig.server.process, SIM_S);
		sim_nic_set_present(rig.server.nics[0], false);
		sim_nic_set_present(rig.server.nics[0], true);
		stream_for(10 * SIM_S);
		sim_process_slow_jobs(rig.server.process, 0);
		assert_rdma_within(20 * SIM_S, 0);
	}
}

TEST(one_of_the_dialers_devices_is_released)
{
	sim_nic_create(rig.client.host, sim_network_create(), SIM_RXE_6_1);
	rig.networks[0] = sim_network_create();
	rig.server.nics[0] = sim_nic_create(rig.server.host, rig.networks[0], SIM_RXE_6_1);
	rig.client.nics[0] = sim_nic_create(rig.client.host, rig.networks[0], SIM_RXE_6_1);
	start(&rig.server, CM, "-");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.2.0.1:6800");
	assert_rdma_within(200 * SIM_MS, 0);
	sim_nic_set_present(rig.client.nics[0], false);
	stream_for(SIM_S);
	sim_nic_set_present(rig.client.nics[0], true);
	assert_true(sim_nic_is_present(rig.client.nics[0]));
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(an_iwarp_listener_outlives_its_device)
{
	assert_removal_is_survived(SIM_IWARP, &rig.server);
}

TEST(a_listener_waits_for_a_device_that_is_absent_at_the_start)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_set_present(rig.server.nics[0], false);
	start(&rig.server, CM_AUTO, "10.1.0.1:6800");
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	stream_for(300 * SIM_MS);
	sim_nic_set_present(rig.server.nics[0], true);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_listener_follows_its_address_to_another_device)
{
	connect_on(SIM_MLX5, CM);
	rig.server.nics[1] = sim_nic_create(rig.server.host, rig.networks[0], SIM_MLX5);
	sim_nic_remove_address(rig.server.nics[0], "10.1.0.1");
	stream_for(2 * SIM_S);
	sim_nic_add_address(rig.server.nics[1], "10.1.0.1/16");
	assert_rdma_within(PAUSE_MAX, 0);
	assert_string_equal(end_status(&rig.server)->device, "mlx5_1");
}

TEST(a_notice_moves_an_idle_link_without_a_fault)
{
	connect_on(SIM_MLX5, CM);
	sim_run_for(100 * SIM_MS);
	sim_nic_set_mtu(rig.server.nics[0], 1024);
	sim_run_for(200 * SIM_MS);
	assert_int_equal(end_status(&rig.client)->mtu, 1024);
	assert_int_equal(end_status(&rig.client)->last_cause, RMSG_CAUSE_NONE);
}

TEST(requests_count_against_ms_max_handshakes)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	rig.bystander.host = sim_host_create("bystander");
	sim_nic_create(rig.bystander.host, rig.networks[0], SIM_MLX5);
	sim_block(rig.server.host, rig.bystander.host, SIM_RDMA);
	start(&rig.server, CM "ms_max_handshakes=1", "-");
	sim_run_for(50 * SIM_MS);
	start(&rig.bystander, CM, NULL);
	dial(&rig.bystander, "10.1.0.1:6800");
	sim_run_for(50 * SIM_MS);
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	assert_fault(50 * SIM_MS, RMSG_CAUSE_NO_RESOURCES, "the peer says: too many unfinished");
}

/* The port belongs to another program's listener, which never answers. */
TEST(a_port_in_use_is_redirected_by_the_tcp_listener)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(6800) };
	struct sim_process *other;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	add_adapters(SIM_MLX5, SIM_MLX5);
	other = sim_process_create(rig.server.host, "other");
	sim_enter_thread(other);
	channel = rdma_create_event_channel();
	assert_int_equal(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
	assert_int_equal(rdma_bind_addr(id, (struct sockaddr *)&address), 0);
	assert_int_equal(rdma_listen(id, 1), 0);
	sim_leave();
	start_both(CM, CM);
	assert_rdma_within(PAUSE_MAX, 0);
	assert_contains(rig.server.log, "rdma_cm listens for 0.0.0.0:6800 on port ");
	sim_enter_thread(other);
	rdma_destroy_id(id);
	rdma_destroy_event_channel(channel);
	sim_leave();
}

TEST(a_damaged_request_makes_no_queue_pair)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_corrupt(rig.client.host, rig.server.host, SIM_RDMA);
	start(&rig.server, CM, "-");
	sim_run_for(50 * SIM_MS);
	start(&rig.client, CM, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	while (!count_logged(&rig.server, "turned away 10.1.0.2:")) {
		assert_int_equal(counter_of(&rig.server, "rdma_qps"), 0);
		assert_true(sim_step());
	}
	assert_rdma_within(PAUSE_MAX, 0);
	assert_contains(end_status(&rig.client)->last_error, "the peer says: the request is");
}
