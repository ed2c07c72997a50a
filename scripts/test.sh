#!/usr/bin/env bash
# Installs what the tests need, then runs every lint and every test.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/need.sh

need_rust
need git git
need_node

cargo fmt --all --check
cargo clippy --workspace --all-targets --locked -- -D warnings
cargo test --workspace --locked

# The official MCP SDK, against the binary that the tests above have built.
MELRA_BIN=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/debug/melra
export MELRA_BIN
cd cli/tests/sdk
npm ci --no-audit --no-fund
npm run lint
npm test
