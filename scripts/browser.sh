#!/bin/sh
# Makes sure that Chromium and chromedriver are there, for `make test-ui`.
set -eu

if command -v chromedriver > /dev/null; then
    exit
fi
if ! command -v apt-get > /dev/null; then
    echo "make test-ui needs Chromium and chromedriver on PATH; install them, and run it again" >&2
    exit 1
fi
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
$as_root apt-get update -qq
$as_root apt-get install -y -qq --no-install-recommends chromium chromium-driver fonts-dejavu-core
