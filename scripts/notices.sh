#!/bin/sh
# Prints the licences and notices of the crates that are linked into fedsync on this machine, as their authors ship them.
set -eu
cd "$(dirname "$0")/.."

cargo=${CARGO:-cargo}
crates=$("$cargo" tree --locked --package fedsync --edges normal,no-proc-macro --prefix none --format '{p}|{l}|{r}|')
metadata=$("$cargo" metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)")
manifests=$(printf '%s' "$metadata" | grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4)

cat << 'END'
fedsync is linked with the crates below, with Rust's standard library (MIT OR Apache-2.0), and with the C library of the
machine that built it. For a release that is the GNU C Library (LGPL-2.1-or-later); to link fedsync with another version
of it, build fedsync from its source. The image also holds Helm (Apache-2.0) and that machine's list of certificate
authorities, which comes from Mozilla (MPL-2.0).
END

# The first line is fedsync itself.
printf '%s\n' "$crates" | sed '1d; s/ (\*)$//' | LC_ALL=C sort -u | while IFS='|' read -r crate licence repository _; do
    manifest=$(printf '%s\n' "$manifests" | grep -F "/${crate%% v*}-${crate##* v}/Cargo.toml") || {
        echo "notices.sh: cannot find the source of $crate" >&2
        exit 1
    }
    printf '\n======== %s\nLicence: %s\nSource: %s\n' "$crate" "$licence" "${repository:-not stated}"
    # Also those of the C code that a crate brings along.
    (cd "$(dirname "$manifest")" && find . -type f ! -name '*.rs' \
        \( -iname 'licen[cs]e*' -o -iname 'unlicense*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' \) |
        LC_ALL=C sort | while read -r file; do
        printf '\n---- %s\n' "${file#./}"
        cat "$file"
    done)
done
