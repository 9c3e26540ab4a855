#!/bin/sh
# Builds a static fedsync for this machine's architecture, and prints where it is.
set -eu
cd "$(dirname "$0")/.."

fail() {
    echo "binary.sh: $*" >&2
    exit 1
}

[ "$(uname -s)" = Linux ] || fail "this needs Linux; use \`docker build .\`"
# An older static glibc loads shared libraries to resolve a host name, and the image has none.
if glibc=$(getconf GNU_LIBC_VERSION 2> /dev/null); then
    printf 'glibc 2.34\n%s\n' "$glibc" | sort -V -C || fail "$glibc is older than 2.34; use \`docker build .\`"
fi

# Naming the target keeps the flag away from procedural macros, which cannot be static.
target=$(rustc --print host-tuple)
target_dir=${CARGO_TARGET_DIR:-target}
RUSTFLAGS="-C target-feature=+crt-static" \
    "${CARGO:-cargo}" build --release --locked --bin fedsync --target "$target" --target-dir "$target_dir" >&2
realpath "$target_dir/$target/release/fedsync"
