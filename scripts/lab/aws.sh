#!/usr/bin/env bash
# moto, a mock of AWS, on 127.0.0.1, for tests. It checks signatures and policies.
#
#   aws.sh install    put moto in $AWS_PREFIX (needs Python 3.10 or micromamba)
#   aws.sh up DIR     start an empty AWS and write its endpoint and admin key to DIR/env.json
#   aws.sh down DIR   stop it; the log stays in DIR until the next `up`
#
#   AWS_PREFIX   where moto is installed (~/.cache/trowel/aws)
#   AWS_PORT     the one port of EC2, IAM and STS (25500)
set -euo pipefail

version=5.2.7
prefix=${AWS_PREFIX:-$HOME/.cache/trowel/aws}
port=${AWS_PORT:-25500}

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

# moto's own server cannot open an account once its checks are on: a key counts only in the account
# that holds it. So this one adds POST /accounts, which answers with a new account's admin key.
server() {
  cat <<'END'
import json, os, secrets, sys, threading
import flask
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

# Unless the body is kept, moto checks a signature against the form as Python would encode it.
def keep_body():
    flask.request.get_data()

def backend(service):
    app = create_backend_app(service)
    app.before_request(keep_body)
    return app

port, env = int(sys.argv[1]), sys.argv[2]
moto, lock = DomainDispatcherApplication(backend), threading.Lock()
everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}

def open_account(account):
    iam = iam_backends[account]["aws"]
    iam.create_user("us-east-1", "admin")
    iam.put_user_policy("admin", "everything", json.dumps(everything))
    key = iam.create_access_key("admin")
    return {"account": account, "access_key_id": key.access_key_id, "secret_access_key": key.secret_access_key}

def serve(request, respond):
    with lock:  # moto's state is not safe to share between threads.
        if (request["REQUEST_METHOD"], request["PATH_INFO"]) != ("POST", "/accounts"):
            return moto(request, respond)
        respond("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(open_account(f"{secrets.randbelow(10**12):012}")).encode()]

listener = make_server("127.0.0.1", port, serve, threaded=True)
with open(f"{env}.new", "w") as file:
    json.dump({"endpoint": f"http://127.0.0.1:{port}", **open_account("123456789012")}, file)
os.rename(f"{env}.new", env)
listener.serve_forever()
END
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
      "$prefix/venv/bin/python" -I -c "$(server)" "$port" "$dir/env.json" </dev/null >"$dir/moto.log" 2>&1 &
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
