# shellcheck shell=bash
# Sourced by each *_test.sh, which defines functions named test_* and ends with `run_tests "$@"`.
# Each function runs in a subshell, in an empty folder of its own, and stops at its first failure.
# Background jobs that it leaves are ended. $HERE is the folder of the tests.

set -u
: "${RMSG:?set RMSG to the built rmsg command}"
RMSG=$(realpath "$RMSG")
HERE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
export HERE

# The machine's own configuration must not reach a test.
export CEPH_CONF=/dev/null
unset CEPH_ARGS

last='' out='' err='' status=0

fail() {
	printf '%s\n  command: %s\n  status: %s\n  stdout: %s\n  stderr: %s\n' \
		"$*" "$last" "$status" "$out" "$err" >&2
	exit 1
}

# run STATUS ARG...: runs rmsg, expects that exit status, and sets $out and $err.
run() {
	local expected=$1
	shift
	last="rmsg $*"
	status=0
	out=$("$RMSG" "$@" 2>.stderr) || status=$?
	err=$(<.stderr)
	[[ $status == "$expected" ]] || fail "expected exit status $expected"
}

assert_equal() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }
assert_contains() { [[ $1 == *"$2"* ]] || fail "'$2' is missing"; }
assert_lacks() { [[ $1 != *"$2"* ]] || fail "'$2' should not be there"; }

# These look at the last run.
assert_out() { assert_equal "$out" "$1"; }
assert_out_has() { assert_contains "$out" "$1"; }
assert_err_has() { assert_contains "$err" "$1"; }
assert_quiet() { assert_equal "$err" ''; }

# assert_json FILTER: stdout is one JSON document, for which the jq filter is true.
assert_json() {
	jq -es "length == 1 and (.[0] | $1)" <<<"$out" >/dev/null || fail "not true: $1"
}

end_jobs() {
	local job
	for job in $(jobs -p); do
		kill -KILL "$job" 2>/dev/null || true
	done
}

# run_tests [FUNCTION...]: those named, or else all.
run_tests() {
	local names=("$@") name result failed=0
	((${#names[@]})) || mapfile -t names < <(compgen -A function test_)
	((${#names[@]})) || fail 'no test_ function'
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	for name in "${names[@]}"; do
		mkdir "$scratch/$name"
		# Not in a condition, where bash would ignore set -e.
		(
			set -e
			trap end_jobs EXIT
			cd "$scratch/$name"
			"$name"
		)
		result=$?
		if ((result)); then
			echo "FAILED $name"
			failed=1
		else
			echo "ok $name"
		fi
	done
	return "$failed"
}
