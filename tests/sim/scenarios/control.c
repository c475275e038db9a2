/* Verbs that wait for the firmware or for a peer, and what adapters do beyond the specification. */
#include "tests/sim/scenarios/rig.h"

#include "transport/rdma/device/device.h"

#define CM RDMA_ONLY "ms_async_rdma_cm=true "

static bool has_stopped(void *process)
{
	return !sim_process_running(process);
}

/*
 * The client dials a third host, which answers the port query but not the connect request. Unless
 * `failed_thread` is 0, the client cannot start the thread with that number, counting from then.
 */
static void assert_silent_peer_holds_up_nothing(enum sim_model model, uint32_t failed_thread)
{
	struct rmsg_outgoing message = { .size = sizeof(message) };
	struct rmsg_connection *silent;

	add_adapters(model, model);
	rig.bystander.host = sim_host_create("silent");
	sim_nic_create(rig.bystander.host, rig.networks[0], model);
	start_both(CM, CM);
	start(&rig.bystander, CM, "-");
	assert_rdma_within(PAUSE_MAX, 0);
	sim_block(rig.client.host, rig.bystander.host, SIM_RDMA);
	sim_process_fail_nth(rig.client.process, SIM_CALL_THREAD, failed_thread);
	sim_enter(rig.client.process);
	silent = test_connect(rig.client.messenger, "osd.1", "10.1.0.3:6800");
	assert_int_equal(rmsg_send(silent, &message), 0);
	rmsg_connection_release(silent);
	sim_leave();
	for (uint64_t end = sim_now() + 25 * SIM_S; sim_now() < end;)
		assert_flows_within(100 * SIM_MS);
	assert_in_range(counter_of(&rig.client, "rdma_links_draining"), 2, 25);

	sim_enter(rig.client.process);
	rmsg_connection_release(rig.client.connection);
	rig.client.connection = NULL;
	rig.client.messenger = NULL;
	sim_leave();
	sim_process_stop(rig.client.process);
	assert_true(sim_run_until(has_stopped, rig.client.process, 2 * SIM_S));
	assert_contains(rig.client.log, "whose iWARP peer does not answer");
	assert_int_equal(sim_nic_users(rig.client.nics[0]), 0);
	assert_int_equal(sim_stats()->failed_calls, failed_thread != 0);
}

/* rdma_connect() waits. */
TEST(a_silent_peer_holds_up_nothing_on_siw)
{
	assert_silent_peer_holds_up_nothing(SIM_SIW, 0);
}

/* rdma_destroy_id() waits. */
TEST(a_silent_peer_holds_up_nothing_on_chelsio)
{
	assert_silent_peer_holds_up_nothing(SIM_CXGB4, 0);
}

TEST(a_silent_peer_holds_up_nothing_without_an_srq)
{
	assert_silent_peer_holds_up_nothing(SIM_IRDMA_IWARP, 0);
}

TEST(a_thread_that_cannot_start_is_tried_again)
{
	assert_silent_peer_holds_up_nothing(SIM_SIW, 1);
}

TEST(iwarp_connects_when_no_thread_can_start)
{
	add_adapters(SIM_SIW, SIM_SIW);
	start_both(CM, CM);
	sim_process_fail(rig.client.process, SIM_CALL_THREAD, 1);
	assert_rdma_within(PAUSE_MAX, 0);
	assert_int_not_equal(sim_stats()->failed_calls, 0);
}

TEST(an_unrelated_route_opens_no_device)
{
	uint64_t opens;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(RDMA_ONLY, RDMA_ONLY);
	stream_for(3 * SIM_S);
	opens = sim_stats()->device_opens;
	for (int i = 0; i < 20; i++) {
		sim_host_change_route(rig.client.host);
		stream_for(100 * SIM_MS);
	}
	assert_int_equal(sim_stats()->device_opens, opens);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_new_route_ends_the_backoff)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.client, RDMA_ONLY "ms_initial_backoff=15", NULL);
	dial(&rig.client, "10.1.0.1:6800");
	stream_for(3 * SIM_S);
	start(&rig.server, RDMA_ONLY, "-");
	stream_for(SIM_S);
	assert_int_equal(rig.server.received, 0);
	sim_host_change_route(rig.client.host);
	assert_flows_within(PAUSE_MAX);
}

TEST(a_full_member_key_is_preferred)
{
	struct end *ends[] = { &rig.client, &rig.server };

	add_adapters(SIM_INFINIBAND, SIM_INFINIBAND);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		sim_nic_set_pkey(ends[i]->nics[0], 0, 0x7fff);
		sim_nic_set_pkey(ends[i]->nics[0], 1, 0x8005);
	}
	start_both(RDMA_ONLY, RDMA_ONLY);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_limited_key_is_used_if_there_is_no_other)
{
	add_adapters(SIM_INFINIBAND, SIM_INFINIBAND);
	sim_nic_set_pkey(rig.client.nics[0], 0, 0x7fff);
	start_both(RDMA_ONLY, RDMA_ONLY);
	assert_rdma_within(PAUSE_MAX, 0);
}

TEST(a_negative_errno_is_reported)
{
	errno = EINTR;
	assert_int_equal(verbs_errno(-ENOMEM), -ENOMEM);
	assert_int_equal(verbs_errno(ENOMEM), -ENOMEM);
	assert_int_equal(verbs_errno(-1), -EINTR);
}

