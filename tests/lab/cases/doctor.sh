# shellcheck shell=bash disable=SC2154
# Checks `rmsg doctor` on the kernel's real RDMA stack. The doctor runs as side b.

# doctor STATUS [OPTION...]
doctor() {
	expect_status "$1" doctor rmsg doctor --json --public_addr "$FRONT.2" "${@:2}"
}

# assert_check NAME STATUS [REGEX]: asserts that the check has that status, and that its detail or
# its fix matches REGEX. It avoids jq, which is slow to start under emulation.
assert_check() {
	assert_holds doctor.out "\"name\": \"$1\",\s*\"status\": \"$2\",[^{}]*${3:-}"
}

# assert_wire_priority PRIORITY: asserts that every RoCE packet that side b sends on the VLAN has
# that priority.
assert_wire_priority() {
	capture wire b0 "vlan 20 and udp port 4791 and src $BACK.2"
	expect_status 0 client rmsg pingpong "$BACK.1:7000" --ms_type async+rdma \
		--public_addr "$BACK.2" --count 3
	stop wire
	tcpdump -Z root -ne -r wire.pcap >wire.txt 2>/dev/null
	assert_holds wire.txt "vlan 20, p $1,"
	assert not holds wire.txt "vlan 20, p [^$1],"
}

# PFC is on priority 3 and the VLAN maps 3 to 3, yet every packet leaves with priority 0.
case_mapped_vlan_on_priority_0() {
	local fix
	topology_vlan
	ip link set b0.20 type vlan egress-qos-map 3:3
	spawn server rmsg pingpong --listen "$BACK.1:7000" --json --ms_type async+rdma
	await_event "$WAIT_LIMIT_MS" server event=listening
	assert_wire_priority 0
	doctor 1 --pfc 3 --trust pcp --cluster_addr "$BACK.2" --save tree
	assert_check priority fail 'add a VLAN, and move the public network to it'
	assert not holds doctor.out 'use the VLAN b0.20'
	assert_check priority fail 'leaves b0.20 with DSCP 24 on lossy priority 0'
	assert_check arp warn 'b0 and a0 share a subnet'
	assert_check loopback ok
	assert_holds doctor.out '"detail": "rxe_b:1 (has counted no lost packet|counts for all)'
	mv doctor.out live.json
	doctor 1 --pfc 3 --trust pcp --cluster_addr "$BACK.2" --sysfs tree
	# The two reports must be equal except for the loopback check, which cannot run on a saved
	# sysfs tree.
	sed -i '/"loopback"/,+2d' live.json doctor.out
	assert cmp live.json doctor.out
	# A veth does not support DCB, so the doctor cannot read its trust mode.
	doctor 0 --pfc 3 --cluster_addr "$BACK.2" --sysfs tree
	assert_check priority unknown 'rmsg doctor --trust pcp'
	doctor 1 --pfc 3 --trust pcp --sysfs tree
	assert_check priority fail "use the VLAN b0.20: set ms_async_rdma_local_gid = $BACK.2"

	holds live.json '"fix": "(ip link set b0.20 [^"]*)"' || fail 'no command fixes the VLAN'
	read -ra fix <<<"${BASH_REMATCH[1]}"
	"${fix[@]}"
	doctor 0 --pfc 3 --public_addr "$BACK.2"
	assert_check priority ok 'lossless priority 3'
	assert_wire_priority 3
	stop server
}

case_peer() {
	local peer=(--peer "$FRONT.1:7000")
	topology_front
	start_server
	# This drops the same packets as a switch with an MTU of 1500.
	drop 'udp dport 4791 ip length > 1500'
	doctor 1 "${peer[@]}"
	assert_check peer_small_rdma ok '256 bytes'
	assert_check peer_full_mtu fail 'ms_async_rdma_mtu = 1024'
	pingpong --ms_async_rdma_mtu 1024 --size 16K --count 3
	unblock

	drop "udp dport 4791 ip daddr $FRONT.1"
	doctor 1 "${peer[@]}"
	assert_check peer_handshake ok
	assert_check peer_small_rdma fail 'UDP port 4791'
	assert_check peer_full_mtu unknown
	stop server
}

