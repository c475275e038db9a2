# shellcheck shell=bash
# A verified lossless stream outlives each change of the network. The steps are in lib/follow.sh.

case_index_move() {
	through_index_move
}

case_other_vlan() {
	through_other_vlan
}

case_own_vlan() {
	through_own_vlan
}

case_bond_failover() {
	through_bond_failover
}

case_link_flap() {
	through_link_flap
}

case_device_removal() {
	through_device_removal
}

case_second_device() {
	through_second_device
}

case_blocked_rdma() {
	through_blocked_rdma
}
