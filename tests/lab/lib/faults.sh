# shellcheck shell=bash disable=SC2034,SC2154
# Faults. Traffic between two QPs of one device never reaches an interface, so it escapes them all.

# impair NETEM_ARGS INTERFACE...: such as "loss 1%" or "delay 5ms". Local TCP is not affected.
impair() {
	local interface settings
	read -ra settings <<<"$1"
	for interface in "${@:2}"; do
		tc qdisc replace dev "$interface" root netem limit 100000 "${settings[@]}"
	done
}

# repair INTERFACE...
repair() {
	local interface
	for interface; do
		tc qdisc delete dev "$interface" root
	done
}

# drop NFT_MATCH...: silently, on arrival, until `unblock`.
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

# block_rdma [ADDRESS]: everywhere, or to and from one address. TCP lives on.
block_rdma() {
	if (($#)); then
		drop "ip saddr $1 udp dport 4791" "ip daddr $1 udp dport 4791"
	else
		drop "udp dport 4791"
	fi
}

# black_hole ADDRESS...: RDMA and TCP alike.
black_hole() {
	local IFS=,
	drop "ip saddr { $* }" "ip daddr { $* }"
}

# Drops the last packet (opcode 2) of every send that takes several.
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

# remove_device DEVICE: in the background, because it blocks until every user has closed the device.
remove_device() {
	spawn "remove-$1" rdma link delete "$1"
}

declare -gA vacated_index=()
spare_count=0

# add_spare_vlan DEVICE INTERFACE: a VLAN with an address, whose GID takes the lowest free index.
add_spare_vlan() {
	local parent=${2%.*} id=$((100 + ++spare_count))
	ip_batch "link add $parent.$id link $parent type vlan id $id" \
		"link set $parent.$id addrgenmode none" "link set $parent.$id up" \
		"addr add $SPARE.$spare_count/32 dev $parent.$id"
	await 5000 gid_index "$1" "$SPARE.$spare_count"
}

# take_address DEVICE INTERFACE ADDRESS: removes it, and adds a VLAN.
take_address() {
	gid_index "$1" "$3" || fail "$1 has no GID for $3"
	vacated_index[$3]=$value
	ip addr delete "$3/24" dev "$2"
	await 5000 not gid_index "$1" "$3"
	add_spare_vlan "$1" "$2"
}

# return_address DEVICE INTERFACE ADDRESS: at another GID index, which it leaves in $value. Sets
# $returned_at to the time just before the address came back.
#
# The kernel reserves a deleted GID's index for as long as a QP refers to it, so the index can come
# free at any moment: another VLAN goes first, to take it if so.
return_address() {
	local try
	for try in 1 2 3; do
		add_spare_vlan "$1" "$2"
		pin_neighbours
		# A cluster may have used the address while it was back at its old index.
		((try == 1)) || skip_events "${osds[@]}"
		clock
		returned_at=$now
		ip addr add "$3/24" dev "$2"
		await 5000 gid_index "$1" "$3"
		((value == ${vacated_index[$3]})) || return 0
		take_address "$@"
	done
	fail "$3 keeps coming back at GID index ${vacated_index[$3]}"
}
