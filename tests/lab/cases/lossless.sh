# shellcheck shell=bash disable=SC2154
# The delivery guarantee and the credit rule, on the kernel's RDMA stack.

has_received() {
	counter "$1" rcvd_pkts
	((value >= $2))
}

# await_packets COUNT: until that many more have reached the server's device.
await_packets() {
	counter rxe_a rcvd_pkts
	await 60000 has_received rxe_a $((value + $1))
}

has_dropped() {
	[[ $(tc -s qdisc show dev "$1") =~ dropped\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= $2))
}

# One run meets all three. The count is such that about twice the failures needed are injected.
# They are drawn for each frame, so the messages go in frames; zero_copy.sh fails links in mid-read.
case_failures_loss_and_black_hole() {
	topology_front
	start_server --ms_async_rdma_zero_copy_bytes 0
	start_client --lossless --size 0-4M --count 600 --depth 4 --timeout 100 \
		--ms_async_rdma_zero_copy_bytes 0 \
		--ms_inject_socket_failures 300 --ms_initial_backoff 0.01 --ms_max_backoff 0.05
	await_packets 2000

	impair "loss 1%" a0 b0
	await 60000 has_dropped a0 25
	await 60000 has_dropped b0 25
	repair a0 b0
	await_packets 1000

	black_hole "$FRONT.1"
	hold 5000 alive client
	unblock

	finish_client 200000
	assert_json client.out '.sent == 600 and .resets == 0 and .max_pause_ms >= 4500'
	assert_json client.out '.reconnects >= 100 and .counters.link_faults >= 100'
	assert_rdma_carried 10000 rxe_a rxe_b
	assert_no_rnr rxe_a rxe_b
	note "$(jq -rs 'last | "\(.reconnects) reconnects, \(.bytes) bytes echoed"' client.out)"
	stop server
}

# The scenario has 64 senders, and checks the receiver's limits after each message.
flood() {
	topology_front
	expect_status 0 flood "$BUILD/tests/contract/contract" "rdma:$FRONT.1,$FRONT.2" "$@" flood
	assert_rdma_carried 1000 rxe_a rxe_b
	assert_no_rnr rxe_a rxe_b
	counter rxe_a send_rnr_err
	assert_equal "the RNR NAKs that the receiver sent" "$value" 0
}

case_flood() {
	flood
}

case_flood_of_private_queues() {
	flood ms_async_rdma_support_srq=false
}
