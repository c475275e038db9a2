#!/usr/bin/env bash
# blockstore over TCP, driven by fio through nbdkit.
# shellcheck source=tests/cli/daemons.sh
. "$(dirname "$0")/../cli/daemons.sh"
unset CEPH_ARGS

OSD=$EXAMPLES/blockstore/blockstore-osd
PLUGIN=$EXAMPLES/blockstore/nbdkit-blockstore-plugin.so
# The test has its own loopback address, so that no other test uses the sample's ports.
HOST=127.$((1 + ($$ >> 16))).$(($$ >> 8 & 255)).$(($$ & 255))
# nbdkit was not built with the plugin's sanitizer, if that has one.
PRELOAD=$(ldd "$PLUGIN" | awk '/lib[at]san/ { print $3 }')

# configure [LINE...]: the sample file, and then these lines for everyone.
configure() {
	sed "s/127\.0\.0\.[12]/$HOST/" "$HERE/../../examples/blockstore/ceph.conf" >ceph.conf
	# shellcheck disable=SC2016 # rmsg expands $name.
	printf '%s\n' '[global]' 'ms_type = async+posix' 'admin_socket = $name.asok' \
		'ms_initial_backoff = 0.005' 'ms_max_backoff = 0.05' 'osd_heartbeat_grace = 1000' "$@" >>ceph.conf
	mkdir -p build
	[[ -e build/rmsg.key ]] || "$RMSG" keygen build/rmsg.key >/dev/null
	truncate -s 8M osd.{0,1,2}.img
}

spawn() {
	: >"$1.out"
	"${@:2}" >"$1.out" 2>"$1.err" &
	pid_of[$1]=$!
}

start_osd() {
	spawn "$1" "$OSD" "$1.img" -n "$1" -c ceph.conf "${@:2}"
	eventually grep -qs serving "$1.err"
}

start_nbdkit() {
	spawn nbdkit env LD_PRELOAD="$PRELOAD" nbdkit -f -U nbd.sock -P nbdkit.pid "$PLUGIN" ceph.conf
	eventually test -s nbdkit.pid
}

# stop_all OSD...: stops nbdkit and those OSDs. With a sanitizer preloaded, nbdkit's exit can hang
# in p11-kit.
stop_all() {
	if [[ $PRELOAD ]]; then
		crash nbdkit
	else
		stop nbdkit
	fi
	stop "$@"
}

# crash NAME: ends the daemon without a goodbye to its peers.
crash() {
	signal KILL "$1"
	finish "$1" 137
}

start_all() {
	configure "$@"
	start_osd osd.2
	start_osd osd.1
	start_osd osd.0
	start_nbdkit
}

drive() {
	fio --name=job --thread --ioengine=nbd --uri='nbd+unix:///?socket=nbd.sock' --size=8M \
		--verify_state_save=0 --max-jobs=4 --clocksource=clock_gettime "$@"
}

must_drive() {
	drive "$@" >fio.out 2>&1 || fail "fio failed: $(tail -n 20 ./*.err fio.out)"
}

# counts NAME JQ_CONDITION
counts() { "$RMSG" daemon "$1.asok" perf dump | jq -e ".rmsg | $2" >/dev/null; }

assert_identical() {
	cmp osd.0.img osd.1.img || fail "the copies differ"
	cmp osd.0.img osd.2.img || fail "the copies differ"
	! cmp -s -n 8M osd.0.img /dev/zero || fail "nothing was written"
}

# The limits are so low that every queue fills, replies included.
test_verified_through_failures_and_backpressure() {
	start_all 'ms_inject_socket_failures = 40' 'ms_send_queue_bytes = 64K' \
		'ms_dispatch_throttle_bytes = 512K'
	signal STOP osd.2
	spawn writer drive --rw=randwrite --bssplit=4k/40:20k/20:256k/40 --iodepth=16 --verify=crc32c --fsync=64
	eventually counts osd.0 '.messages_declined > 0'
	signal CONT osd.2
	finish writer 0
	counts osd.0 '.link_faults > 0' || fail "no link failed"
	stop_all osd.0 osd.1 osd.2
	assert_identical
}

# throttle_is_full NAME TYPE: succeeds if peers of that type hold messages and wait for room.
throttle_is_full() {
	"$RMSG" daemon "$1.asok" throttle dump |
		jq -e "any(.messengers[].types[]; .type == \"$2\" and .messages > 0 and .waiting > 0)" >/dev/null
}

