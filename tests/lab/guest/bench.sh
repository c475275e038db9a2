# shellcheck shell=bash disable=SC2154
# Measures inside the guest: bench.sh BUILD_FOLDER ROUNDS. One line of JSON for each figure goes to
# $LAB_OUT/figures. With one core, both programs sleep on completion events and never spin.
set -euo pipefail
# shellcheck source=tests/lab/lib.sh
. "$LAB/lib.sh"

PATH=$1:$PATH
export CEPH_CONF=/dev/null
SIZE=64 COUNT=2000
cd "$LAB_OUT"

# Each of these runs to its end with this shell asleep, since its instructions would count too.
perftest_latency() {
	local command=(ib_send_lat --events --CPU-freq --size "$SIZE" --iters "$COUNT")
	gid_index rxe_a "$FRONT.1"
	spawn perftest-server "${command[@]}" -d rxe_a -x "$value"
	await 20000 listening 18515
	gid_index rxe_b "$FRONT.2"
	expect_status 0 perftest "${command[@]}" -d rxe_b -x "$value" 127.0.0.1
	reap perftest-server
	# The sixth column is the mean.
	value=$(awk -v size=$SIZE -v count=$COUNT '$1 == size && $2 == count { print $6 }' perftest.out)
}

# rmsg_latency [OPTION...]
rmsg_latency() {
	start_server --ms_async_rdma_polling_us 0
	expect_status 0 client rmsg pingpong "$FRONT.1:7000" --json --ms_type async+rdma \
		--public_addr "$FRONT.2" --ms_async_rdma_polling_us 0 --size $SIZE --count $COUNT "$@"
	stop server
	value=$(jq -e .latency_us.mean client.out)
}

# measure NAME COMMAND...: which leaves the mean one-way microseconds in $value.
measure() {
	local figure
	mark_counters
	"${@:2}"
	figure=$value
	[[ $figure =~ ^[0-9.]+$ ]] || fail "$1 gave no figure"
	assert_rdma_carried $COUNT rxe_a rxe_b
	echo "{\"program\": \"$1\", \"latency_us\": $figure}" >>figures
	echo "  $1: $figure us"
}

topology_front
for ((round = 1; round <= $2; round++)); do
	echo "Round $round of $2, on Linux $(uname -r)"
	measure ib_send_lat perftest_latency
	measure "rmsg, lossy" rmsg_latency
	measure "rmsg, lossless" rmsg_latency --lossless
done