/* The server's QP fails while a burst is on its way. Another link keeps the SRQ in use. */
TEST(discarded_flushes_are_counted)
{
	static const uint8_t bytes[100000];
	struct rmsg_outgoing message = { .size = sizeof(message),
					 .data = bytes,
					 .data_len = sizeof(bytes) };
	const char *options = RDMA_ONLY "ms_async_rdma_zero_copy_bytes=0";

	add_adapters(SIM_BNXT_RE, SIM_BNXT_RE);
	start_both(options, options);
	stream_for(SIM_S);
	rig.bystander.host = sim_host_create("other");
	sim_nic_create(rig.bystander.host, rig.networks[0], SIM_BNXT_RE);
	start(&rig.bystander, options, NULL);
	dial(&rig.bystander, "10.1.0.1:6800");
	stream_for(SIM_S);
	sim_delay(rig.client.host, rig.server.host, 50 * SIM_MS);
	sim_enter(rig.client.process);
	message.tid = ++rig.client.sent;
	assert_int_equal(rmsg_send(rig.client.connection, &message), 0);
	sim_leave();
	sim_run_for(SIM_MS);
	sim_cut(rig.server.host, rig.client.host, SIM_RDMA);
	sim_run_for(40 * SIM_MS);
	assert_in_range(sim_stats()->lost_buffers, 2,
			counter_of(&rig.server, "rdma_buffers_in_doubt"));
}

/* The connection may move to TCP, because the first retransmission can come a second late. */
TEST(late_timeouts_lose_no_session_in_an_outage_of_a_second)
{
	rig.lossy = true;
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_nic_time_out_late(rig.client.nics[0]);
	sim_nic_time_out_late(rig.server.nics[0]);
	start_both("", "");
	assert_rdma_within(PAUSE_MAX, 0);
	block_rdma(true);
	stream_for(SIM_S);
	block_rdma(false);
	assert_flows_within(2 * PAUSE_MAX);
	assert_int_equal(rig.client.resets + rig.server.resets, 0);
}

TEST(a_kernel_on_which_fork_is_unsafe_is_named)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start(&rig.server, RDMA_ONLY, "-");
	assert_int_equal(count_logged(&rig.server, "RDMAV_FORK_SAFE"), 0);
	sim_process_set_fork_unsafe(rig.server.process);
	sim_nic_set_present(rig.server.nics[0], false);
	sim_run_for(SIM_S);
	sim_nic_set_present(rig.server.nics[0], true);
	start(&rig.client, RDMA_ONLY, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	assert_flows_within(5 * SIM_S);
	assert_int_equal(count_logged(&rig.server, "RDMAV_FORK_SAFE=1"), 1);
}

/* Returns how many of `count` further connections of the client open. */
static unsigned int count_links_that_open(unsigned int count)
{
	const struct rmsg_peer peer = { .size = sizeof(peer),
					.name = "osd.0",
					.addresses = "10.1.0.1:6800",
					.flags = RMSG_CONNECT_INDEPENDENT };
	struct rmsg_connection *connections[count];
	unsigned int open = 0;

	for (unsigned int i = 0; i < count; i++) {
		sim_enter(rig.client.process);
		assert_int_equal(rmsg_connect(rig.client.messenger, &peer, &connections[i], NULL),
				 0);
		sim_leave();
		sim_run_for(10 * SIM_MS);
	}
	sim_run_for(SIM_S);
	sim_enter(rig.client.process);
	for (unsigned int i = 0; i < count; i++) {
		struct rmsg_connection_status status = { .size = sizeof(status) };

		rmsg_connection_get_status(connections[i], &status);
		open += status.state == RMSG_STATE_OPEN;
		rmsg_connection_release(connections[i]);
	}
	sim_leave();
	return open;
}

static void start_client_under(uint64_t memlock, const char *options)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	rig.client.memlock = memlock;
	start(&rig.server, RDMA_ONLY, "-");
	start(&rig.client, options, NULL);
}

TEST(the_usual_limit_on_locked_memory_has_room_for_150_links)
{
	start_client_under(8 * MIB, RDMA_ONLY);
	assert_int_equal(count_links_that_open(150), 150);
}

TEST(a_send_queue_length_that_is_set_holds_under_any_limit)
{
	start_client_under(8 * MIB, RDMA_ONLY "ms_async_rdma_send_queue_len=128");
	assert_in_range(count_links_that_open(150), 20, 100);
}

TEST(a_limit_without_room_for_the_first_link_fails_the_start)
{
	struct rmsg_error error = { 0 };

	add_adapters(SIM_MLX5, SIM_MLX5);
	rig.client.memlock = MIB;
	assert_int_equal(
		try_start(&rig.client, RDMA_ONLY "ms_async_rdma_send_queue_len=128", NULL, &error),
		-ENOMEM);
	assert_contains(error.text, "the limit on locked memory is 1024 KiB");
}

TEST(one_worker_opens_a_link_under_a_limit_of_1_mib)
{
	start_client_under(MIB, RDMA_ONLY);
	assert_int_equal(count_links_that_open(1), 1);
}

/* The limit has room for the buffers, but not for the rings as well. */
TEST(rings_count_against_the_limit_on_locked_memory)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(RDMA_ONLY, RDMA_ONLY);
	sim_process_set_memlock(rig.client.process, 600 * KIB);
	stream_for(SIM_S);
	assert_int_equal(end_status(&rig.client)->last_cause, RMSG_CAUSE_NO_RESOURCES);
	assert_contains(end_status(&rig.client)->last_error, "creating a CQ on mlx5_0");
	sim_process_set_memlock(rig.client.process, UINT64_MAX);
	assert_flows_within(5 * SIM_S);
	assert_true(sim_process_pinned(rig.client.process) >
		    counter_of(&rig.client, "rdma_pinned_bytes") + 64 * KIB);
}
