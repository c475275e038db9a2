# shellcheck shell=bash disable=SC2154
# Two guests, so that the ends share no kernel. Both run each case.

case_pingpong() {
	topology_pair
	[[ $LAB_SIDE == b ]] || start_server
	meet listening
	[[ $LAB_SIDE == a ]] || pingpong --size 20000 --count 50
	meet finished
	assert_rdma_carried 250 "rxe_$LAB_SIDE"
	[[ $LAB_SIDE == b ]] || stop server
}

# The dialler's kernel announces nothing: it learns of the move from its peer alone.
case_listener_index_move() {
	topology_pair
	[[ $LAB_SIDE == b ]] || start_server "${FOLLOW_OPTIONS[@]}"
	meet listening
	[[ $LAB_SIDE == a ]] || start_client "${FOLLOW_OPTIONS[@]}" "${STREAM_OPTIONS[@]}"
	await_traffic "rxe_$LAB_SIDE"
	meet streaming
	if [[ $LAB_SIDE == a ]]; then
		take_address rxe_a eth0 "$FRONT.1"
		await "$PATIENCE_MS" holds server.err "$FRONT.1 has left this host"
		ip neigh replace "$FRONT.2" dev eth0 lladdr 02:00:00:00:00:02 nud permanent
		return_address rxe_a eth0 "$FRONT.1"
		await "$PATIENCE_MS" holds server.err "open over RDMA: [^:]*::ffff:$FRONT.1 at index $value"
	fi
	meet moved
	await_traffic "rxe_$LAB_SIDE"
	meet resumed
	if [[ $LAB_SIDE == b ]]; then
		signal TERM client
		finish_client
		assert_json client.out '.resets == 0 and .reconnects >= 1'
	fi
	meet finished
	[[ $LAB_SIDE == b ]] || stop server
}

# No IPv4, and no option that names an address: global, unique-local, and link-local with a scope.
case_ipv6_only() {
	local self=1 peer=2 prefix scope
	[[ $LAB_SIDE == a ]] || self=2 peer=1
	topology_pair
	ip addr flush dev eth0
	for prefix in 2001:db8:: fd00:: fe80::; do
		ip_batch "addr add $prefix$self/64 dev eth0 nodad" \
			"neigh replace $prefix$peer dev eth0 lladdr 02:00:00:00:00:0$peer nud permanent"
	done
	[[ $LAB_SIDE == b ]] || start_server --listen '[::]:7000'
	for prefix in 2001:db8:: fd00:: fe80::; do
		scope=''
		[[ $prefix != fe80:: ]] || scope=%eth0
		mark_counters
		meet "before-$prefix"
		if [[ $LAB_SIDE == b ]]; then
			: >client.out
			spawn client rmsg pingpong "[${prefix}1$scope]:7000" --json --ms_type async+rdma \
				--lossless --verify --size 64-20000 --count 50
			finish_client
			assert_json client.out ".gid == \"${prefix}2\""
		fi
		meet "after-$prefix"
		assert_rdma_carried 50 "rxe_$LAB_SIDE"
	done
	[[ $LAB_SIDE == b ]] || stop server
}
