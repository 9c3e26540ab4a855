#!/bin/sh
# Prints fedsync's version. Fails unless Cargo.toml, both charts and the tag in $1, if one is given, agree on it.
set -eu
cd "$(dirname "$0")/.."

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)

# What $1 calls $2 should be $3.
expect() {
    if [ "$2" != "$3" ]; then
        echo "version.sh: $1 is \"$2\", but Cargo.toml asks for \"$3\"" >&2
        exit 1
    fi
}

for chart in charts/*/Chart.yaml; do
    for key in version appVersion; do
        expect "$key in $chart" "$(sed -n "s/^$key: //p" "$chart")" "$version"
    done
done
[ $# = 0 ] || expect "the tag" "$1" "v$version"
echo "$version"
