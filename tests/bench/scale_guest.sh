# shellcheck shell=bash
# `scripts/bench scale` inside the guest: scale_guest.sh BUILD_FOLDER
set -euo pipefail
# shellcheck source=tests/lab/lib.sh
. "$LAB/lib.sh"
# shellcheck source=tests/bench/scale.sh
. "$LAB/../bench/scale.sh"
# shellcheck source=tests/bench/counted.sh
. "$LAB/../bench/counted.sh"

topology_front
read_ahead "$1/tests/bench/bench_live" jq
figures=$(measure_scale "$1" rdma "$FRONT.1" "$FRONT.2" 100 3000)
echo "$figures" >>"$LAB_OUT/figures"
assert_rdma_carried 6000 rxe_a rxe_b
