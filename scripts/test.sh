#!/usr/bin/env bash
# Installs what the tests need, then runs every lint, every test and a quick slice of each eval.
# With --quick it installs nothing, and runs only the Rust lints and the Rust tests that are quick and need no server.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/need.sh

lint_rust() {
  cargo fmt --all --check
  cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
}

case "$*" in
  "") ;;
  --quick)
    lint_rust
    # Many tests wait on other processes, so more of them run at once than there are cores.
    export RUST_TEST_THREADS=6
    skipped=(--skip postgres --skip disk::)
    if ! command -v node >/dev/null; then
      echo "Node.js is not installed, so the terminal adapter's tests are skipped." >&2
      skipped+=(--skip terminal::)
    fi
    # Naming packages instead of targets would change the features, and so compile everything again.
    cargo test --workspace --locked --lib --bins --test rules --test store --test supervision --test adapters \
      --test tree -- --quiet "${skipped[@]}"
    # These are the end-to-end tests that need only the binary.
    cargo test --workspace --locked --test melra -- --quiet commands:: crashes:: undo::file_operations:: elicitation:: \
      released_api:: schemas:: store:: tasks:: workflows::nodes::
    exit
    ;;
  *)
    echo "usage: scripts/test.sh [--quick]" >&2
    exit 2
    ;;
esac

need_rust
# Installing waits on the network, so the compiler works meanwhile.
cargo test --workspace --locked --no-run &
compiling=$!
trap 'kill "$compiling" 2>/dev/null || true' EXIT

need git git
need xz xz-utils
need_node
need_python
need rg ripgrep
need strace strace
need mkfs.ext4 e2fsprogs
need losetup mount
need script bsdutils
need openssl openssl
need unshare util-linux
need ip iproute2
need chromium chromium
need Xvfb xvfb
need setxkbmap x11-xkb-utils
need dbus-daemon dbus
need tesseract tesseract-ocr
need_packages postgresql at-spi2-core python3-gi gir1.2-gtk-3.0 fonts-dejavu-core

target=$(mkdir -p "${CARGO_TARGET_DIR:-target}" && cd "${CARGO_TARGET_DIR:-target}" && pwd)
linters=$target/linters/bin
if [ ! -x "$linters/mypy" ]; then
  python3 -m venv "$target/linters"
  "$linters/pip" install --quiet ruff==0.17.8 mypy==2.5.0
fi
"$linters/ruff" check .
"$linters/ruff" format --check evals benches
"$linters/mypy" evals benches

wait "$compiling"
trap - EXIT
lint_rust
cargo test --workspace --locked

# With --examples, the features are those of the tests, so nothing is compiled twice.
cargo build --workspace --bins --examples --locked
export MELRA_BIN=$target/debug/melra

# The official MCP SDK and conformance suite, the pages in Chromium, and npm's reference servers as upstreams.
for suite in sdk pages upstream; do
  (cd "cli/tests/$suite" && npm ci --no-audit --no-fund && npm run lint && npm test)
done
scripts/test-sdks.sh

"$target/debug/melra-simulation" --quick
"$target/debug/melra-fuzz" --quick
python3 -m evals.governance --quick
python3 -m evals.crash --quick
python3 -m evals.crash --quick --postgres
python3 -m evals.batch_crash --quick
python3 -m evals.faults --quick
python3 -m evals.migration --quick
python3 -m evals.damage --quick
python3 -m evals.undo --quick
python3 -m evals.snapshot_crash --quick
python3 -m evals.miniwob --quick
python3 -m evals.autonomy
python3 -m evals.hook_commands --quick
# The real Claude Code, Codex and OpenCode, in a network namespace that has only loopback.
python3 -m evals.apps
python3 -m benches --help >/dev/null

# The crash eval must catch a build that dispatches before its claim is on disk.
CARGO_BUILD_BUILD_DIR=$target cargo build --workspace --bins --examples --locked \
  --features melra/dispatch-before-commit --target-dir "$target/dispatch-before-commit"
MELRA_BIN=$target/dispatch-before-commit/debug/melra python3 -m evals.crash --expect-caught
