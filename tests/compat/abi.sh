# shellcheck shell=bash
# Describes and compares the ABI that the public headers promise.

# abi_probe INCLUDE_FOLDER LIBRARY: C source with a variable for each exported function, named after
# its version too, and for each public type and numeric macro. Unlike the library's own debug
# information, this has the constants that no prototype mentions, and nothing private.
abi_probe() {
	echo '#include <rmsg/rmsg.h>'
	nm -D --defined-only --with-symbol-versions "$2" | awk '$2 == "T" { print $3 }' |
		sed -E 'y/./_/; s/(\w+)@+(\w+)/__typeof__(\1) *\1_in_\2;/'
	sed -nE -e 's/^(struct|enum) (rmsg_\w+) \{.*/\1 \2 *\1_\2;/p' \
		-e 's/^#define (RMSG_\w+) [0-9]+\b.*/char (*macro_\1)[\1];/p' "$1"/rmsg/*.h
}

# abi_describe INCLUDE_FOLDER LIBRARY: prints abidw's XML. It holds no path.
abi_describe() (
	set -euo pipefail
	include=$(realpath "$1") library=$(realpath "$2") work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	abi_probe "$include" "$library" >probe.c
	gcc -std=c11 -g -shared -fPIC -nostdlib -I "$include" probe.c -o probe.so \
		-Wl,-soname,"$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')"
	abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
		--type-id-style hash probe.so
)

# abi_without_growth OLD NEW: NEW, less what each size-first struct has gained beyond its old size.
# abidiff's own rule for that, has_data_member_inserted_at, would hide the struct's other changes.
abi_without_growth() {
	awk -F "'" '
		/<class-decl / { name = $2; bits = $4; members = 0 }
		NR == FNR {
			if (/<data-member /) members++
			if (/<var-decl name=.size. / && members == 1) old_bits[name] = bits
			if (/<\/class-decl>/) members = 0
			next
		}
		/<class-decl .* size-in-bits=/ && name in old_bits && bits + 0 > old_bits[name] + 0 {
			sub("\047" bits "\047", "\047" old_bits[name] "\047")
		}
		/<data-member / { grown = name in old_bits && $4 + 0 >= old_bits[name] + 0 }
		!grown { print }
		/<\/data-member>/ { grown = 0 }' "$1" "$2"
}

# abi_compare OLD NEW: fails, with abidiff's report, unless NEW only adds to OLD.
abi_compare() (
	set -euo pipefail
	trimmed=$(mktemp)
	trap 'rm -f "$trimmed"' EXIT
	abi_without_growth "$1" "$2" >"$trimmed"
	abidiff --no-default-suppression --no-added-syms "$1" "$trimmed"
)
