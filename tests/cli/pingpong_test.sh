#!/bin/bash
# rmsg pingpong, over TCP on loopback.
# shellcheck source=tests/cli/daemons.sh
. "$(dirname "$0")/daemons.sh"

clean='.lost + .duplicated + .reordered + .corrupt == 0 and .sent == .received and .error == null'

serve() {
	start server pingpong --listen 127.0.0.1 "$@"
	address=$(address_from server listening)
}

test_echo_reports_every_key() {
	serve
	run 0 pingpong "$address" --count 500 --warmup 50 --json
	assert_out_json "$clean"' and .sent == 500 and .bytes == 32000 and .transport == "tcp"'
	assert_out_json '.reconnects == 0 and has("device") and .gid == null and .gid_index == null'
	assert_out_json '.latency_us | 0 < .p50 and .p50 <= .p99 and .p99 <= .max and .mean <= .max'
	assert_out_json '.messages_per_s > 0 and .mib_per_s > 0 and .max_pause_ms > 0'
	assert_out_json '.counters | length > 0'
	run 0 pingpong "$address" --count 7
	assert_out_has '7 sent, 7 received, 0 lost'
	stop server
}

test_an_echo_waits_for_room_at_the_total_limit() {
	serve --ms_send_queue_total_bytes 16K
	run 0 pingpong "$address" --verify --size 0-40K --count 300 --depth 16 --json
	assert_out_json "$clean"' and .sent == 300 and .reconnects == 0'
	stop server
	has_events server '.event == "summary" and .counters.sends_over_total_limit > 0'
}

test_damage_that_no_checksum_guards_fails_the_run() {
	serve --ms_crc_data false
	perl "$HERE/flip.pl" "$address" 20000 >relay &
	eventually test -s relay
	run 1 pingpong "$(<relay)" --ms_crc_data false --verify --size 50000 --count 5 --json
	assert_out_json '.sent == 5 and .corrupt == 1 and .lost == 0'
	stop server
}

test_sigint_ends_the_server_cleanly() {
	serve
	signal INT server
	finish server 0
	has_events server '.event == "summary"'
}

test_one_server_takes_every_mode_at_once() {
	local name
	serve
	start echo pingpong "$address" --verify --size 0-4M --count 300 --depth 8
	start stream pingpong "$address" --verify --size 0-4M --count 300 --stream
	start lossless_echo pingpong "$address" --verify --size 0-4M --count 300 --lossless
	start lossless_stream pingpong "$address" --verify --size 0 --count 300 --stream --lossless
	for name in echo stream lossless_echo lossless_stream; do
		finish "$name" 0
		assert_out_json "$clean and .sent == 300"
	done
	assert_out_json '.bytes == 0 and .latency_us.mean == null'
	stop server
}

# The worker never sleeps, and reads the first client's socket without asking which are ready.
test_a_busy_link_keeps_no_other_out() {
	serve --ms_async_op_threads 1 --ms_tcp_polling_us 1000000000
	start busy pingpong "$address" --seconds 1000 --warmup 100
	await_events server '.event == "run"'
	run 0 pingpong "$address" --count 100 --json
	assert_out_json "$clean"
	stop busy server
}

test_full_queues_lose_nothing() {
	serve --ms_send_queue_bytes 16K
	run 0 pingpong "$address" --verify --size 1-256K --count 2000 --depth 256 --json
	assert_out_json "$clean and .sent == 2000"
	run 0 pingpong "$address" --verify --count 5000 --stream --ms_send_queue_bytes 1K --json
	assert_out_json "$clean and .sent == 5000"
	stop server
}

test_the_largest_message() {
	serve
	run 0 pingpong "$address" --verify --size 128M --count 1 --json
	assert_out_json "$clean and .bytes == 134217728"
	stop server
}

test_seconds_and_a_signal_end_a_run_in_order() {
	serve
	run 0 pingpong "$address" --seconds 0.3 --stream --size 4K --verify --json
	assert_out_json "$clean and .sent > 0 and .seconds >= 0.3"
	start client pingpong "$address" --seconds 1000 --depth 4 --warmup 1
	await_events server '.event == "run"' 2
	signal TERM client
	finish client 0
	assert_out_json "$clean"
	stop server
}

