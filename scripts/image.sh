#!/bin/sh
# Puts a static fedsync into the Dockerfile's last stage, so no base image is pulled. Needs Linux;
# elsewhere, `docker build .` compiles in a container. Arguments go to the engine's build command.
#
#   IMAGE           the image's name; default fedsync:<version>
#   ENGINE          buildah, podman or docker; default the first that is installed. As root with apt,
#                   buildah is installed if it and podman are missing
#   FEDSYNC_BINARY  a static binary to use instead of building one
#   HELM_BINARY     a static helm to use instead of the one that helm.sh downloads
#   CA_BUNDLE       the authorities that the image trusts; default this machine's
#   ARCHIVE         a file to save the image to as well, in the format of `docker save`
set -eu

fail() {
    echo "image.sh: $*" >&2
    exit 1
}

find_engine() {
    if command -v buildah || command -v podman; then
        return
    fi
    # A new CI machine often has Docker's client and no engine behind it.
    if [ "$(id -u)" = 0 ] && command -v apt-get > /dev/null; then
        { apt-get update -qq && apt-get install -y -qq --no-install-recommends buildah; } >&2
    fi
    command -v buildah || command -v docker || fail "install buildah, podman or docker"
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

[ "$(uname -s)" = Linux ] || fail "this needs Linux; use \`docker build .\`"
root=$(cd "$(dirname "$0")/.." && pwd)
image=$("$root/scripts/image-name.sh")
engine=${ENGINE:-$(find_engine)}
authorities=${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}
[ -f "$authorities" ] || fail "$authorities is not a file; set CA_BUNDLE"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' INT TERM
[ -n "${HELM_BINARY:-}" ] || "$root/scripts/helm.sh" "$stage/helm" || fail "cannot get helm; set HELM_BINARY"
add_program "${HELM_BINARY:-$stage/helm}" helm
binary=${FEDSYNC_BINARY:-$("$root/scripts/binary.sh")}
add_program "$binary" fedsync
install -D -m 0644 -- "$authorities" "$stage/rootfs/etc/ssl/certs/ca-certificates.crt"
"$root/scripts/notices.sh" > "$stage/THIRD-PARTY-NOTICES"
install -D -m 0644 -t "$stage/rootfs/usr/share/doc/fedsync" "$root/LICENSE" "$stage/THIRD-PARTY-NOTICES"
"$engine" build --file "$root/Dockerfile" --build-context "build=$stage" --tag "$image" "$@" "$stage"

if [ -n "${ARCHIVE:-}" ]; then
    # Named in full, since buildah and podman would put "localhost/" before a name without a registry.
    case ${engine##*/} in
    buildah | podman) "$engine" push --quiet "$image" "docker-archive:$stage/image.tar:$image" ;;
    *) "$engine" save --output "$stage/image.tar" "$image" ;;
    esac
    mv -- "$stage/image.tar" "$ARCHIVE"
fi
echo "built $image"
