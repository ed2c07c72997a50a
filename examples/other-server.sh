#!/usr/bin/env bash
# Puts npm's MCP file server behind MELRA in a scratch folder: a write waits for approval, and a read does not.
# Needs melra and npx on the PATH. MELRA_BIN and FILESYSTEM_SERVER name programs to use instead.
set -euo pipefail
melra=${MELRA_BIN:-melra}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/workspace"
export MELRA_HOME=$scratch/home MELRA_WORKSPACE=$scratch/workspace MELRA_POLICY=$scratch/policy.json

start='"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "."]'
if [ -n "${FILESYSTEM_SERVER:-}" ]; then start="\"command\": \"$FILESYSTEM_SERVER\", \"args\": [\".\"]"; fi
echo "{\"mcpServers\": {\"files\": {$start, \"readTools\": [\"read_text_file\"]}}}" >"$MELRA_POLICY"

call() {
  "$melra" run <<JSON
{"goal": "Try another server",
 "operation": {"kind": "mcp", "action": "call", "server": "files", "tool": "$1", "arguments": $2}}
JSON
}

printf '\n1. readTools does not name write_file, so nothing runs and melra exits with 3.\n'
planned=$(call write_file '{"path": "note.txt", "content": "Written through MELRA."}') || [ $? -eq 3 ]
task=$(sed -n 's/^    "id": "\(.*\)",$/\1/p' <<<"$planned")
echo "Task $task awaits approval."

printf '\n2. Approve and execute. The receipt holds neither the arguments nor the result.\n'
"$melra" approve "$task" --yes >/dev/null
"$melra" execute "$task" | sed -n '/^  "receipt": {$/,/^}$/{/^}$/!p;}'

printf '\n3. A read runs at once.\n'
call read_text_file '{"path": "note.txt"}' | sed -n '/^  "output": {$/,/^  },$/p'
