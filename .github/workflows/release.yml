# Untested: this workflow has never run. It makes a draft release, which a maintainer publishes.
# There is no Windows job, because the code is for Unix only.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo install --locked cargo-deny@0.19.0
      - run: cargo deny --workspace --locked check

  package:
    strategy:
      fail-fast: false
      matrix:
        # A binary needs a glibc as new as its builder's, so Linux builds on an old one.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup default 1.95
      - run: cargo build --release --locked
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test "v$(target/release/melra version)" = "$GITHUB_REF_NAME"
      - run: MELRA_BIN=target/release/melra scripts/test-sdks.sh
      - run: scripts/package.sh target/release/melra target/packages
      - name: Add the SDKs, which are the same for every system
        if: matrix.os == 'ubuntu-22.04'
        run: cp target/sdks/dist/*.whl target/sdks/dist/*.tgz target/packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/packages

  draft:
    if: github.ref_type == 'tag'
    needs: [dependencies, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
