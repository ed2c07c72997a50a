#!/usr/bin/env bash
# Builds melra, then plans, approves, executes and verifies one file write in a scratch folder, and shows its receipt.
# Set MELRA_BIN to use a binary that is already built.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

if [ -z "${MELRA_BIN:-}" ]; then
  . "$root/scripts/need.sh"
  need_rust
  cargo build --locked --manifest-path "$root/Cargo.toml" --target-dir "$root/target"
  MELRA_BIN=$root/target/debug/melra
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/workspace"
export MELRA_HOME=$scratch/home MELRA_WORKSPACE=$scratch/workspace
unset MELRA_POLICY

printf '\n1. Plan. A write needs approval, so nothing runs and melra exits with 3.\n'
planned=$("$MELRA_BIN" run --request "$root/examples/verified-write.json" </dev/null) || [ $? -eq 3 ]
task=$(sed -n 's/^    "id": "\(.*\)",$/\1/p' <<<"$planned")
echo "Task $task awaits approval."

printf '\n2. Approve. Without --yes, melra shows the whole contract and asks.\n'
"$MELRA_BIN" approve "$task" --yes >/dev/null

printf '\n3. Execute and verify. This is the receipt and the certificate.\n'
"$MELRA_BIN" execute "$task" | sed -n '/^  "receipt": {$/,/^}$/{/^}$/!p;}'

printf '\n4. The file says: %s\n' "$(cat "$MELRA_WORKSPACE/hello-melra.txt")"
