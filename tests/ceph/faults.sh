# shellcheck shell=bash disable=SC2034,SC2154
# Functions that run `rados bench` through one fault of osd.0's network, in the guest. They work with
# the layer and with Ceph's own async+rdma, so they do not assert that Ceph survives. Source
# tests/lab/lib.sh, cluster.sh and checks.sh first.

# The writer of write_through has this many seconds, besides the fault's own, to connect and to recover.
writer_margin=15
writer_options=(-b 65536 -t 2)

# Creates a host for each OSD, and a fourth for the monitor and the clients.
topology_ceph() {
	topology_hosts 4
}

# plan_ceph_hosts STACK: sets the parameters of ceph_up for the hosts of topology_ceph, which must be
# called first. Each host names its GID by address and RoCE version. If STACK is `native`, Ceph uses
# its own async+rdma, and also gets the index, which it needs.
plan_ceph_hosts() {
	local host address sections=(osd.0 osd.1 osd.2 global)
	ceph_mon_addresses=("$FRONT.13") ceph_public_addresses=("$FRONT".{10..12}) ceph_port=6800
	ceph_conf+=("ms_async_rdma_roce_ver = 2" "ms_async_rdma_polling_us = 0")
	if [[ $1 == native ]]; then
		ceph_plain=('*')
		# With its default of 32,768 receive buffers, each process would pin 4 GiB.
		ceph_conf+=("ms_type = async+rdma" "ms_async_rdma_send_buffers = 128"
			"ms_async_rdma_receive_buffers = 512" "ms_async_rdma_receive_queue_len = 256")
	fi
	for host in 0 1 2 3; do
		address=$FRONT.$((10 + host))
		ceph_conf+=("[${sections[host]}]" "ms_async_rdma_device_name = rxe$host"
			"ms_async_rdma_local_gid = $address")
		await 5000 gid_index "rxe$host" "$address"
		[[ $1 != native ]] || ceph_conf+=("ms_async_rdma_gid_idx = $value")
	done
}

# Each fault_* function returns when the fault is over, and sets $outage_ms to its duration.

# It also sets $old_index and $new_index.
fault_index_move() {
	local began
	clock
	began=$now
	take_address rxe0 h0 "$FRONT.10"
	return_address rxe0 h0 "$FRONT.10"
	new_index=$value old_index=${vacated_index[$FRONT.10]} outage_ms=$((returned_at - began))
}

fault_link_flap() {
	link_down h0
	nap $((outage_ms = 1000))
	link_up h0
}

# This outlasts both Ceph's heartbeat grace of 20 s and the layer's session timeout of 30 s.
BLOCKED_SECONDS=35

# It also sets $blocked_writes to the number of writes that finished meanwhile.
fault_blocked_rdma() {
	local before
	block_rdma "$FRONT.10"
	writes_reach 0
	before=$writes
	nap $((outage_ms = BLOCKED_SECONDS * 1000))
	writes_reach 0
	blocked_writes=$((writes - before))
	unblock
}

# writes_reach COUNT: succeeds if the writer has finished that many writes, and sets $writes to the
# number. The writer prints it once a second, in its fourth column.
writes_reach() {
	local words
	writes=0
	while read -ra words; do
		[[ ! ${words[*]:0:4} =~ ^[0-9]+\ [0-9]+\ [0-9]+\ ([0-9]+)$ ]] || writes=${BASH_REMATCH[1]}
	done <"$writer.out"
	((writes >= $1))
}

# begin_writes NAME SECONDS OPTION...: starts a writer, and waits for its first writes. It sets
# $writer to NAME, which names both the process and its run.
begin_writes() {
	writer=$1
	ceph_spawn "$1" rados -p rbd bench "$2" write "${@:3}" --no-cleanup --run-name "$1"
	await "$CEPH_WAIT_MS" writes_reach 5
}

# Waits for the writer, and sets $longest_write_ms. That is empty if the writer failed, or if it is
# still stuck after a minute.
end_writes() {
	local deadline=$((SECONDS + writer_margin + 60))
	longest_write_ms=''
	while alive "$writer" && ((SECONDS < deadline)); do nap 200; done
	! alive "$writer" || signal KILL "$writer"
	reap "$writer"
	((status == 0)) || return 0
	bench_figure "$writer" 'Max latency\(s\)'
	printf -v longest_write_ms %.0f "${value}e3"
}

# write_through index_move|link_flap|blocked_rdma: sets $longest_write_ms and $outage_ms.
write_through() {
	local seconds=$writer_margin
	[[ $1 != blocked_rdma ]] || seconds=$((seconds + BLOCKED_SECONDS))
	begin_writes "writer-$1" $seconds "${writer_options[@]}"
	"fault_$1"
	! holds "$writer.out" "Total time run" || fail "$writer finished before $1 did; raise writer_margin"
	end_writes
}
