# shellcheck shell=bash
# Sourced by the scripts that must work on a fresh machine. Each function installs something only if it is missing.

# need <program> <Debian package>
need() {
  PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || install_package "$@"
}

# need_packages <Debian package>..., for those that put no program on PATH. Elsewhere, a test says what it lacks.
need_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || install_package "$package" "$package"
  done
}

install_package() {
  if ! command -v apt-get >/dev/null; then
    echo "Install $1, then run this again." >&2
    exit 1
  fi
  local as_root=env
  [ "$(id -u)" -eq 0 ] || as_root=sudo
  [ -n "${package_lists_are_fresh:-}" ] || "$as_root" apt-get update -qq
  package_lists_are_fresh=yes
  "$as_root" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2"
}

need_rust() {
  need cc build-essential
  need make make
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  command -v cargo >/dev/null && return
  echo "Install Rust 1.95 or later from https://rustup.rs, then run this again." >&2
  exit 1
}

need_node() {
  need node nodejs
  need npm npm
  node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(+!(a > 22 || (a === 22 && b >= 12) || (a === 20 && b >= 19)))' && return
  echo "The MCP SDK's test needs Node.js 20.19, or 22.12 or later. Install one, then run this again." >&2
  exit 1
}

need_python() {
  need python3 python3
  python3 -c 'import ensurepip' 2>/dev/null || install_package "Python's venv module" python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' && return
  echo "The evals need Python 3.11 or later. Install it, then run this again." >&2
  exit 1
}
