# A tag such as v0.1.0 drafts a release with a binary and a `dsh plugin add` package for each platform.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        # The oldest Ubuntu that is not about to retire, so that the binary needs no newer C library than users have.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - name: Build
        run: |
          package=$(scripts/package)
          binary=target/release/dsh-stow
          [ "$RUNNER_OS" != Windows ] || binary=$binary.exe
          test "$("$binary" --version)" = "dsh-stow ${GITHUB_REF_NAME#v}"
          tar -czf - -C target/release "${binary##*/}" >"${package%.tgz}-binary.tar.gz"
      - run: cargo run --release --locked -- demo
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum dsh-stow-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --title "$GITHUB_REF_NAME" dsh-stow-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
