#!/usr/bin/env bash
# Installs what the tests need, then runs every lint and every test.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/need.sh

need_rust
need git git
need node nodejs
need npm npm

cargo fmt --all --check
cargo clippy --workspace --all-targets --locked -- -D warnings
cargo test --workspace --locked
