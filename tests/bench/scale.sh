# shellcheck shell=bash
# What `scripts/bench scale` runs, on the host and in the guest alike.

# run_live ARG...: its result as a line of JSON, with the transport's name.
run_live() {
	local result
	result=$("${live[@]}" "$@" ms_type "$on" ms_async_rdma_polling_us 0 ms_tcp_polling_us 0 \
		ms_send_queue_bytes 1Gi) &&
		jq -c --arg on "$on" '{$on} + .' <<<"$result"
}

# measure_scale BUILD TRANSPORT HUB_HOST PEER_HOST PEERS ECHOES
measure_scale() {
	local live=("$1/tests/bench/bench_live" "$3" "$4") on=$2
	run_live crowd "$5" "$6" 10 && run_live crowd $((10 * $5)) "$6" 10 &&
		run_live priority 4 8 && run_live priority 200 8
}
