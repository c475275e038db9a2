# shellcheck shell=bash disable=SC2034,SC2154
# Functions that inject faults. Traffic between two QPs of the same device never reaches an
# interface, so none of these faults affects it.

# impair NETEM_ARGS INTERFACE...: applies netem settings such as "loss 1%" or "delay 5ms". To impair
# local TCP, and therefore siw, name the interface lo.
impair() {
	local interface settings
	read -ra settings <<<"$1"
	for interface in "${@:2}"; do
		tc qdisc replace dev "$interface" root netem limit 100000 "${settings[@]}"
	done
}

# count_dropped INTERFACE...: sets $value to the number of packets that `impair` has dropped on
# those interfaces.
count_dropped() {
	local interface
	value=0
	for interface; do
		[[ $(tc -s qdisc show dev "$interface") =~ dropped\ ([0-9]+) ]] || fail "$interface has no qdisc"
		value=$((value + BASH_REMATCH[1]))
	done
}

# repair INTERFACE...: undoes `impair`.
repair() {
	local interface
	for interface; do
		tc qdisc delete dev "$interface" root
	done
}

# drop NFT_MATCH...: silently drops arriving packets that match, until `unblock` is called.
drop() {
	local match rules=''
	for match; do
		rules+="$match drop; "
	done
	nft "table inet lab { chain input { type filter hook input priority 0; $rules}; }"
}

unblock() {
	nft delete table inet lab
}

# block_rdma [ADDRESS]: drops all RoCE packets, or only those to and from ADDRESS. TCP still works.
block_rdma() {
	if (($#)); then
		drop "ip saddr $1 udp dport 4791" "ip daddr $1 udp dport 4791"
	else
		drop "udp dport 4791"
	fi
}

# black_hole ADDRESS...: drops both RDMA and TCP packets to and from those addresses.
black_hole() {
	local IFS=,
	drop "ip saddr { $* }" "ip daddr { $* }"
}

# black_out MS: drops everything to and from side a's front address for that long, and returns at
# once.
black_out() {
	nft "table inet lab {
		set dark { type ipv4_addr; flags timeout; elements = { $FRONT.1 timeout $1ms }; }
		chain input { type filter hook input priority 0; ip saddr @dark drop; ip daddr @dark drop; }
	}"
}

# Drops the last packet (opcode 2) of every send that takes several packets.
stall_mid_message() {
	drop "udp dport 4791 @th,64,8 2"
}

link_down() {
	ip link set "$1" down
}

link_up() {
	ip link set "$1" up
	pin_neighbours
}

# Switches the bond of topology_bond to its other port.
bond_failover() {
	local active next=a0x
	read -r active </sys/class/net/a0/bonding/active_slave
	[[ $active != a0x ]] || next=a0y
	echo $next >/sys/class/net/a0/bonding/active_slave
}

# remove_device DEVICE: starts to remove the device. The removal runs in the background, because it
# blocks until every process has closed the device.
remove_device() {
	spawn "remove-$1" rdma link delete "$1"
}

declare -gA vacated_index=()
spare_count=0

# add_spare_vlan DEVICE INTERFACE: adds a VLAN with an address, whose GID takes the lowest free
# index.
add_spare_vlan() {
	local parent=${2%.*} id=$((100 + ++spare_count))
	ip_batch "link add $parent.$id link $parent type vlan id $id" \
		"link set $parent.$id addrgenmode none" "link set $parent.$id up" \
		"addr add $SPARE.$spare_count/32 dev $parent.$id"
	await 5000 gid_index "$1" "$SPARE.$spare_count"
}

# take_address DEVICE INTERFACE ADDRESS: removes the address, and adds a VLAN to take its GID index.
take_address() {
	gid_index "$1" "$3" || fail "$1 has no GID for $3"
	vacated_index[$3]=$value
	ip addr delete "$3/24" dev "$2"
	await 5000 not gid_index "$1" "$3"
	add_spare_vlan "$1" "$2"
}

# return_address DEVICE INTERFACE ADDRESS: restores the address at a different GID index, and sets
# $value to that index. Sets $returned_at to the time just before the address came back, and
# $first_returned_at to that time for the first try.
#
# The kernel reserves a deleted GID's index for as long as a QP refers to it, so the old index can
# become free at any moment. Another VLAN is therefore added first, to take the index if it is free.
return_address() {
	local try
	for try in 1 2 3; do
		add_spare_vlan "$1" "$2"
		pin_neighbours
		# A cluster may have used the address while it was back at its old index. Its pings
		# must stop for two intervals, or the OSDs would not report that they resume.
		if ((try > 1)); then
			nap $((2 * ${INTERVAL_MS:-0}))
			skip_events "${osds[@]}"
		fi
		clock
		returned_at=$now
		((try > 1)) || first_returned_at=$now
		ip addr add "$3/24" dev "$2"
		await 5000 gid_index "$1" "$3"
		((value == ${vacated_index[$3]})) || return 0
		take_address "$@"
	done
	fail "$3 keeps coming back at GID index ${vacated_index[$3]}"
}
