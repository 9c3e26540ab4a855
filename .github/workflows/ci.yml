# Tests every change. On a tag, it then publishes what `make dist` built: see docs/releasing.md.
name: CI

on:
  push:
    branches: ["**"]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.ref_type != 'tag' }}

env:
  # The repository's variable IMAGE says where the image goes. Without it, the image is only among the release's files.
  REPOSITORY: ${{ vars.IMAGE }}

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # Debian, since Chromium, promtool and the OCI registry come from its packages.
    container:
      image: rust:1.95-bookworm
      options: --init --shm-size 1g
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test KUBERNETES=1.29]
    steps:
      - uses: actions/checkout@v6
        with:
          # `make compat` builds the previous release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 20
          package-manager-cache: false
      - name: Install what the harness cannot download
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends lua5.1 shellcheck
      - name: Test
        env:
          COMMAND: ${{ matrix.command }}
        run: sh -c "$COMMAND"

  dist:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        run: scripts/version.sh "$GITHUB_REF_NAME"
      - name: Install Rust, buildah and the pinned Helm
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          sudo apt-get update -qq
          sudo apt-get install -y -qq buildah
          scripts/helm.sh "$RUNNER_TEMP/helm"
      - name: Build
        run: make dist IMAGE="$REPOSITORY" HELM_BINARY="$RUNNER_TEMP/helm"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.architecture }}
          path: dist
          if-no-files-found: error

  publish:
    needs: [test, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    # The only job that may write. It checks nothing out, and runs none of the project's code.
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      - name: Gather both architectures under one list of checksums
        run: |
          for part in built/*; do (cd "$part" && sha256sum --check --strict SHA256SUMS); done
          mv built/amd64 release
          mv built/arm64/*-linux-arm64.* release
          rm release/SHA256SUMS
          (cd release && sha256sum -- *) > SHA256SUMS
          mv SHA256SUMS release
      - name: Log in to the registry
        if: env.REPOSITORY != ''
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: buildah login --username "$LOGIN" --password-stdin "${REPOSITORY%%/*}" <<< "$TOKEN"
      - name: Push the image
        if: env.REPOSITORY != ''
        run: |
          buildah manifest create both
          for archive in release/fedsync-image-*.tar; do buildah manifest add both "docker-archive:$archive"; done
          buildah manifest push --all --format v2s2 both "docker://$REPOSITORY:${GITHUB_REF_NAME#v}"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [[ $GITHUB_REF_NAME == *-* ]] && early=true || early=false
          gh release create "$GITHUB_REF_NAME" release/* --repo "$GITHUB_REPOSITORY" --verify-tag --prerelease="$early" \
            --title "fedsync ${GITHUB_REF_NAME#v}" \
            --notes "Read [how to upgrade]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/guides/upgrade.md) first."