# documented PATTERN: sets $command to the command in docs/deployment.md that matches the pattern, with
# this lab's addresses and files.
documented() {
	read -ra command < <(sed -n "/^    host[0-9]# $1/{s/^[^#]*# //; s|/etc/rmsg/||; s/192.0.2/$FRONT/; p}" \
		"$LAB/../../docs/deployment.md")
	((${#command[@]})) || fail "docs/deployment.md has no command like: $1"
}

# The sample lets connections fall back to TCP, which must not make these checks pass.
case_documented_checks_fail_without_rdma() {
	local command=() host1=(--public_addr "$FRONT.1") host2=(--public_addr "$FRONT.2") client doctor
	local soon=(--ms_connection_ready_timeout 2)
	topology_front
	rmsg keygen rmsg.key >/dev/null
	sed "s|/etc/rmsg/||; /^admin_socket/d; s/192.0.2/$FRONT/" \
		"$LAB/../../conf/samples/by-subnet.conf" >rmsg.conf
	documented 'rmsg pingpong.*--listen'
	spawn server "${command[@]}" "${host1[@]}" --json
	spawn mon rmsg mon -c rmsg.conf "${host1[@]}" --json
	documented 'rmsg pingpong.*--verify'
	client=("${command[@]}" "${host2[@]}" --count 4)
	documented 'rmsg doctor.*--peer'
	doctor=("${command[@]}" "${host2[@]}" --json)
	await_event "$WAIT_LIMIT_MS" server event=listening
	await_event "$WAIT_LIMIT_MS" mon event=started
	expect_status 0 client "${client[@]}"
	assert_holds client.out 'path +rdma'
	expect_status 0 doctor "${doctor[@]}"
	assert_check peer_handshake ok 'mon.a speaks rmsg'
	assert_check peer_full_mtu ok
	assert not holds mon.err 'no link from|client.doctor'

	block_rdma
	expect_status 1 client "${client[@]}" "${soon[@]}"
	assert_holds client.err 'no link to'
	expect_status 1 doctor "${doctor[@]}"
	assert_check peer_small_rdma fail 'UDP port 4791'
	expect_status 0 client "${client[@]}" --require-rdma=false
	assert_holds client.out 'path +tcp.*not RDMA +this end cannot reach the peer over RDMA'
	await "$WAIT_LIMIT_MS" holds server.err 'using TCP: the peer cannot reach this end over RDMA'
	stop server
	stop mon
}

# Each port of an OSD is on its own network, and the doctor picks the one that leads there.
case_peer_is_each_port_of_an_osd() {
	local network
	topology_vlan
	make_cluster_key
	printf '%s\n' '[global]' "ms_psk_file = $cluster_key" "mon_host = $FRONT.1:3300" \
		'ms_type = async+rdma' >ceph.conf
	spawn osd rmsg osd -n osd.0 -c ceph.conf --json --public_addr "$FRONT.1:7001" \
		--cluster_addr "$BACK.1:7002"
	await_event "$WAIT_LIMIT_MS" osd event=started
	# The two ends share one routing table, in which each address is its own source.
	ip route replace table local local "$BACK.1" dev a0.20 src "$BACK.2"
	drop "ip saddr $FRONT.2 ip daddr $BACK.1" "ip saddr $BACK.2 ip daddr $FRONT.1"
	for network in "$FRONT.1:7001" "$BACK.1:7002"; do
		doctor 0 -c ceph.conf --cluster_addr "$BACK.2" --peer "$network"
		assert_check peer_handshake ok 'osd.0 speaks rmsg'
		assert_check peer_full_mtu ok
	done
	stop osd
}

case_peer_through_rdma_cm() {
	topology_front
	start_server --ms_async_rdma_cm
	doctor 0 --peer "$FRONT.1:7000" --ms_async_rdma_cm
	assert_check loopback ok
	assert_check peer_small_rdma ok '256 bytes'
	assert_check peer_full_mtu ok '4096 bytes'
	stop server
}

# A daemon often runs into these two problems: too little lockable memory, and systemd's private
# /dev.
case_limits_and_access() {
	topology_front
	expect_status 1 doctor prlimit --memlock=65536 setpriv --bounding-set -ipc_lock \
		rmsg doctor --json
	assert_check memlock fail 'the limit is 64 KiB'
	assert_check loopback fail 'locked memory'
	# Root of a user namespace has CAP_IPC_LOCK there, but the kernel still applies the limit.
	expect_status 1 doctor prlimit --memlock=65536 unshare --map-root-user rmsg doctor --json
	assert_check memlock fail 'root is not exempt'
	assert_check loopback fail 'the limit on locked memory is 64 KiB'
	expect_status 1 doctor unshare -m sh -c \
		'mount -t tmpfs none /dev/infiniband && exec rmsg doctor --json'
	assert_check access fail PrivateDevices=no
}

# A server must work within exactly the limits that the doctor asks for, and must fail with one page
# less.
case_estimates_suffice() {
	local locked files server=(setpriv --bounding-set -ipc_lock rmsg pingpong --json
		--listen "$FRONT.1:7000" --ms_type async+rdma --ms_async_op_threads 2)
	topology_front
	doctor 0 --connections 1 --ms_async_op_threads 2
	holds doctor.out '([0-9]+) KiB for 1 conn' || fail 'no estimate of locked memory'
	locked=$((BASH_REMATCH[1] * 1024))
	holds doctor.out 'up to ([0-9]+) are needed' || fail 'no estimate of descriptors'
	files=${BASH_REMATCH[1]}
	expect_status 1 starved timeout 20 prlimit --memlock=$((locked - 4096)) "${server[@]}"
	spawn server prlimit --memlock=$locked --nofile="$files" "${server[@]}"
	await_event "$WAIT_LIMIT_MS" server event=listening
	pingpong --count 3
	stop server
}

# Both ends use the one device. The report must not give away the key that they use.
case_device_test() {
	local word
	topology_front
	rmsg keygen key
	qualify 0 --device rxe_b --set "ms_psk_file=$PWD/key"
	assert_qualified
	assert_holds report.txt 'ok +perftest +4 figures'
	assert_holds report.txt 'latency +65536 +[0-9.]+ +[0-9.]+ +[0-9.]+.stream +65536 '
	assert_holds report.txt "RoCE from rxe_b:1 .$FRONT.2. to rxe_b:1"
	assert_rdma_carried 1000 rxe_b
	word=$(grep -oE -m 1 '[[:alnum:]+/]{32,}' key)
	assert not grep -qF "$word" report.txt
}

# The servers run through --via, as they would on another host.
case_device_test_finds_a_broken_path() {
	topology_front
	drop 'udp dport 4791'
	qualify 1 --device rxe_b --server "$FRONT.1" --via 'sh -c' --steps soak \
		--set ms_connection_ready_timeout=1
	assert_holds report.txt "to rxe_a:1 .*FAILED +soak +0 messages.*== The server.*RDMA does not"
}
