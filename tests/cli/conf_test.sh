#!/bin/bash
# rmsg conf, and the flags that every subcommand shares.
# shellcheck source=tests/cli/assert.sh
. "$(dirname "$0")/assert.sh"

write_site() {
	cat >site.conf <<-'EOF'
		[osd.1]
		ms async rdma sl = 6
		[global]
		fsid = not ours
		ms_type = async+rdma
		ms_async_rdma_sl = 4
		ms_async_rdma_buffer_size = 32K
		admin_socket = "/run/a#b/$cluster-$name"
	EOF
}

test_get_follows_the_entity() {
	write_site
	run 0 conf get ms_async_rdma_sl -c site.conf -n osd.1
	assert_out 6
	assert_quiet
	run 0 -c site.conf --name=osd.2 conf get ms-async-rdma-sl
	assert_out 4
	run 0 conf get admin_socket -c site.conf -n osd.1
	assert_out '/run/a#b/site-osd.1'
	run 0 conf get ms_async_rdma_buffer_size -c <(cat site.conf) --json
	assert_json '.value == 32768 and .source == "file" and .line == 7'
}

test_flags_beat_the_environment_and_the_file() {
	write_site
	export CEPH_CONF=site.conf CEPH_ARGS='--ms-async-rdma-sl 1'
	run 0 conf get ms_async_rdma_sl
	assert_out 1
	run 0 conf get ms_async_rdma_sl --ms_async_rdma_sl=2
	assert_out 2
	run 0 conf --ms-async-rdma-cm get ms_async_rdma_cm
	assert_out true
	run 0 conf get ms_crc_data --ms-crc-data off
	assert_out false
	run 0 conf get ms_crc_data --no-ms-crc-data
	assert_out false
}

test_the_search_order() {
	unset CEPH_CONF
	export HOME=$PWD/home
	local find=(conf get host --cluster rmsg-test)
	run 0 "${find[@]}"
	assert_out ''
	echo 'host = here' >rmsg-test.conf
	run 0 "${find[@]}"
	assert_out here
	mkdir -p home/.ceph
	echo 'host = home' >home/.ceph/rmsg-test.conf
	run 0 "${find[@]}"
	assert_out home
	echo 'host = named' >named
	CEPH_CONF=named run 0 "${find[@]}"
	assert_out named
	CEPH_CONF=named run 0 "${find[@]}" -c rmsg-test.conf
	assert_out here
	CEPH_CONF=missing run 2 "${find[@]}"
	assert_err_has 'missing: No such file'
	run 2 "${find[@]}" -c home
	assert_err_has 'Is a directory'
}

test_show_gives_origins_and_reads_back() {
	write_site
	run 0 conf show -c site.conf --changed --debug-ms 1
	assert_contains "$(grep '^ms_async_rdma_sl = 4 ' <<<"$out")" '# site.conf:6'
	assert_contains "$(grep 'ms_public_type = async+rdma' <<<"$out")" '# from ms_type'
	assert_contains "$(grep '^debug_ms = 1 ' <<<"$out")" '# command line'
	assert_lacks "$out" ms_crc_data
	run 0 conf show --changed
	assert_out ''

	"$RMSG" conf show -c site.conf >again.conf
	run 0 conf show -c site.conf --json
	local values
	values=$(jq -c '[.options[].value]' <<<"$out")
	run 0 conf show -c again.conf --json
	assert_json "[.options[].value] == $values"
}

test_check_covers_the_whole_file() {
	write_site
	run 0 conf check -c site.conf
	assert_out 'site.conf: ok'
	printf '[osd.9]\nms_async_rdma_sl = 16\n' >>site.conf
	run 2 conf check -c site.conf --json
	assert_json '.ok == false and (.error | contains("site.conf:10"))'
	run 0 conf check -c site.conf -n osd.1 --json
	assert_json '.ok and (.warnings | length) == 1'
	printf '[osd]\nms_bind_ipv4 = false\n' >osd.conf
	run 2 conf check -c osd.conf
	assert_err_has 'osd.conf:2'
}

test_get_still_answers_in_a_conflict() {
	run 0 conf get ms_bind_ipv4 --no-ms-bind-ipv4
	assert_out false
	assert_err_has 'conflicts with ms_bind_ipv6'
}

test_json_survives_any_bytes() {
	run 0 conf get log_file --json --log-file $'/\xff"\xc3\xa9\xe2\x82'
	assert_json '.value == "/\ufffd\"\u00e9\ufffd\ufffd"'
}

test_bad_usage() {
	run 2
	assert_err_has Subcommands
	run 2 cnof
	assert_err_has "unknown subcommand 'cnof'"
	run 2 conf
	run 2 conf get
	run 2 conf frob
	run 2 conf get host extra
	run 2 conf check site.conf
	assert_err_has 'with -c'
	run 2 conf get ms_tpye
	assert_err_has 'did you mean ms_type?'
	run 2 conf show --ms-async-rdma-devicename=x
	assert_err_has 'did you mean ms_async_rdma_device_name?'
	assert_out ''
	run 2 conf show --debug-ms
	assert_err_has 'needs a value'
	run 2 conf show --changed=perhaps
	run 2 conf show -n osd3
	assert_err_has TYPE.ID
}

test_a_failed_write_is_a_failure() {
	"$RMSG" conf show >/dev/full 2>message || status=$?
	assert_equal "$status" 1
	assert_contains "$(<message)" 'cannot write'
}

test_every_subcommand_has_help_with_an_example() {
	local names name
	run 0 --version
	assert_out_has 'rmsg '
	run 0 --help
	names=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$out")
	assert_contains "$names" conf
	for name in $names; do
		run 0 "$name" --help
		assert_contains "${out#*Example:}" "rmsg $name"
	done
}

test_help_describes_options() {
	run 0 conf help ms_async_rdma_buffer_size -c missing
	assert_out_has '4 KiB to 1 MiB'
	assert_out_has 'Default: 8K'
	run 0 conf help --json
	assert_json 'any(.options[]; .name == "ms_async_rdma_sl" and .default == "3")'
}

test_the_reference_is_current() {
	run 0 conf help --markdown
	sed '1,/^<!-- generated/d' "$HERE/../../docs/configuration.md" | diff - <(echo "$out") ||
		fail 'docs/configuration.md is stale: its "Options" section says how to regenerate it'
}

run_tests "$@"
