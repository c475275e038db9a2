# shellcheck shell=bash
# What must hold of an installed tree, however it got there.

# shellcheck source=tests/examples/programs.sh
. "$(dirname "${BASH_SOURCE[0]}")/../examples/programs.sh"
# shellcheck disable=SC2034 # the tests use it
top=$(realpath "$HERE/../..")
unset LD_LIBRARY_PATH

# quietly COMMAND...: its output is shown only if it fails.
quietly() {
	last=$*
	out=$("$@" 2>&1) || fail "it failed"
}

# assert_loads PROGRAM PREFIX
assert_loads() {
	assert_equal "$(realpath "$(ldd "$1" | awk '$1 == "librmsg.so.1" { print $3 }')")" \
		"$(realpath "$2"/lib*/{,*/}librmsg.so.1 2>/dev/null | head -n 1)"
}

# assert_cluster_runs PREFIX
assert_cluster_runs() {
	local RMSG=$1/bin/rmsg
	assert_loads "$RMSG" "$1"
	start cluster cluster --osds 2 --events events.out --osd_heartbeat_grace 1000
	await test -e events.out
	await_events events '.event == "osd_up"' 2
	stop cluster
	assert_json '.osds == 2 and .up == 2 and .false_downs == 0'
}

# assert_pkg_config_is_enough PREFIX: a server as C answers a client as C++, and the reverse.
assert_pkg_config_is_enough() {
	local flags side sources=$1/share/doc/rmsg/examples/echo
	local -x PKG_CONFIG_LIBDIR LD_LIBRARY_PATH
	# No other package's .pc file is in sight, as on a host without their development files.
	PKG_CONFIG_LIBDIR=$(dirname "$(find "$1"/lib* -name rmsg.pc)")
	LD_LIBRARY_PATH=$(pkg-config --variable=libdir rmsg)
	read -ra flags < <(pkg-config --cflags --libs rmsg)
	for side in client server; do
		quietly cc -Wall -Werror "$sources/$side.c" -o "c_$side" "${flags[@]}"
		quietly c++ -Wall -Werror -x c++ "$sources/$side.c" -o "cxx_$side" "${flags[@]}"
	done
	assert_loads ./cxx_client "$1"
	assert_echoes ./c_server ./cxx_client
	assert_echoes ./cxx_server ./c_client
}
