# shellcheck shell=bash
# The lab's functions, for scripts inside the guest.
#
# A fork costs milliseconds under emulation, so these give results in variables, not on stdout.

[[ -d /run/lab/job ]] || { echo "lib.sh rewires the network: use it under tests/lab/vm" >&2; exit 2; }

# shellcheck source=tests/lab/lib/check.sh
. "$LAB/lib/check.sh"
# shellcheck source=tests/lab/lib/process.sh
. "$LAB/lib/process.sh"
# shellcheck source=tests/lab/lib/network.sh
. "$LAB/lib/network.sh"
# shellcheck source=tests/lab/lib/faults.sh
. "$LAB/lib/faults.sh"
# shellcheck source=tests/lab/lib/device.sh
. "$LAB/lib/device.sh"
# shellcheck source=tests/lab/lib/cluster.sh
. "$LAB/lib/cluster.sh"
# shellcheck source=tests/lab/lib/pingpong.sh
. "$LAB/lib/pingpong.sh"
# shellcheck source=tests/lab/lib/follow.sh
. "$LAB/lib/follow.sh"
