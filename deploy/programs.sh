#!/usr/bin/env bash
# Installs the programs that the demo and the tests run, where they are missing.
#
#   programs.sh redis kafka browser ...
#
# It uses apt-get (as root, or where sudo needs no password) or Homebrew. Otherwise it says what to install.
# What Debian lacks comes from conda-forge, where micromamba exists, and is linked into LINK_DIR.
set -uo pipefail

has_program() { command -v "$1" >/dev/null; }

sudo=
[ "$(id -u)" = 0 ] || sudo="sudo -n"

install() { # Debian's packages, then Homebrew's
  if has_program apt-get && $sudo true 2>/dev/null; then
    echo "Installing $1"
    { $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1; } >/dev/null
  elif has_program brew && [ -n "$2" ]; then
    brew install $2
  else
    echo "Missing a program. On Debian or Ubuntu: sudo apt-get install $1" >&2
    return 1
  fi
}

install_from_conda() { # the package, which holds a program of the same name
  local directory=${XDG_CACHE_HOME:-$HOME/.cache}/unbait/$1 links=${LINK_DIR:-$(dirname "$0")/../.venv/bin}
  if [ ! -x "$directory/bin/$1" ]; then
    has_program micromamba || { echo "Missing $1: install it, or micromamba to fetch it." >&2 && return 1; }
    echo "Installing $1"
    micromamba create -q -y -p "$directory" --override-channels -c conda-forge "$1" >/dev/null || return 1
  fi
  ln -sf "$directory/bin/$1" "$links/$1"
}

install_prometheus() { # Debian would leave a new one running, on every address
  local existing_path
  existing_path=$(command -v prometheus)
  install prometheus prometheus || return 1
  [ -n "$existing_path" ] || $sudo systemctl disable --now prometheus >/dev/null 2>&1 || true
}

is_in_debian() { has_program apt-cache && apt-cache show "$1" >/dev/null 2>&1; }

ensure_program() {
  case $1 in
    venv) install python3-venv "" ;;
    redis) has_program redis-server || has_program valkey-server || install redis-server redis ;;
    kafka) { { has_program java && has_program mvn; } || install "default-jdk-headless maven" maven; } && "$(dirname "$0")/kafka/broker.sh" fetch ;;
    browser) has_program chromium || has_program chromium-browser || has_program google-chrome || install chromium "" ;;
    valkey) has_program valkey-server || { is_in_debian valkey-server && install valkey-server ""; } || install_from_conda valkey-server ;;
    prometheus) { has_program prometheus && has_program promtool; } || install_prometheus ;;
    compose) has_program docker-compose || install_from_conda docker-compose ;;
    kustomize) has_program kustomize || install_from_conda kustomize ;;
    node) has_program npm || install npm node ;;
    systemd) has_program systemd-analyze || install systemd "" ;;
    *) echo "programs.sh: no such program: $1" >&2 && return 1 ;;
  esac
}

status=0
for program in "$@"; do ensure_program "$program" || status=1; done
exit $status
