/* ms_async_rdma_mtu, on which the doctor's small-packet step rests, on the simulated device. */
#include "common/util.h"
#include "tests/sim/test_fabrics.h"

#define CAPPED "ms_async_rdma_mtu=1024 "
#define BY_CM RDMA_ONLY "ms_async_rdma_cm=true "

/* The ports have 4096, and the way between them 1024. */
static void assert_crosses(const char *server_options, const char *client_options)
{
	add_adapters(SIM_MLX5, SIM_MLX5);
	sim_network_set_mtu(rig.networks[0], 1024);
	start_both(server_options, client_options);
	assert_rdma_within(PAUSE_MAX, 0);
	stream_for(SIM_S);
	assert_int_equal(status_of(&rig.client)->mtu, 1024);
	assert_int_equal(status_of(&rig.client)->reconnects, 0);
	assert_int_equal(sim_nic_marking(rig.server.nics[0])->mtu, 1024);
}

SCENARIO(at_the_dialler)
{
	assert_crosses(RDMA_ONLY, RDMA_ONLY CAPPED);
}

SCENARIO(at_the_listener)
{
	assert_crosses(RDMA_ONLY CAPPED, RDMA_ONLY);
}

SCENARIO(at_the_dialler_through_rdma_cm)
{
	assert_crosses(BY_CM, BY_CM CAPPED);
}

SCENARIO(at_the_listener_through_rdma_cm)
{
	assert_crosses(BY_CM CAPPED, BY_CM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LISTED(at_the_dialler),
		LISTED(at_the_listener),
		LISTED(at_the_dialler_through_rdma_cm),
		LISTED(at_the_listener_through_rdma_cm),
	};

	return rig_run(tests, ARRAY_SIZE(tests));
}