test_lossless_comes_through_link_failures() {
	local mode
	serve
	for mode in --stream --depth=16; do
		run 0 pingpong "$address" "$mode" --lossless --verify --size 0-256K --count 3000 \
			--ms_inject_socket_failures 100 --ms_initial_backoff 0.005 --json
		assert_out_json "$clean and .sent == 3000 and .reconnects > 0 and .resets == 0"
	done
	stop server
}

# A link carries far less than one message, so each message must resume where its last link failed.
test_a_large_message_outlasts_its_links() {
	local failures=(--ms_inject_socket_failures 30 --ms_initial_backoff 0.005 --ms_max_backoff 1)
	serve "${failures[@]}"
	run 0 pingpong "$address" --lossless --verify --size 4M --count 5 --timeout 20 "${failures[@]}" --json
	assert_out_json "$clean and .sent == 5 and .reconnects > 5 and .resets == 0"
	stop server
}

test_lossy_counts_its_losses_and_ends() {
	local mode
	serve
	for mode in --stream --depth=16; do
		run 1 pingpong "$address" "$mode" --verify --size 32K --count 3000 \
			--ms_send_queue_bytes 1M --ms_inject_socket_failures 100 \
			--ms_initial_backoff 0.005 --json
		assert_out_json '.sent == 3000 and .lost > 0 and .received > 0 and .received + .lost == 3000'
		assert_out_json '.duplicated + .reordered + .corrupt == 0 and .resets > 0 and .error == null'
	done
	stop server
}

test_a_stopped_server_is_given_up_on() {
	serve
	start client pingpong "$address" --seconds 1000 --warmup 1 --timeout 2
	await_events server '.event == "run"'
	signal STOP server
	finish client 1
	assert_err_has "no progress with $address for 2 s"
	signal CONT server
	stop server
}

test_no_server() {
	serve
	stop server
	run 1 pingpong "$address" --ms_connection_ready_timeout 0.5 --json
	assert_err_has "no link to $address for 0.5 s: "
	assert_out_json '.sent == 0 and (.error | test("refused"; "i"))'
}

test_size_over_the_servers_limit() {
	serve --ms_max_message_size 1K
	run 1 pingpong "$address" --size 2K
	assert_err_has "server's ms_max_message_size of 1024"
	run 1 pingpong --listen "$address"
	assert_err_has "$address"
	stop server
}

test_bad_usage() {
	run 2 pingpong
	assert_err_has '--listen'
	run 2 pingpong 127.0.0.1:1 --size 4M-1K
	assert_err_has "'4M-1K'"
	run 2 pingpong 127.0.0.1:1 --size 129M
	assert_err_has ms_max_message_size
	run 2 pingpong 127.0.0.1:1 --count 1 --seconds 1
	run 2 pingpong 127.0.0.1:1 --depth 0
	run 2 pingpong 127.0.0.1:99999
	run 2 pingpong --listen 127.0.0.1 127.0.0.1:1
}

test_a_run_over_tcp_says_why_and_fails_if_rdma_is_required() {
	local address
	start server pingpong --listen 127.0.0.1
	address=$(address_from server listening)
	printf '[global]\nms_public_type = auto\n' >auto.conf
	run 0 pingpong "$address" --count 10
	assert_out_has 'not RDMA   this end uses only TCP'
	# Without a device the client cannot start, and with one the server turns it away.
	if compgen -G '/sys/class/infiniband/*' >/dev/null; then status=1; else status=2; fi
	run "$status" pingpong "$address" --count 10 -c auto.conf --require-rdma --timeout 1
	assert_err_has RDMA
	stop server
}

test_the_doctor_advises_an_upgrade_for_another_wire_version() {
	perl "$HERE/later_version.pl" >peer &
	eventually test -s peer
	run 1 doctor --json --connections 1 --peer "$(<peer)"
	assert_out_json '.checks[] | select(.name == "peer_handshake").fix | contains("upgrade the older end")'
}

run_tests "$@"
