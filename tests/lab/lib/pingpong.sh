# shellcheck shell=bash disable=SC2034,SC2154
# `rmsg pingpong` from side b to side a. Options given here beat the defaults.

# start_server [OPTION...]
start_server() {
	: >>server.out
	skip_events server
	spawn server rmsg pingpong --listen "$FRONT.1:7000" --json --ms_type async+rdma "$@"
	await_event "$PATIENCE_MS" server event=listening
}

# start_client [OPTION...]
start_client() {
	: >client.out
	spawn client rmsg pingpong "$FRONT.1:7000" --json --ms_type async+rdma \
		--public_addr "$FRONT.2" --verify "$@"
}

# finish_client [MS]: every message must have come through, whole and in order, over RDMA.
finish_client() {
	reap client "${1:-120000}"
	assert_equal "the client's exit status" "$status" 0
	assert_json client.out '.transport == "rdma" and .sent > 0 and .received == .sent and
		[.lost, .duplicated, .reordered, .corrupt] == [0, 0, 0, 0]'
}

# pingpong [OPTION...]
pingpong() {
	start_client "$@"
	finish_client 120000
}
