# shellcheck shell=bash disable=SC2034,SC2154
# What the kernel says of its RDMA devices: evidence that does not rest on rmsg's own word.

declare -gA counter_base=()

# gid_index DEVICE IPV4_ADDRESS: sets $value, or is false.
gid_index() {
	local octets wanted gid index
	IFS=. read -ra octets <<<"$2"
	printf -v wanted '0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x' "${octets[@]}"
	# The table has 1,024 rows, but the kernel fills the lowest free one.
	for index in {0..31}; do
		read -r gid <"/sys/class/infiniband/$1/ports/1/gids/$index" || continue
		[[ $gid != "$wanted" ]] || { value=$index; return 0; }
	done 2>/dev/null
	return 1
}

# counter DEVICE NAME: sets $value to its rise since mark_counters, or since the device was made.
# Names: sent_pkts, rcvd_pkts, rdma_sends, rdma_recvs, rcvd_rnr_err, send_rnr_err and others.
counter() {
	read -r value <"/sys/class/infiniband/$1/ports/1/hw_counters/$2"
	value=$((value - ${counter_base[$1.$2]:-0}))
}

mark_counters() {
	local path device
	for path in /sys/class/infiniband/*/ports/1/hw_counters/*; do
		device=${path#/sys/class/infiniband/}
		read -r "counter_base[${device%%/*}.${path##*/}]" <"$path"
	done
}

# assert_rdma_carried PACKETS DEVICE...: each has sent and received that many RoCE packets, and has
# completed receives. A message of N bytes takes at least N / 4096 packets, and one acknowledgement.
assert_rdma_carried() {
	local device name
	# The kernel serves counters from a cache that lasts 10 ms.
	nap 20
	for device in "${@:2}"; do
		for name in sent_pkts rcvd_pkts; do
			counter "$device" $name
			assert_at_least "$name on $device" "$value" "$1"
		done
		counter "$device" rdma_recvs
		assert_at_least "rdma_recvs on $device" "$value" 1
	done
}

# assert_no_rnr DEVICE...: no send has met a receiver that was not ready.
assert_no_rnr() {
	local device
	for device; do
		counter "$device" rcvd_rnr_err
		assert_equal "rcvd_rnr_err on $device" "$value" 0
	done
}

# capture NAME INTERFACE [FILTER]: RoCE packets' headers, into NAME.pcap.
capture() {
	# An earlier capture of this name has said that it listens.
	: >"$1.err"
	spawn "$1" tcpdump -Z root --immediate-mode -U -n -s 128 -B 16384 -i "$2" -w "$1.pcap" \
		"${3:-udp port 4791}"
	await 20000 holds "$1.err" "listening on"
}

# count_packets NAME FILTER: sets $value. Stop the capture first.
count_packets() {
	value=$(tcpdump -Z root -n --count -r "$1.pcap" "$2" 2>/dev/null)
	value=${value%% *}
}
