#!/usr/bin/env bash
# Makes a release archive and an npm package from a melra binary that runs on this machine. It publishes nothing.
set -euo pipefail
if [ $# -ne 2 ] || [ ! -x "$1" ]; then
  echo "Usage: scripts/package.sh <melra binary> <output folder>" >&2
  exit 1
fi
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/need.sh"
need_node
out=$(mkdir -p "$2" && cd "$2" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

install -m 755 "$1" "$stage/melra"
version=$("$stage/melra" version)
os=$(node -p process.platform)
cpu=$(node -p process.arch)
name=melra-$version-$os-$cpu
mkdir "$stage/$name" "$stage/npm"
cp "$stage/melra" "$root/LICENSE" "$root/README.md" "$stage/$name"
mv "$stage/melra" "$stage/npm"

# The package's command is the binary itself. A script in front of it could be killed and leave the server running.
cp "$root/packaging/npm/package.json" "$root/LICENSE" "$root/README.md" "$stage/npm"
cd "$stage/npm"
npm pkg set "version=$version" "os[0]=$os" "cpu[0]=$cpu"
mv "$(npm pack --silent)" "$out/$name.npm.tgz"

cp -R "$root/docs" "$root/schemas" "$stage/$name"
(cd "$root" && tar -cf - --exclude node_modules --exclude __pycache__ examples) | tar -xf - -C "$stage/$name"
# Unpacked by root, the files would otherwise belong to whoever has the builder's user id.
tar -czf "$out/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$stage" "$name"

cd "$out"
if command -v sha256sum >/dev/null; then checksum=(sha256sum); else checksum=(shasum -a 256); fi
"${checksum[@]}" "$name.tar.gz" "$name.npm.tgz" | tee "$name.sha256"
