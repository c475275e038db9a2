# shellcheck shell=bash
# What the scripts share. Sourcing this sets $root to the top of the checkout.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
PATH+=:/usr/sbin:/sbin

# die STATUS MESSAGE
die() {
	echo "${0##*/}: $2" >&2
	exit "$1"
}

# Prints the comment at the head of the running script.
usage() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

heading() {
	printf '\n== %s (at %d:%02d)\n' "$*" $((SECONDS / 60)) $((SECONDS % 60)) >&2
}

# configure FOLDER [SANITIZERS [CMAKE_OPTION...]]: always optimised. A folder keeps its generator.
configure() {
	local folder=$root/$1 generator=()
	if [[ ! -e $folder/CMakeCache.txt && -z ${CMAKE_GENERATOR:-} ]] && command -v ninja >/dev/null; then
		generator=(-G Ninja)
	fi
	cmake -S "$root" -B "$folder" "${generator[@]}" --log-level=WARNING \
		-DCMAKE_BUILD_TYPE=RelWithDebInfo -DRMSG_SANITIZE="${2:-}" "${@:3}" >&2
}

# compile FOLDER [CMAKE_BUILD_OPTION...]
compile() {
	cmake --build "$root/$1" --parallel "$(nproc)" "${@:2}" >&2
}

# Builds build/rmsg alone.
build_command() {
	configure build
	compile build --target rmsg_command
}
