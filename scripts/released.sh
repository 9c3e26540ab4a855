#!/bin/sh
# Prints a directory that holds the released version: its checkout in `tree`, and its binary
# `fedsync`. The first call takes the checkout from the git history and builds it.
set -eu
cd "$(dirname "$0")/.."

commit=82a3bbbd0e591d451193e5a957508df6c1da95be
home=${XDG_CACHE_HOME:-$HOME/.cache}/fedsync-e2e/fedsync-$commit

if [ ! -x "$home/fedsync" ]; then
    if ! git cat-file -e "$commit^{commit}" 2> /dev/null; then
        echo "error: the released commit $commit is not in this checkout's history;" \
            "in a shallow clone, run \`git fetch --unshallow\`" >&2
        exit 1
    fi
    echo "building the released version into $home" >&2
    mkdir -p "$(dirname "$home")"
    work=$(mktemp -d "$home.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' INT TERM
    mkdir "$work/tree"
    git archive --output "$work/tree.tar" "$commit"
    tar -xf "$work/tree.tar" -C "$work/tree"

    # The dependencies that this checkout has compiled are used again; the example selects the same
    # features as `make build`. Cargo would also take this checkout's own crates for the released
    # ones, since it tells them apart by neither path nor content. Another profile setting does.
    CARGO_BUILD_BUILD_DIR=${CARGO_TARGET_DIR:-$PWD/target} "${CARGO:-cargo}" build --locked \
        --manifest-path "$work/tree/Cargo.toml" --target-dir "$work/target" --bin fedsync --example locate \
        --config profile.dev.package.fedsync.incremental=false \
        --config profile.dev.package.fedsync-e2e.incremental=false >&2

    # The binary comes last, so an interrupted build is done again.
    rm -rf "$home"
    mkdir "$home"
    mv "$work/tree" "$home/tree"
    cp "$work/target/debug/fedsync" "$work/fedsync"
    mv "$work/fedsync" "$home/fedsync"
fi
echo "$home"