# The primary holds its clients' writes until the replicas reply, and every reply has the default
# priority.
test_verified_with_disks_slower_than_the_network() {
	local name
	start_all 'ms_dispatch_throttle_bytes = 256K' 'ms_send_queue_bytes = 64K' \
		'osd_client_message_size_cap = 1M' \
		'blockstore_disk_delay = 0.002' '[osd.0]' 'ms_dispatch_throttle_bytes = 2M' \
		'ms_send_queue_bytes = 512K' '[osd.2]' 'blockstore_disk_delay = 0.02'
	spawn writer drive --rw=randwrite --bssplit=4k/20:128k/80 --iodepth=32 --verify=crc32c --fsync=64
	eventually throttle_is_full osd.0 client
	eventually throttle_is_full osd.2 osd
	finish writer 0
	for name in client.nbd osd.{0,1,2}; do
		counts "$name" '.link_faults + .messages_replayed == 0' || fail "$name lost a link"
	done
	stop_all osd.0 osd.1 osd.2
	assert_identical
}

# The replies to these reads are twice what one connection may queue, so the primary must wait.
test_reads_wait_for_a_slow_client() {
	start_all 'ms_max_message_size = 513K' 'ms_send_queue_bytes = 1M' '[osd.0]' 'blockstore_disk_delay = 0.1'
	spawn reader drive --rw=read --bs=512k --iodepth=16
	eventually counts osd.0 '.messages_received > 16 and .throttled_bytes > 12 * 128'
	signal STOP nbdkit
	eventually counts osd.0 '.sends_over_connection_limit > 0'
	signal CONT nbdkit
	finish reader 0
	stop_all osd.0 osd.1 osd.2
}

# The primary is stopped while it holds four writes, and the other four wait at the client.
test_a_stopped_primary_finishes_its_writes() {
	start_all 'osd_client_message_cap = 4'
	signal STOP osd.2
	spawn writer drive --rw=write --bs=4k --size=32k --iodepth=8
	eventually throttle_is_full osd.0 client
	eventually counts client.nbd '.bytes_sent > 32 * 1024'
	signal TERM osd.0
	eventually grep -q drain osd.0.err
	signal CONT osd.2
	finish writer 0
	finish osd.0 0
	stop_all osd.1 osd.2
	assert_identical
}

# A draining replica makes the primary's next request wait, and the end of the drain must wake it.
test_a_stopped_replica_stops_writes() {
	start_all '[osd.1]' 'blockstore_disk_delay = 0.05'
	spawn writer drive --rw=write --bs=4k --iodepth=8
	eventually counts osd.1 '.messages_received > 10'
	stop osd.1
	eventually grep -q 'writes are refused' osd.0.err
	finish writer 1
	must_drive --rw=read --bs=4k --size=4k
	stop_all osd.0 osd.2
}

# In each round many writes race, and the same write must win on every OSD.
test_overlapping_writes_land_in_one_order() {
	start_all
	for _ in 1 2 3; do
		must_drive --rw=randwrite --size=128k --io_size=4M --bsrange=4k-96k --norandommap \
			--refill_buffers --randrepeat=0 --iodepth=16 --numjobs=3
		assert_identical
	done
	stop_all osd.0 osd.1 osd.2
}

test_a_write_waits_for_every_replica() {
	start_all 'osd_heartbeat_interval = 1000'
	signal STOP osd.2
	spawn writer drive --rw=write --bs=4k --size=4k
	# The primary has had osd.1's answers to a ping and to the write, and has not answered itself.
	eventually counts osd.1 '.messages_acknowledged == 2'
	eventually counts client.nbd '.messages_acknowledged == .messages_received + 1'
	kill -0 "${pid_of[writer]}" || fail "the write did not wait"
	signal CONT osd.2
	finish writer 0
	assert_identical
	stop_all osd.0 osd.1 osd.2
}

test_a_flush_reaches_every_replica() {
	start_all 'osd_heartbeat_interval = 1000'
	must_drive --rw=write --bs=4k --size=8k --fsync=1
	# A ping and two writes are three messages, so a fourth is a flush.
	counts osd.1 '.messages_received > 3' || fail "osd.1 had no flush"
	counts osd.2 '.messages_received > 3' || fail "osd.2 had no flush"
	stop_all osd.0 osd.1 osd.2
}

