# shellcheck shell=bash
# `scripts/bench scale` inside the guest: scale_guest.sh BUILD_FOLDER
set -euo pipefail
# shellcheck source=tests/lab/lib.sh
. "$LAB/lib.sh"
# shellcheck source=tests/bench/scale.sh
. "$LAB/../bench/scale.sh"

topology_front
measure_scale "$1" rdma "$FRONT.1" "$FRONT.2" 100 3000 >>"$LAB_OUT/figures"
assert_rdma_carried 6000 rxe_a rxe_b
