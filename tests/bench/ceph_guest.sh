# shellcheck shell=bash disable=SC2034,SC2154
# Usage, inside the guest: ceph_guest.sh BUILD_FOLDER cost|faults CONF_LINE STACK...
# Appends one line of JSON for each figure to $LAB_OUT/figures.
set -euo pipefail
BUILD=$1
# shellcheck source=tests/lab/lib.sh
. "$LAB/lib.sh"
# shellcheck source=tests/bench/counted.sh
. "$LAB/../bench/counted.sh"
# shellcheck source=tests/ceph/cluster.sh
. "$LAB/../ceph/cluster.sh"
# shellcheck source=tests/ceph/checks.sh
. "$LAB/../ceph/checks.sh"
# shellcheck source=tests/ceph/faults.sh
. "$LAB/../ceph/faults.sh"

declare -A seconds_of=([4096]=2 [65536]=2 [4194304]=12)
declare -A warm_up_of=([4096]=1 [65536]=1 [4194304]=3)
more_conf=$3

record() {
	echo "{\"stack\": \"$stack\", $1}" | tee -a "$LAB_OUT/figures"
}

# with_cluster NAME COMMAND...: runs the command on a new cluster of $stack, on the hosts that
# topology_ceph has created. Its files are kept in memory until the end, because the counted clock
# jumps whenever the guest waits for the host.
with_cluster() (
	mkdir -p "/run/lab/$stack-$1"
	cd "/run/lab/$stack-$1"
	trap 'ceph_down; mkdir -p "$LAB_OUT/${PWD##*/}"; cp ./*.{log,out,err,conf} "$LAB_OUT/${PWD##*/}"' EXIT
	# Ceph's async+rdma always uses an MTU of 1024.
	ceph_conf=("ms_async_rdma_mtu = 1024" "$more_conf")
	plan_ceph_hosts "$stack"
	[[ $stack != posix ]] || ceph_plain=('*')
	ceph_up
	"${@:2}"
)

# steady_write_times NAME SECONDS: prints the mean time of the writes in each later second, in
# microseconds. The first seconds are left out because a connection begins on its TCP socket, which
# costs far less here. A second with fewer than two writes is left out too.
steady_write_times() {
	awk -v warm_up="$2" 'function note(count, mean) {
			if (second >= warm_up && count > writes + 1) print 1e6 * (count * mean - time) / (count - writes)
			writes = count; time = count * mean; second = $1
		}
		NF == 8 && $1 ~ /^[0-9]+$/ { note($4, $8) }
		/^Total writes made/ { all = $4 }
		/^Average Latency/ { note(all, $3) }' "$1.out"
}

# time_writes NAME SIZE: appends the times to SIZE.times, and the RoCE packets of a write to SIZE.packets.
time_writes() {
	local device packets=0
	mark_counters
	ceph_spawn "$1" rados -p rbd bench "${seconds_of[$2]}" write -b "$2" -t 1 --no-cleanup
	# Polling for the end of the run would add this script's instructions to each write.
	nap $((1000 * seconds_of[$2]))
	ceph_finish "$1"
	for device in rxe{0..3}; do
		counter "$device" rcvd_pkts
		packets=$((packets + value))
	done
	bench_figure "$1" "Total writes made"
	packets=$((packets / value))
	[[ $stack == posix ]] || assert_at_least "the RoCE packets of a write" $packets $(($2 * 27 / 10240))
	echo $packets >>"$2.packets"
	steady_write_times "$1" "${warm_up_of[$2]}" >>"$2.times"
}

median() {
	sort -g "$1" | awk '{ value[NR] = $1 } END { print (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2 }'
}

# The figure is a median, because Ceph has background work, and because the client's first write to an
# OSD can come late. A mean would favour the layer, since much of that write travels over TCP.
measure_cost() {
	local size run
	memory_of osd.0 VmPin
	record "\"pinned_kib\": $value"
	for size in 4096 65536 4194304; do
		for run in 1 2 3; do
			time_writes "write-$size-$run" $size
		done
		assert_at_least "the seconds with steady writes" "$(wc -l <$size.times)" 3
		record "\"size\": $size, \"us\": $(median $size.times), \"packets\": $(median $size.packets)"
	done
}

measure_fault() {
	local name exited=0 down=false
	write_through "$1"
	for name in "${ceph_osds[@]}"; do
		alive "$name" || exited=$((exited + 1))
	done
	! holds cluster.log 'osd\.[0-9]+ failed' || down=true
	record "\"fault\": \"$1\", \"outage_ms\": $outage_ms, \"longest_write_ms\": ${longest_write_ms:-null},
		\"osds_exited\": $exited, \"marked_down\": $down"
}

# compare_costs STACK...: all stacks use the same bridge, because each bridge hashes MAC addresses
# with its own random seed, which changes the cost of forwarding a packet. Each stack gets new
# devices, because Soft-RoCE's lookups cost more once it has allocated many QP numbers and keys.
compare_costs() {
	local host
	topology_ceph
	for stack; do
		for host in 0 1 2 3; do
			rdma link delete "rxe$host"
			add_device "rxe$host" "h$host"
		done
		with_cluster cost measure_cost
	done
}

# compare_faults STACK...
compare_faults() {
	local fault
	for stack; do
		[[ $stack != posix ]] || continue
		for fault in index_move link_flap blocked_rdma; do
			reset_network
			topology_ceph
			with_cluster $fault measure_fault $fault
		done
	done
}

read_ahead "$BUILD"/stock-ceph/bin/ceph-{mon,osd} rados
if [[ $2 == cost ]]; then
	compare_costs "${@:4}"
else
	compare_faults "${@:4}"
fi
