#!/bin/sh
# Downloads the helm that the image holds to the path in $1, and checks it against its published SHA-256.
#
#   HELM_DOWNLOADS  where Helm's releases are, or a mirror of them
set -eu

version=4.2.0
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
file=helm-v$version-linux-$architecture.tar.gz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for name in "$file" "$file.sha256sum"; do
    curl --fail --silent --show-error --location --output "$work/$name" "${HELM_DOWNLOADS:-https://get.helm.sh}/$name"
done
(cd "$work" && sha256sum --check --quiet "$file.sha256sum")
tar -xzf "$work/$file" -C "$work" "linux-$architecture/helm"
install -D -m 0755 -- "$work/linux-$architecture/helm" "$1"
