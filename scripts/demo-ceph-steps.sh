# shellcheck shell=bash disable=SC2034,SC2154
# The steps of `scripts/demo ceph`. Usage, inside the guest: demo-ceph-steps.sh BUILD_FOLDER
# The lab's group stock_ceph sources this file instead, and puts the same cluster through more faults.

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
	set -euo pipefail
	BUILD=$1
	# shellcheck source=tests/lab/lib.sh
	. "$LAB/lib.sh"
fi
# shellcheck source=scripts/demo-output.sh
. "$LAB/../../scripts/demo-output.sh"
# shellcheck source=tests/ceph/cluster.sh
. "$LAB/../ceph/cluster.sh"
# shellcheck source=tests/ceph/checks.sh
. "$LAB/../ceph/checks.sh"
# shellcheck source=tests/ceph/faults.sh
. "$LAB/../ceph/faults.sh"
# shellcheck source=tests/ceph/survival.sh
. "$LAB/../ceph/survival.sh"

# describe_daemon NAME: asserts that all of its connections use one GID, and sets $gid_index.
describe_daemon() {
	local count device gid version
	await_rdma "$1"
	read -r count device gid version gid_index < <(jq -r '.connections |
		[length] + (map([.device, .gid, .roce_version, .gid_index]) | unique | select(length == 1)[0]) |
		@tsv' <<<"$reply") || fail "$1 uses several GIDs"
	say "$1 has $count connections, all on RDMA: $device, GID $gid, RoCE v$version, index $gid_index"
}

come_up() {
	local name
	step "Debian's own ceph-mon and three ceph-osd start with cephx, and with the layer in LD_PRELOAD."
	topology_ceph
	plan_ceph_hosts layer
	# This slows the writer on a fast machine, where it would otherwise fill the guest's memory.
	ceph_conf+=("osd_debug_inject_dispatch_delay_probability = 1"
		"osd_debug_inject_dispatch_delay_duration = 0.01")
	ceph_up
	assert not holds ceph.conf gid_idx
	holds mon.a.log 'ceph version ([0-9.]+)' || fail "the monitor did not log its version"
	say "This is Ceph ${BASH_REMATCH[1]}. Its ceph.conf names a device, an address and RoCE v2, but no GID index."
	for name in mon.a "${ceph_osds[@]}"; do
		describe_daemon "$name"
	done
}

move_gid() {
	step "While rados bench writes, osd.0's address is removed, VLANs are added, and the address returns at another GID index."
	begin_endless_writes
	survive index_move
	say "$FRONT.10 was away for $outage_ms ms, and moved from index $old_index to $new_index."
	describe_daemon osd.0
	assert_equal "the GID index of osd.0" "$gid_index" "$new_index"
	say "No daemon exited, no OSD was marked down, and Ceph kept all of its $kept connections."
	say "The same rados bench goes on over RDMA: by the kernel's count, osd.0's device has since received $packets packets."
}

read_back() {
	step "The writer is stopped, and its objects are read back."
	end_endless_writes
	assert_reads_back "$writer" "$objects"
	assert_no_osd_failed
	say "All $objects objects are intact."
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
	# The cluster's sockets cannot be in the shared folder. Its keys are not kept with the logs.
	cd "$(mktemp -d /run/lab/demo.XXXXXX)"
	trap 'cp ceph.conf ./*.{log,out,err} "$LAB_OUT"' EXIT
	come_up
	move_gid
	read_back
	echo
fi
