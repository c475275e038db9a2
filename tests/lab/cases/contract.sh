# shellcheck shell=bash disable=SC2154
# Runs the scenarios of tests/contract between two Soft-RoCE devices.

# contract [OPTION=VALUE...]
contract() {
	topology_front
	run_contract "$@"
	assert_rdma_carried 1000 rxe_a rxe_b
	assert_no_rnr rxe_a rxe_b
}

case_shared_queues() {
	contract
}

case_private_queues() {
	contract ms_async_rdma_support_srq=false
}

case_rdma_cm() {
	contract ms_async_rdma_cm=true
}

# The harness must not fast-forward its clock past a slow device, which would look like a stall.
case_slow_device() {
	topology_front
	impair "delay 5ms" a0 b0
	CONTRACT_TRACE=1 expect_status 0 scenario "$BUILD/tests/contract/contract" \
		"rdma:$FRONT.1,$FRONT.2" a_copied_message_is_read_and_its_timeout_keeps_the_link
	assert_contains "$(cat scenario.out scenario.err)" "open over RDMA"
	assert_lacks "$(cat scenario.out scenario.err)" " W: "
}

case_threads() {
	topology_front
	expect_status 0 stream "$BUILD/tests/threads/threads" stream workers "$FRONT.1" "$FRONT.2"
	assert_rdma_carried 1000 rxe_a rxe_b
	assert_no_rnr rxe_a rxe_b
}