test_a_silent_replica_fails_writes_but_not_reads() {
	configure
	start_osd osd.1
	start_osd osd.0 --osd_heartbeat_grace 1
	start_nbdkit
	! drive --rw=write --bs=4k --size=4k >fio.out 2>&1 || fail "a write succeeded"
	assert_contains "$(<fio.out)" "Input/output error"
	assert_contains "$(<osd.0.err)" "no heartbeat within osd_heartbeat_grace"
	must_drive --rw=read --bs=1M
	stop_all osd.0 osd.1
}

test_a_restarted_replica_stops_writes() {
	start_all
	must_drive --rw=write --bs=4k --size=4k
	crash osd.1
	start_osd osd.1
	eventually grep -q 'osd.1: it restarted' osd.0.err
	! drive --rw=write --bs=4k --offset=4k --size=4k >fio.out 2>&1 || fail "a write succeeded"
	stop_all osd.0 osd.1 osd.2
	assert_identical
}

test_the_client_may_start_long_before_the_primary() {
	configure '[client]' 'ms_session_timeout = 0.2'
	start_osd osd.2
	start_osd osd.1
	start_nbdkit
	! drive --rw=write --bs=4k --size=4k >fio.out 2>&1 || fail "a write succeeded"
	start_osd osd.0
	eventually grep -q 'osd.0 at .* open over' nbdkit.err
	must_drive --rw=write --bs=4k --size=4k
	stop_all osd.0 osd.1 osd.2
}

# The primary's host may have crashed and lost writes, which a later flush would report as durable.
test_a_restarted_primary_fails_the_client() {
	start_all
	must_drive --rw=write --bs=4k --size=4k
	crash osd.0
	start_osd osd.0
	eventually counts client.nbd '.session_resets > 0'
	! drive --rw=write --bs=4k --size=4k >fio.out 2>&1 || fail "a write succeeded"
	assert_contains "$(<fio.out)" "Input/output error"
	stop_all osd.0 osd.1 osd.2
}

# Here no heartbeat times out, because each ends with its session first. After the expiry, the
# primary could not detect a restart of the replica.
test_an_expired_session_stops_writes() {
	configure
	start_osd osd.1
	start_osd osd.2
	start_osd osd.0 --ms_session_timeout 1
	eventually grep -q 'osd.1 at .* open over' osd.0.err
	crash osd.1
	eventually grep -q 'osd.1: expired.*writes are refused' osd.0.err
	stop osd.0 osd.2
}

test_a_replica_that_never_starts_stops_writes() {
	configure
	start_osd osd.1
	start_osd osd.0 --ms_session_timeout 1
	eventually grep -q 'osd.2: expired.*writes are refused' osd.0.err
	stop osd.0 osd.1
}

# The first write fills the queue to osd.1, so the second waits across the reset.
test_a_waiting_write_does_not_reach_a_restarted_replica() {
	start_all 'ms_send_queue_bytes = 64K'
	must_drive --rw=write --bs=4k --size=4k
	signal STOP osd.1
	spawn first drive --rw=write --bs=256k --offset=1M --size=256k
	eventually counts client.nbd '.bytes_sent > 256 * 1024'
	spawn second drive --rw=write --bs=256k --offset=2M --size=256k
	eventually counts client.nbd '.bytes_sent > 512 * 1024 and .messages_acknowledged == .messages_received + 2'
	crash osd.1
	start_osd osd.1
	finish first 1
	finish second 1
	stop_all osd.0 osd.1 osd.2
}

test_a_replica_admits_only_the_primary() {
	local name ping=5
	configure
	start_osd osd.1
	for name in client.nbd osd.2; do
		send_as "$name" build/rmsg.key lossless osd.1 "$HOST:6801" "$ping" /dev/null
		assert_out_has "osd.1 does not admit $name"
	done
	start_osd osd.0
	eventually grep -q 'osd.0 at .* open over' osd.1.err
	stop osd.0 osd.1
}

# refused TEXT ARG...
refused() {
	spawn refused "$OSD" "${@:2}" -c ceph.conf
	finish refused 1
	assert_err_has "$1"
}

test_bad_arguments() {
	configure '[osd.2]' 'cluster_addr ='
	start_osd osd.1
	refused 'absent.img: No such file' absent.img -n osd.0
	refused 'osd.1.img: another process has locked the file' osd.1.img -n osd.0
	refused 'give -n osd.0' osd.0.img -n osd.7
	refused 'set it to HOST:PORT under [osd.2]' osd.0.img -n osd.0
	stop osd.1
}

run_tests "$@"
