#!/usr/bin/env bash
# Checks the SDKs, schemas, example programs and packages against the binary that MELRA_BIN names. It runs no cargo.
set -euo pipefail
MELRA_BIN=$(realpath "${MELRA_BIN:?Set MELRA_BIN to a melra binary, such as target/debug/melra}")
export MELRA_BIN
cd "$(dirname "$0")/.."
. scripts/need.sh
need git git
need_node
need_python

work=$(mkdir -p "${CARGO_TARGET_DIR:-target}/sdks" && cd "${CARGO_TARGET_DIR:-target}/sdks" && pwd)
rm -rf "$work/dist" "$work/user"
mkdir "$work/dist"
export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true npm_config_update_notifier=false

check_typescript() {
  local tools=$PWD/sdk/typescript/node_modules
  (cd sdk/typescript && npm ci && rm -rf dist && npm pack --loglevel warn --pack-destination "$work/dist")
  "$tools/.bin/oxlint" --deny-warnings -D suspicious sdk/typescript/{src,test} examples/{agents,workflows}/*.js
  # The tests see only what a user gets: the tarball, and the types in it.
  cp -R sdk/typescript/test "$work/user"
  cp docs/sdk.md "$work/user"
  cd "$work/user"
  npm install "$work"/dist/melra-sdk-*.tgz
  "$tools/.bin/tsc" --typeRoots "$tools/@types"
  node --test --test-timeout 120000 --test-reporter spec ./*.test.js
}

check_python() {
  if [ ! -x "$work/uv/bin/uv" ]; then
    python3 -m venv "$work/uv"
    "$work/uv/bin/pip" install --quiet uv==0.13.15
  fi
  local uv=$work/uv/bin/uv
  export VIRTUAL_ENV=$work/python PATH=$work/python/bin:$PATH
  [ -x "$VIRTUAL_ENV/bin/python" ] || python3 -m venv --without-pip "$VIRTUAL_ENV"
  "$uv" pip sync --quiet sdk/requirements.txt
  "$uv" build --quiet --no-build-isolation --wheel --out-dir "$work/dist" sdk/python
  "$uv" pip install --quiet --offline "$work"/dist/melra-*.whl
  (cd examples/agents && npm ci)

  ruff check sdk examples packaging
  ruff format --check sdk examples packaging --exclude '*.md'
  mypy --cache-dir "$work/mypy" sdk/python examples packaging
  pytest --quiet -p no:cacheprovider -p no:langsmith_plugin sdk/python examples packaging
}

check_typescript >"$work/typescript.log" 2>&1 &
typescript=$!
check_python &
failed=0
wait $! || failed=1
wait "$typescript" || failed=1
cat "$work/typescript.log"
exit "$failed"
