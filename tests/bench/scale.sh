# shellcheck shell=bash
# What `scripts/bench scale` runs, on the host and in the guest alike.

# measure_scale BUILD TRANSPORT HUB_HOST PEER_HOST PEERS ECHOES: prints lines of JSON.
measure_scale() {
	local live=("$1/tests/bench/bench_live" "$3" "$4") peers queued
	local options=(ms_type "$2" ms_async_rdma_polling_us 0 ms_send_queue_bytes 1Gi)
	{
		for peers in "$5" $((10 * $5)); do
			"${live[@]}" crowd "$peers" "$6" 10 "${options[@]}"
		done
		for queued in 4 200; do
			"${live[@]}" priority $queued 30 "${options[@]}"
		done
	} | jq -c --arg on "$2" '{$on} + .'
}
