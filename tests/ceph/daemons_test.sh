#!/bin/bash
# Runs Debian's Ceph daemons and clients with the layer, on loopback. Each test has its own cluster.
# $SANITIZER_RUNTIME names the library that a sanitized layer needs before it in LD_PRELOAD.
# shellcheck disable=SC2034,SC2154
tests=$(realpath "$(dirname "$0")/..")
# shellcheck source=tests/cli/runner.sh
. "$tests/cli/runner.sh"
# shellcheck source=tests/lab/lib/process.sh
. "$tests/lab/lib/process.sh"
BUILD=${RMSG%/*}
# shellcheck source=tests/ceph/cluster.sh
. "$tests/ceph/cluster.sh"
# shellcheck source=tests/ceph/checks.sh
. "$tests/ceph/checks.sh"

if ! command -v rados >/dev/null || ! command -v dpkg-deb >/dev/null; then
	echo "Debian's Ceph is missing; run scripts/install-deps interop" >&2
	exit 77
fi
"$tests/ceph/unpack.sh" "$BUILD" || exit

MIB=$((1 << 20))
OBJECT_BYTES=$((256 << 10))

describe_failure() {
	tail -vn 15 cluster.log ./*.err ./*.rmsg.log 2>/dev/null | cut -c 1-300
	[[ -z ${reply:-} ]] || jq -c '.connections[]? // .' <<<"$reply"
}

begin() {
	ceph_defaults
	ceph_layer="${SANITIZER_RUNTIME:-} $ceph_layer"
	ceph_conf=("rbd_cache = false" "rmsg_log_file = $PWD/\$name.rmsg.log")
	trap 'ceph_down; end_jobs' EXIT
}

# begin_import NAME: starts a client that writes an image of that name, with the bytes that `feed`
# gives it. The client stays connected until end_import, so its connections can be examined.
begin_import() {
	importer=$1
	mkfifo "$1.pipe"
	# shellcheck disable=SC2016 # the inner shell expands them
	ceph_spawn "$1" sh -c 'exec rbd import --no-progress --object-size "$1" - "$0" <"$0.pipe"' \
		"$1" $OBJECT_BYTES
	exec {import_fd}>"$1.pipe"
}

# feed BYTES
feed() {
	head -c "$1" /dev/urandom | timeout 120 tee -a "$importer.written" >&"$import_fd" ||
		fail "$importer has stopped reading"
}

shows_or_feed() {
	layer_shows "$@" && return
	feed $OBJECT_BYTES
	return 1
}

# feed_until NAME JQ_CONDITION: works like await_layer, and writes objects while it waits.
feed_until() {
	await 60000 shows_or_feed "$@"
}

# feed_until_carried OSD: waits until rmsg has carried a whole object from the importer to that OSD.
feed_until_carried() {
	feed_until "$importer" "carried | to(\"$1\") | total(.bytes_sent) >= $OBJECT_BYTES"
}

# assert_image_reads_back NAME
assert_image_reads_back() {
	ceph_run "$1-reader" rbd export --no-progress "$1" -
	assert cmp "$1.written" "$1-reader.out"
}

end_import() {
	exec {import_fd}>&-
	ceph_finish "$importer"
	assert_image_reads_back "$importer"
}

# Feeds the importer, and asserts that rmsg carried those bytes from it and to every replica.
assert_import_is_carried() {
	local osd
	for osd in "${ceph_osds[@]}"; do
		feed_until_carried "$osd"
		feed_until "$osd" '.connections |
			all(.transport != "socket" or (.reason | contains("not carried enough bytes")))'
	done
	feed $((8 * MIB))
	await_layer "$importer" "carried | total(.bytes_sent) >= 8 * $MIB"
	for osd in "${ceph_osds[@]}"; do
		await_layer "$osd" "carried | total(.bytes_received) >= 8 * $MIB"
		await_layer "$osd" 'carried | any(.direction == "out" and (.peer_name | startswith("mon.")))'
	done
}

# assert_carries_an_image NAME
assert_carries_an_image() {
	begin_import "$1"
	assert_import_is_carried
	end_import
}

# bench NAME BYTES COUNT: writes that many objects, 8 at a time, and reads them back.
bench() {
	ceph_run "$1" rados -p rbd bench 600 write -t 8 -b "$2" --max-objects "$3" \
		--no-cleanup --run-name "$1"
	assert_reads_back "$1" "$3"
}

# Asserts that the layer has logged no warning or error in any process.
assert_layer_is_quiet() {
	local said
	assert test -e osd.0.rmsg.log
	! said=$(grep -iE 'warn|error' ./*.rmsg.log) || fail "the layer logged: $said"
	! said=$(grep '^rmsg' ./*.err) || fail "the layer printed: $said"
}

assert_rbd_bench_is_carried() {
	ceph_run create rbd create --size 64M benched
	ceph_spawn rbd-bench rbd bench benched --io-type readwrite --io-pattern rand --io-total 1T
	await_layer rbd-bench 'carried | total(.bytes_sent) >= 500000 and total(.bytes_received) >= 500000'
	signal INT rbd-bench
	ceph_finish rbd-bench
	assert_holds rbd-bench.out 'read_ops: [1-9].*write_ops: [1-9]'
}

# The command keeps its connections for as long as it waits for more input.
assert_python_client_is_carried() {
	local input
	mkfifo commands
	ceph_spawn python sh -c 'exec ceph <commands'
	exec {input}>commands
	printf '%s\n' "quorum_status" "osd stat" >&"$input"
	await_layer python 'carried | any((.peer_name | startswith("mon.")) and .bytes_received > 1000)'
	exec {input}>&-
	ceph_finish python
	assert_holds python.out '"quorum": ?\[[[:space:]]*0,[[:space:]]*1,[[:space:]]*2' '3 osds: 3 up'
}

# assert_keepalives NAME INTERVAL TIMEOUT
assert_keepalives() {
	layer_ask "$1" config show
	assert_equal "the keepalive interval and timeout of $1" \
		"$(jq -r '.ms_keepalive_interval + " " + .ms_keepalive_timeout' <<<"$reply")" "$2 $3"
}

# The cluster also has a separate cluster network, and uses Ceph's secure mode.
test_three_monitors() {
	local name
	begin
	ceph_mon_addresses=("$ceph_net".{1..3}) ceph_cluster_addresses=("$ceph_net".{20..22})
	ceph_conf+=(ms_{,mon_}{cluster,service,client}_mode\ =\ secure "debug_ms = 1")
	# A monitor that starts late misses the first election, which then waits for this time.
	ceph_conf+=("mon_election_timeout = 2" "[osd.1]" "rmsg_ms_keepalive_timeout = 5")
	ceph_up
	assert_keepalives osd.0 6 10
	assert_keepalives osd.1 1 5
	await $CEPH_WAIT_MS ceph_logged 1 'mons a,b,c in quorum'
	assert_carries_an_image image
	assert_holds osd.0.log 'conn\([^)]* secure :'
	assert not holds osd.0.log 'conn\([^)]* crc :'
	for name in "${ceph_osds[@]}"; do
		await_layer "$name" "carried | map(select(.local + .peer | test(\"[.]2[0-2]:\"))) |
			total(.bytes_sent + .bytes_received) >= $MIB"
	done
	# The leader sends every new map to both other monitors.
	await_layer mon.a 'carried | map(select(.bytes_sent > 1000) | .peer_name) | contains(["mon.b", "mon.c"])'
	bench large $((4 * MIB)) 8
	assert_rbd_bench_is_carried
	assert_python_client_is_carried
	assert_no_osd_failed
	assert_layer_is_quiet
}

# An OSD on BlueStore is killed during writes. It is marked down at once, and later returns.
test_killed_osd() {
	local killed_at
	begin
	ceph_store=bluestore
	# Neither of these can be the reason that the OSD is marked down.
	ceph_conf+=("osd_heartbeat_grace = 600" "ms_session_timeout = 600")
	ceph_up
	begin_import through
	assert_import_is_carried
	assert_no_osd_failed
	clock
	killed_at=$now
	crash osd.1
	await 15000 ceph_logged 1 'osd.1 failed .*connection refused'
	clock
	note "osd.1 was marked down within $((now - killed_at)) ms"
	feed $((4 * MIB))
	# The OSD must not inherit the importer's pipe, which would then never end.
	ceph_start osd.1 {import_fd}>&-
	await $CEPH_WAIT_MS ceph_logged 2 'osd.1 .* boot$'
	feed_until_carried osd.1
	end_import
	assert_carries_an_image after
	assert not ceph_logged 1 'osd.[02] failed'
}

# One OSD and one client have no layer. That OSD then gets it by a restart.
test_mixed() {
	local osd
	begin
	ceph_plain=(osd.2 'plain*')
	# Only an orderly shutdown saves a store that is in memory.
	ceph_conf+=("osd_fast_shutdown = false")
	ceph_up

	begin_import layered
	feed_until_carried osd.0
	feed_until_carried osd.1
	for osd in layered osd.0 osd.1; do
		feed_until $osd ".connections | map(select(.peer | startswith(\"$ceph_net.12:\"))) |
			all(.transport == \"socket\" and .bytes_sent == 0) and
			any(.reason | contains(\"does not run the layer\"))"
	done
	end_import

	begin_import plain
	feed $((8 * MIB))
	for osd in osd.0 osd.1; do
		# Only the client connects to an OSD's first port.
		feed_until $osd ".connections | map(select(.local | endswith(\":$((ceph_port + 10))\"))) |
			any(.transport == \"socket\" and (.reason | contains(\"has not asked to switch\")))"
	done
	end_import
	assert test ! -e ceph-osd.2.rmsg
	assert_no_osd_failed
	assert_layer_is_quiet

	stop osd.2
	ceph_plain=()
	ceph_start osd.2
	await $CEPH_WAIT_MS ceph_logged 2 'osd.2 .* boot$'
	assert_carries_an_image converted
	assert_image_reads_back layered
	assert_image_reads_back plain
}

# daemonise NAME...: starts daemons that fork into the background and become $daemon_user. Ceph
# ignores --setuser unless it starts as root.
daemonise() {
	local name
	chown -R "$daemon_user" .
	for name; do
		ceph_run "$name" "ceph-${name%.*}" -n "$name" --setuser "$daemon_user" --pid-file "$PWD/$name.pid"
		await $CEPH_WAIT_MS test -s "$name.pid"
		pid_of[$name]=$(<"$name.pid")
	done
}

# Makes ceph_up daemonise. The other user may be unable to read the build folder, so it gets copies.
use_daemonising() {
	daemon_user=$((EUID ? EUID : 65534))
	chmod a+x ..
	cp -L "$BUILD"/librmsg{.so.?,-ceph.so,-ceph-core.so} "$BUILD/stock-ceph/lib/rados-classes/libcls_"{rbd,lock}.so .
	ceph_layer=$PWD/librmsg-ceph.so
	ceph_conf+=("osd_class_dir = $PWD")
	# shellcheck disable=SC2317 # ceph_up calls it
	ceph_start() { daemonise "$@"; }
}

# The name leads to the layer's admin socket, although admin_socket names Ceph's.
assert_tools_reach_the_monitor() {
	"$RMSG" doctor --ceph=false --json --ms_type async+posix --ms_psk_file rmsg.key \
		--peer "[::1]:$((ceph_port + 10000))" >doctor.out || true
	assert_holds doctor.out 'ceph.mon.a speaks rmsg'
	mv mon.a.rmsg.log rotated.rmsg.log
	assert "$RMSG" daemon -c ceph.conf mon.a log reopen >/dev/null
	assert test -e mon.a.rmsg.log
}

# The cluster also uses IPv6 and msgr1.
test_daemonising() {
	local name
	begin
	use_daemonising
	ceph_protocol=v1 ceph_mon_addresses=(::1) ceph_public_addresses=(::1 ::1 ::1)
	ceph_up
	assert_holds cluster.log 'osd.0 v1:\[::1\]'
	assert_carries_an_image image
	for name in mon.a "${ceph_osds[@]}"; do
		assert_holds "/proc/${pid_of[$name]}/status" "Uid:[[:space:]]+${daemon_user}[[:space:]]"
		assert layer_shows "$name" 'carried | length > 0 and all(.peer | startswith("[::1]:"))'
	done
	assert_tools_reach_the_monitor
	assert_no_osd_failed
	assert_layer_is_quiet
}

# assert_said_once NAME TEXT
assert_said_once() {
	assert_equal "the number of lines in which $1 says '$2'" \
		"$(cat "$1.err" "$1.rmsg.log" 2>/dev/null | grep -cF "$2")" 1
}

# One OSD has no key, and another names a device that does not exist.
test_setup_fault() {
	local osd
	begin
	ceph_conf+=("[osd.0]" 'ms_psk_file = ""' "[osd.1]" "ms_async_rdma_device_name = mlx5_99")
	ceph_up
	begin_import image
	feed $((8 * MIB))
	feed_until_carried osd.2
	await_layer osd.0 '.fault | contains("no key")'
	await_layer osd.1 '.fault | contains("mlx5_99")'
	for osd in osd.0 osd.1; do
		assert layer_shows $osd '.connections | length > 0 and all(.transport == "socket")'
	done
	end_import
	assert_said_once osd.0 "no key"
	assert_said_once osd.1 mlx5_99
	assert_no_osd_failed
}

# First rmsg injects failures, and then Ceph does too.
test_injection() {
	local osd
	begin
	ceph_plain=(configure)
	ceph_conf+=("rmsg_ms_inject_socket_failures = 100" "osd_fast_shutdown = false"
		{,rmsg_}"ms_initial_backoff = 0.01" {,rmsg_}"ms_max_backoff = 0.1")
	ceph_up
	[[ -z ${SANITIZER_RUNTIME:-} ]] || assert_holds "/proc/${pid_of[osd.0]}/maps" libasan

	# Ceph does not notice the failures of rmsg's links.
	begin_import rmsg-fails
	assert_import_is_carried
	list_sockets sockets.before
	bench small 4096 500
	for osd in "${ceph_osds[@]}"; do
		feed_until "$osd" 'carried | total(.reconnects) >= 3'
	done
	assert_sockets_kept sockets.before
	end_import
	assert not holds osd.0.log 'injecting socket failure'

	ceph_run configure ceph config set global ms_inject_socket_failures 300
	bench both-small 4096 500
	bench both-large $((4 * MIB)) 8
	begin_import both-fail
	feed $((4 * MIB))
	end_import
	for osd in "${ceph_osds[@]}"; do
		assert_holds "$osd.log" 'injecting socket failure'
	done

	# The connections that replaced the failed ones have moved to rmsg too.
	ceph_run configure ceph config rm global ms_inject_socket_failures
	assert_carries_an_image after
	assert_no_osd_failed
	stop "${ceph_osds[@]}"
	stop mon.a
}

run_tests "$@"
