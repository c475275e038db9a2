/* Teardown in states that seeded runs do not reach. */
#include "tests/sim/test_fabrics.h"

#define BURST 400
/* More than the worker polls in the turns that a teardown takes. */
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
SCENARIO(a_backlog_of_completions_is_polled_first)
{
	const char *options = RDMA_ONLY "ms_async_rdma_send_queue_len=256";
	uint64_t frames;

	add_adapters(SIM_MLX5, SIM_MLX5);
	start_both(options, options);
	assert_rdma_within(PAUSE_MAX, 0);
	/* These earn the client a large loan. */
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
	/* It wakes to find the last-WQE event beside the backlog. */
	sim_process_stall(rig.server.process, 10 * SIM_MS);
	sim_run_for(SIM_S);
	assert_false(is_draining(&rig.server));
	assert_int_equal(sim_stats()->lost_buffers, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { LISTED(a_backlog_of_completions_is_polled_first) };

	return rig_run(tests, ARRAY_SIZE(tests));
}
