# shellcheck shell=bash disable=SC2154
# needs: examples
# The small examples, unchanged, over RDMA: on the library's threads, an event_base and epoll.

# check_example SERVER: the echo pair repeats the numbers, and the two daemons count them.
check_example() {
	local rdma=(--ms_type async+rdma --public_addr)
	: >server.out
	spawn server "$BUILD/examples/$1" "${rdma[@]}" "$FRONT.1:7000"
	await "$PATIENCE_MS" holds server.out listening
	seq 100 >lines
	"$BUILD/examples/echo/echo_client" "$FRONT.1:7000" "${rdma[@]}" "$FRONT.2" <lines >client.out 2>client.err
	assert_equal "the replies from $1" "$(<client.out)" "$(<lines)"
	stop server
}

case_each_loop() {
	topology_front
	check_example echo/echo_server
	check_example event_base/event_base_daemon
	check_example epoll/epoll_daemon
	assert_rdma_carried 300 rxe_a rxe_b
}
