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
