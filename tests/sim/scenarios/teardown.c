/* Teardown in states that seeded runs do not reach. */
#include "tests/sim/scenarios/rig.h"

#define BURST 400
/* This is more than the worker polls in the loop iterations that a teardown takes. */
#define BACKLOG 128

static void send_burst(void)
{
	static const uint8_t bytes[8000];
	struct rmsg_outgoing message = { .size = sizeof(message),
					 .data = bytes,
					 .data_len = sizeof(bytes) };

	sim_enter(rig.client.process);
	for (int i = 0; i < BURST; i++) {
		message.tid = ++rig.client.sent;
		assert_int_equal(rmsg_send(rig.client.connection, &message), 0);
	}
	sim_leave();
}

static bool is_draining(void *arg)
{
	return counter_of(arg, "rdma_links_draining");
}

/* mlx5 drops the completions of a destroyed queue pair, and the SRQ's buffers with them. */
TEST(a_backlog_of_completions_is_polled_first)
{
	const char *options = RDMA_ONLY "ms_async_rdma_send_queue_len=256";
	uint64_t frames;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
	/* These bursts earn the client many extra credits. */
	for (int i = 0; i < 4; i++) {
		send_burst();
		sim_run_for(20 * SIM_MS);
	}
	frames = sim_stats()->rdma_frames;
	sim_process_stall(rig.server.process, 20 * SIM_MS);
	send_burst();
	sim_run_for(10 * SIM_MS);
	assert_in_range(sim_stats()->rdma_frames - frames, BACKLOG, BURST);

	sim_enter(rig.server.process);
	rmsg_connection_mark_down(rig.server.connection);
	sim_leave();
	assert_true(sim_run_until(is_draining, &rig.server, SIM_S));
	/* The server wakes to find both the last-WQE event and the backlog. */
	sim_process_stall(rig.server.process, 10 * SIM_MS);
	sim_run_for(SIM_S);
	assert_false(is_draining(&rig.server));
	assert_int_equal(sim_stats()->lost_buffers, 0);
}

/*
 * An attempt that the peer never answers destroys a queue pair with its receives still posted.
 * Their completions must be polled before the buffers return to the pool, or they return twice.
 */
TEST(completions_that_outlive_a_queue_pair_are_polled)
{
	const char *options = RDMA_ONLY "ms_async_rdma_cm=true ms_async_rdma_support_srq=false";

	add_adapters(SIM_RXE_6_12, SIM_RXE_6_12);
	start(&rig.server, options, "10.1.0.1:6800");
	sim_block(rig.client.host, rig.server.host, SIM_RDMA);
	start(&rig.client, options, NULL);
	dial(&rig.client, "10.1.0.1:6800");
	sim_run_for(30 * SIM_S);
	sim_block(rig.client.host, rig.server.host, 0);
	assert_rdma_within(20 * SIM_S, 0);
	/* Only the open link's buffers are posted, and it has a credit for each. */
	assert_in_range(counter_of(&rig.client, "rdma_srq_depth"), 1,
			counter_of(&rig.client, "rdma_credits_committed"));
}

/* An iWARP end keeps its queue pair after a goodbye, until the peer closes or says goodbye too. */
TEST(goodbyes_that_cross_end_at_once)
{
	const char *options = RDMA_ONLY "ms_async_rdma_cm=true";
	struct end *ends[] = { &rig.client, &rig.server };

	add_adapters(SIM_IWARP, SIM_IWARP);
	start_both(options, options);
	assert_flows_within(PAUSE_MAX);
	sim_run_for(SIM_S);
	sim_delay(rig.client.host, rig.server.host, SIM_MS);
	sim_delay(rig.server.host, rig.client.host, SIM_MS);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		sim_enter(ends[i]->process);
		assert_int_equal(rmsg_messenger_stop(ends[i]->messenger, NULL, NULL), 0);
		sim_leave();
	}
	sim_run_for(100 * SIM_MS);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		assert_int_equal(counter_of(ends[i], "rdma_qps"), 0);
}

/* A later post would leave a gap, which the peer would report as a fault of the device. */
TEST(nothing_is_posted_after_a_failed_post)
{
	const char *options = RDMA_ONLY "ms_async_rdma_send_queue_len=256 "
					"ms_async_rdma_buffer_size=4K ms_async_rdma_cm=true";

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
	/* Between the failures, a burst earns enough credits for several posts in one flush. */
	for (uint32_t nth = 1; nth <= 16; nth++) {
		send_burst();
		sim_run_for(100 * SIM_MS);
		sim_process_fail_nth(rig.client.process, SIM_CALL_VERBS, nth);
		send_burst();
		assert_flows_within(5 * SIM_S);
	}
	assert_true(count_logged(&rig.client, "posting a send") > 0);
	assert_int_equal(counter_of(&rig.server, "crc_errors"), 0);
}
