# shellcheck shell=bash
# While the guest waits for the host's files, the counted clock leaps to the next timer. So timed
# programs are read beforehand, and write only to the guest's memory.

# read_ahead PROGRAM...: with their libraries.
read_ahead() {
	local program
	for program; do
		program=$(command -v "$program")
		echo "$program"
		ldd "$program" | awk '$3 ~ /^\// { print $3 }'
	done | sort -u | xargs cat >/dev/null
}
