# shellcheck shell=bash
# From a git URL: installed outside the checkout, and as a part of another CMake project.

# shellcheck source=tests/install/installed.sh
. "$(dirname "${BASH_SOURCE[0]}")/installed.sh"

# Every build here is unoptimised and of the same path, so that ccache compiles the library once.
configure=(cmake -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-pipe
	-DCMAKE_C_COMPILER_LAUNCHER=ccache)
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
unset "${!GIT_DIR@}" "${!GIT_WORK_TREE@}" "${!GIT_INDEX_FILE@}"

# Sets $url to a repository of the files as they are now, committed or not, and $clone to a free path.
publish() {
	local git=(git -C "$top" --git-dir="$scratch/origin.git" --work-tree=.)
	export CCACHE_DIR=$scratch/ccache
	url=file://$scratch/origin.git clone=$scratch/rmsg
	rm -rf "$clone"
	[[ ! -d $scratch/origin.git ]] || return 0
	git init --quiet --bare --initial-branch=main "$scratch/origin.git"
	"${git[@]}" add --all
	"${git[@]}" -c user.name=test -c user.email=test@example.org commit --quiet -m Snapshot
}

test_a_clone_installs_and_can_then_be_moved() {
	publish
	git clone --quiet "$url" "$clone"
	quietly "${configure[@]}" -S "$clone" -B build -DRMSG_TESTS=OFF
	quietly cmake --build build --parallel "$(nproc)"
	quietly cmake --install build --prefix "$PWD/first"
	rm -rf "$clone" build
	mv first moved
	assert_cluster_runs "$PWD/moved"
	assert_pkg_config_is_enough "$PWD/moved"
}

# Leaves pkg-config with the library's dependencies, and none of the command's or the tests'.
hide_other_packages() {
	local folder
	mkdir pc
	for folder in $(pkg-config --variable=pc_path pkg-config | tr : ' '); do
		[[ ! -d $folder ]] || find "$folder" -name '*.pc' ! -name cmocka.pc ! -name 'libib*mad.pc' \
			-exec cp -n -t pc {} +
	done
	export PKG_CONFIG_LIBDIR=$PWD/pc PKG_CONFIG_PATH=''
	! pkg-config --exists cmocka || fail "cmocka is still in sight"
}

# assert_parent_works CMAKE_OPTION...
assert_parent_works() {
	hide_other_packages
	quietly "${configure[@]}" -S "$top/tests/install/parent" -B build -DSOURCE="$clone" "$@"
	quietly cmake --build build --parallel "$(nproc)"
	assert_echoes build/server build/client

	out=$(jq -r '.[] | select(.file | endswith("/echo/server.c")).command' build/compile_commands.json)
	assert_equal "$(grep -oE ' -[DIWfs]\S*' <<<"$out")" " -I$clone/include"
	quietly cmake --install build --prefix installed
	[[ ! -e installed ]] || fail "the parent installs rmsg's files"
}

test_add_subdirectory() {
	publish
	git clone --quiet "$url" "$clone"
	assert_parent_works
}

test_fetch_content() {
	publish
	assert_parent_works -DURL="$url"
}

run_tests "$@"
