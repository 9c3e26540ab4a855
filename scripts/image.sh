#!/bin/sh
# Builds a static fedsync on this machine and puts it into the Dockerfile's last stage, so no base
# image is pulled. Needs Linux; elsewhere, `docker build .` compiles in a container.
# Arguments go to the engine's build command.
#
#   IMAGE           the image's name; default fedsync:<version>
#   ENGINE          buildah, podman or docker; default the first that is installed
#   FEDSYNC_BINARY  a static binary to use instead of building one
#   HELM_BINARY     a static helm to use instead of the one that helm.sh downloads
#   CA_BUNDLE       the authorities that the image trusts; default this machine's
set -eu

fail() {
    echo "image.sh: $*" >&2
    exit 1
}

find_engine() {
    command -v buildah || command -v podman || command -v docker || fail "install buildah, podman or docker"
}

# Puts the program $1 into the image under the name $2.
add_program() {
    [ -f "$1" ] || fail "$1 is not a file"
    segments=$(readelf --program-headers -- "$1") || fail "cannot read $1 as an executable"
    case $segments in
    *INTERP*) fail "$1 is linked dynamically, and the image has no libraries" ;;
    esac
    install -D -m 0755 -- "$1" "$stage/rootfs/usr/local/bin/$2"
}

build_binary() {
    # An older static glibc loads shared libraries to resolve a host name, and the image has none.
    if glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null); then
        printf 'glibc 2.34\n%s\n' "$glibc" | sort -V -C || fail "$glibc is older than 2.34; use \`docker build .\`"
    fi
    target=$(rustc --print host-tuple)
    target_dir=${CARGO_TARGET_DIR:-$root/target}
    RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin fedsync \
        --manifest-path "$root/Cargo.toml" --target "$target" --target-dir "$target_dir"
    binary=$target_dir/$target/release/fedsync
}

[ "$(uname -s)" = Linux ] || fail "this needs Linux; use \`docker build .\`"
root=$(cd "$(dirname "$0")/.." && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")
image=${IMAGE:-fedsync:$version}
engine=${ENGINE:-$(find_engine)}
authorities=${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}
[ -f "$authorities" ] || fail "$authorities is not a file; set CA_BUNDLE"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
[ -n "${HELM_BINARY:-}" ] || "$root/scripts/helm.sh" "$stage/helm" || fail "cannot get helm; set HELM_BINARY"
add_program "${HELM_BINARY:-$stage/helm}" helm
binary=${FEDSYNC_BINARY:-}
[ -n "$binary" ] || build_binary
add_program "$binary" fedsync
install -D -m 0644 -- "$authorities" "$stage/rootfs/etc/ssl/certs/ca-certificates.crt"
"$engine" build --file "$root/Dockerfile" --build-context "build=$stage" --tag "$image" "$@" "$stage"
echo "built $image"
