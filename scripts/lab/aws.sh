#!/usr/bin/env bash
# moto, a mock of AWS, on 127.0.0.1, for tests. It checks signatures and policies, and has the
# corrections in moto_server.py.
#
#   aws.sh install    put moto in $AWS_PREFIX (needs Python 3.10 or micromamba)
#   aws.sh up DIR     start an empty AWS and write its endpoint, admin key and API models' folder to DIR/env.json
#   aws.sh down DIR   stop it; the log stays in DIR until the next `up`
#
#   AWS_PREFIX   where moto is installed (~/.cache/trowel/aws)
#   AWS_PORT     the one port of all services (25500)
set -euo pipefail

version=5.2.7
prefix=${AWS_PREFIX:-$HOME/.cache/trowel/aws}
port=${AWS_PORT:-25500}
server=$(dirname "$0")/moto_server.py

install() {
  [ ! -f "$prefix/moto-$version" ] || return 0
  python=python3
  if ! python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    python=$prefix/python/bin/python
    [ -x "$python" ] || micromamba create -q -y -p "$prefix/python" -c conda-forge python=3.12
  fi
  "$python" -m venv --clear "$prefix/venv"
  "$prefix/venv/bin/pip" install -q --disable-pip-version-check "moto[server]==$version"
  touch "$prefix/moto-$version"
}

# moto holds a lock on its pid file for life, so a stale pid is never signalled.
alive() { [ -f "$dir/moto.pid" ] && ! flock -n "$dir/moto.pid" true; }

down() {
  alive || return 0
  kill -KILL "$(cat "$dir/moto.pid")" || true
  flock "$dir/moto.pid" true
}

up() {
  down
  rm -f "$dir/env.json"
  {
    flock 9
    # An empty environment, so that no proxy, profile or instance metadata can lead it off this machine.
    env -i AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null \
      AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab AWS_DEFAULT_REGION=us-east-1 \
      AWS_ENDPOINT_URL="http://127.0.0.1:$port" MOTO_EC2_LOAD_DEFAULT_AMIS=false INITIAL_NO_AUTH_ACTION_COUNT=0 \
      "$prefix/venv/bin/python" -I "$server" "$port" "$dir/env.json" </dev/null >"$dir/moto.log" 2>&1 &
    echo $! >&9
    disown
  } 9>"$dir/moto.pid"
  until [ -f "$dir/env.json" ]; do
    sleep 0.2
    if [ $SECONDS -gt 120 ] || ! alive; then
      echo "moto did not start" >&2
      tail -n 5 "$dir/moto.log" >&2
      down
      exit 1
    fi
  done
  echo "export TROWEL_TEST_AWS=$dir"
}

case ${1:-}:$# in
  install:1) install ;;
  up:2 | down:2)
    mkdir -p "$2"
    dir=$(cd "$2" && pwd)
    "$1" ;;
  *) echo "usage: $0 install | up DIR | down DIR" >&2; exit 2 ;;
esac
