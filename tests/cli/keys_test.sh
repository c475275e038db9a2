#!/bin/bash
# rmsg keygen, and the commands with a key, over TCP on loopback.
# shellcheck source=tests/cli/daemons.sh
. "$(dirname "$0")/daemons.sh"

secrets_of() { grep -E '^[0-9a-f]{64}$' "$1"; }

ids_of() {
	run 0 keygen --list "$1" --json
	jq -r '.key_ids | join(" ")' <<<"$out"
}

test_keygen_makes_a_private_file_and_never_overwrites() {
	local before
	umask 0
	run 0 keygen key
	assert_equal "$(stat -c %a key)" 600
	assert_out_has "$(ids_of key)"
	before=$(<key)
	run 1 keygen key
	assert_err_has 'key exists'
	assert_equal "$(<key)" "$before"
	ln -s elsewhere link
	run 1 keygen link
	[[ ! -e elsewhere ]] || fail 'it wrote through a link'
	run 0 keygen other
	assert_lacks "$(secrets_of other)" "$(secrets_of key)"
	run 1 keygen no/folder
	run 1 keygen --rotate missing
	run 2 keygen
	run 2 keygen --rotate --retire key
}

test_a_bad_key_file_stops_a_daemon_and_fails_the_doctor() {
	run 2 pingpong --listen 127.0.0.1 --ms_cluster_mode secure
	assert_err_has 'ms_cluster_mode = secure asks for encryption, which needs a key'
	run 2 pingpong --listen 127.0.0.1 --ms_psk_file key
	assert_err_has 'ms_psk_file: cannot read the key file key: No such file'
	run 0 keygen key
	run 0 doctor --ms_psk_file key --ms_secure true --connections 1 --json
	assert_json ".checks[] | select(.name == \"key\") | .key_ids == [\"$(ids_of key)\"]"
	chmod 640 key
	run 2 pingpong --listen 127.0.0.1 --ms_psk_file key
	assert_err_has '(mode 0640); run: chmod 600 key'
	run 1 doctor --ms_psk_file key --connections 1
	assert_out_has 'chmod 600 key'
}

test_cephx_without_a_key_is_warned_of() {
	printf '[global]\nauth cluster required = cephx\n' >ceph.conf
	start server pingpong --listen 127.0.0.1 -c ceph.conf
	address_from server listening >/dev/null
	stop server
	assert_err_has 'auth_cluster_required = cephx (ceph.conf:2)'
	assert_err_has 'every link is open'
}

test_a_running_cluster_shows_its_key_id_and_never_its_key() {
	local id secret words
	run 0 keygen key
	CEPH_ARGS+=' --ms_psk_file key --ms_service_mode secure --debug_ms 20'
	start_watched_cluster 2
	id=$(ids_of key)
	run 0 daemon osd.0.asok messenger dump
	assert_json "[.messengers[].connections[] | select(.state == \"open\") | [.security, .key_id]] |
		unique == [[\"encrypted\", \"$id\"]]"
	run 0 keygen --rotate key
	await grep -q "now holds: [0-9a-f]* $id" osd0.err
	for words in 'config show' 'messenger dump' 'perf dump'; do
		# shellcheck disable=SC2086 # A command of two words.
		"$RMSG" daemon osd.0.asok $words
	done >said
	{ "$RMSG" conf show; "$RMSG" keygen --list key; } >>said
	stop osd0 osd1 mon
	grep -q 'links are encrypted' osd0.err || fail 'the log does not say how links are protected'
	for secret in $(secrets_of key); do
		assert_equal "$(grep -il "${secret:0:16}" said ./*.out ./*.err)" ''
	done
	run 0 keygen --retire key
	assert_lacks "$(ids_of key)" "$id"
}

run_tests "$@"
