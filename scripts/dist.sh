#!/bin/sh
# Builds what a release ships, for this machine's architecture, into dist/. docs/releasing.md lists the files.
# It takes the settings of image.sh and manifests.sh.
set -eu
cd "$(dirname "$0")/.."

version=$(scripts/version.sh)
platform=linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
name=fedsync-$version-$platform

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
out=$work/dist

# First, since it is quick and refuses a bad name for the image.
scripts/manifests.sh "$out"

binary=${FEDSYNC_BINARY:-$(scripts/binary.sh)}
printed=$("$binary" --version)
if [ "$printed" != "fedsync $version" ]; then
    echo "dist.sh: $binary is \"$printed\", but this is version $version" >&2
    exit 1
fi

# This also refuses a binary that is not static. The archive is not compressed, since Debian 12's skopeo and buildah
# could not read it then.
FEDSYNC_BINARY=$binary ARCHIVE=$out/fedsync-image-$version-$platform.tar scripts/image.sh

install -D -m 0755 -- "$binary" "$work/$name/fedsync"
cp LICENSE "$work/$name"
scripts/notices.sh > "$work/$name/THIRD-PARTY-NOTICES"
tar --create --gzip --file "$out/$name.tar.gz" --directory "$work" \
    --sort name --owner 0 --group 0 --numeric-owner --mode u=rwX,go=rX "$name"

(cd "$out" && sha256sum -- *) > "$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$out"

# Only now, so that a failed build leaves no half of a release.
rm -rf dist
mv "$out" dist
ls -l dist
