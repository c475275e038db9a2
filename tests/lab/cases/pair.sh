# shellcheck shell=bash disable=SC2154
# Two guests, so that the ends share no kernel. Both run each case.

case_cable() {
	topology_pair
	if [[ $LAB_SIDE == a ]]; then
		gid_index rxe_a "$FRONT.1"
		spawn verbs ibv_rc_pingpong -e -n 20 -g "$value"
		await 10000 listening 18515
		meet listening
	else
		meet listening
		gid_index rxe_b "$FRONT.2"
		spawn verbs ibv_rc_pingpong -e -n 20 -g "$value" "$FRONT.1"
	fi
	reap verbs
	assert_rdma_carried 20 "rxe_$LAB_SIDE"
	meet finished
}
