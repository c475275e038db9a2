# shellcheck shell=bash disable=SC2034,SC2154
# A heartbeat cluster from ./ceph.conf. Its processes are named mon, osd.0, osd.1 and so on.

# How long to wait for what has no promised bound.
PATIENCE_MS=30000
# A command that each OSD is started under, such as `unprivileged`.
osd_wrapper=()

# heartbeat_settings INTERVAL_MS GRACE_MS REPORT_MS: sets those three, and $settings to their lines.
heartbeat_settings() {
	INTERVAL_MS=$1 GRACE_MS=$2 REPORT_MS=$3
	local pair line
	settings=("ms_type = async+rdma")
	for pair in "osd_heartbeat_interval $1" "osd_heartbeat_grace $2" "osd_mon_report_interval $3"; do
		printf -v line '%s = %d.%03d' "${pair% *}" $((${pair#* } / 1000)) $((${pair#* } % 1000))
		settings+=("$line")
	done
}

# plan_cluster COUNT [GLOBAL_LINE...]: a host for each OSD and one for the monitor, and their file.
plan_cluster() {
	local id
	osd_count=$1
	topology_hosts $(($1 + 1))
	{
		printf '%s\n' "[global]" "mon_host = $FRONT.$((10 + $1)):3300" "${@:2}"
		for ((id = 0; id < $1; id++)); do
			printf '%s\n' "[osd.$id]" "host = host$id" "public_addr = $FRONT.$((10 + id))" \
				"cluster_addr = $BACK.$((10 + id))"
		done
	} >ceph.conf
}

start_mon() {
	spawn mon rmsg mon -c ceph.conf --json
}

# start_osd ID
start_osd() {
	spawn "osd.$1" "${osd_wrapper[@]}" rmsg osd -c ceph.conf -n "osd.$1" --json
}

# Sets $osds to the names of the OSDs.
list_osds() {
	local id
	osds=()
	for ((id = 0; id < osd_count; id++)); do
		osds+=("osd.$id")
	done
}

# Starts everything, and waits until every OSD has had replies from every other.
start_cluster() {
	local id
	list_osds
	start_mon
	for ((id = 0; id < osd_count; id++)); do
		start_osd $id
	done
	await_all_pings front back
}

# pings_flow ID [NETWORK...]: since skip_events, it has begun to get replies from each other OSD.
pings_flow() {
	local lines line peer network text='' networks=("${@:2}")
	(($# > 1)) || networks=(front back)
	mapfile -s "${events_seen[osd.$1]:-0}" lines <"osd.$1.out"
	for line in "${lines[@]}"; do
		[[ $line != *'"pings_resumed"'* ]] || text+=$line
	done
	for ((peer = 0; peer < osd_count; peer++)); do
		for network in "${networks[@]}"; do
			[[ $peer == "$1" || $text == *"\"peer\":$peer,\"network\":\"$network\""* ]] || return
		done
	done
}

# await_all_pings [NETWORK...]
await_all_pings() {
	local id
	for ((id = 0; id < osd_count; id++)); do
		await $PATIENCE_MS pings_flow $id "$@"
	done
}

# await_return ID [NETWORK]: the monitor marks it up, and pings flow between it and each other OSD.
# Name the network if only one had failed: its own pings on the other never stopped.
await_return() {
	local peer network
	await_event $PATIENCE_MS mon event=osd_up "osd=$1"
	await $PATIENCE_MS pings_flow "$@"
	for ((peer = 0; peer < osd_count; peer++)); do
		for network in front back; do
			((peer == $1)) ||
				await_event $PATIENCE_MS "osd.$peer" event=pings_resumed "peer=$1" network=$network
		done
	done
}

# assert_cluster_sound [ID]: every process runs, no other OSD has been marked down since the start,
# and no link has used TCP.
assert_cluster_sound() {
	local name line
	for name in mon "${osds[@]}"; do
		alive "$name" || fail "$name has exited"
		! holds "$name.out" '"transport":"tcp"' || fail "$name has used TCP"
	done
	while IFS= read -r line; do
		[[ $line != *'"osd_down"'* || $line == *"\"osd\":${1:-none},"* ]] || fail "mon printed $line"
	done <mon.out
}

# No OSD has so much as reported a peer since the start.
assert_no_reports() {
	local name
	for name in "${osds[@]}"; do
		! holds "$name.out" '"failure_reported"[^}]*' || fail "$name printed ${BASH_REMATCH[0]}"
	done
}

# finish_cluster [ROUNDS]: each OSD's device has carried that many rounds of pings and replies, on
# both networks, and everything ends cleanly.
finish_cluster() {
	local devices=("${osds[@]/osd./rxe}")
	assert_rdma_carried $((${1:-1} * (osd_count - 1) * 4)) "${devices[@]}"
	assert_no_rnr "${devices[@]}"
	stop "${osds[@]}"
	stop mon
}

# unprivileged LOCKED_BYTES COMMAND...: for spawn. Becomes nobody, under that `ulimit -l`.
unprivileged() {
	local folder=$BUILD
	# The guest's view of the checkout is a disposable copy.
	chmod a+rx "$BUILD"/rmsg
	while [[ -n $folder ]]; do
		chmod a+rx "$folder"
		folder=${folder%/*}
	done
	exec prlimit --memlock="$1" setpriv --reuid=65534 --regid=65534 --clear-groups "${@:2}"
}
