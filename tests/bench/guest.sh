# shellcheck shell=bash disable=SC2034,SC2154
# The comparison inside the guest, from rxe_b to rxe_a. compare.sh leaves the plan in $LAB_OUT.
set -euo pipefail
# shellcheck source=tests/lab/lib.sh
. "$LAB/lib.sh"
# shellcheck source=tests/bench/programs.sh
. "$LAB/../bench/programs.sh"
# shellcheck source=tests/bench/counted.sh
. "$LAB/../bench/counted.sh"
# shellcheck source=/dev/null
. "$LAB_OUT/plan"

out=$(mktemp -d)
trap 'cp "$out"/* "$LAB_OUT"' EXIT
read_ahead "$rmsg" ib_send_lat ucx_perftest
topology_front
server_address=$FRONT.1 server_device=rxe_a client_device=rxe_b
gid_index rxe_a "$FRONT.1"
server_gid=$value
gid_index rxe_b "$FRONT.2"
client_gid=$value
rmsg_client_options=(--public_addr "$FRONT.2")
(($(nproc) > 1)) || sleeping=1 time_limit=0
# Otherwise UCX 1.13 drops its own wire-up packets on Soft-RoCE. It must also not prefer shared memory.
ucx_settings=(UCX_UD_VERBS_ETH_DGID_CHECK=n "UCX_TLS=rc_verbs,ud_verbs")

# The device's own counters must show that the traffic crossed it.
before_figure() { mark_counters; }
after_figure() {
	nap 20
	counter rxe_a rcvd_pkts
	local packets=$value
	counter rxe_b rcvd_pkts
	assert_at_least "the packets received" $((packets + value)) $((count * size / 4096))
}

measure_all
