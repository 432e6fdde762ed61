#!/usr/bin/env bash
# A real etcd and kube-apiserver on 127.0.0.1, for tests. No controller or kubelet runs.
#
#   kubernetes.sh install DIR   put the programs in DIR/tools (needs micromamba)
#   kubernetes.sh up DIR        start an empty cluster and write DIR/kubeconfig
#   kubernetes.sh restart DIR   kill the API server and start it again, with the same data
#   kubernetes.sh down DIR      stop it; the logs stay in DIR/run until the next `up`
#
#   KUBE_TOOLS        where the programs are, to share one install (DIR/tools)
#   KUBE_PORT         API server port (16443)
#   ETCD_PORT         etcd client port (12379)
#   ETCD_PEER_PORT    etcd peer port (12380)
#   KUBE_CONTROLLERS  1: also collect garbage and finalise namespaces (0)
#   KUBE_AUDIT        1: log requests, without bodies, to DIR/run/audit.log (0)
set -euo pipefail

usage() { echo "usage: $0 install|up|restart|down DIR" >&2; exit 2; }
[ $# -eq 2 ] || usage
mkdir -p "$2"
dir=$(cd "$2" && pwd)
run=$dir/run
tools=${KUBE_TOOLS:-$dir/tools}
port=${KUBE_PORT:-16443}
etcd=http://127.0.0.1:${ETCD_PORT:-12379}
peer=http://127.0.0.1:${ETCD_PEER_PORT:-12380}

kubectl() { "$tools/bin/kubectl" --kubeconfig "$dir/kubeconfig" --cache-dir "$run/cache" "$@"; }

# Each program holds a lock on its pid file for life, so a stale pid is never signalled.
start() {
  printf '%s\n' "${@:2}" >"$run/$1.args"
  {
    flock 9
    "$tools/bin/$1" "${@:2}" </dev/null >"$run/$1.log" 2>&1 &
    echo $! >&9
    disown
  } 9>"$run/$1.pid"
}

alive() { [ -f "$run/$1.pid" ] && ! flock -n "$run/$1.pid" true; }

stop() {
  for name in "$@"; do
    alive "$name" || continue
    # A test needs nothing that a graceful stop would save.
    kill -KILL "$(cat "$run/$name.pid")" || true
    flock "$run/$name.pid" true
  done
}

down() { stop kube-controller-manager kube-apiserver etcd; }

await() {
  until kubectl --request-timeout 5s get --raw /readyz >/dev/null 2>&1 && alive etcd; do
    sleep 0.5
    if [ $SECONDS -gt 180 ] || ! alive etcd || ! alive kube-apiserver; then
      echo "the cluster did not start" >&2
      tail -n 5 "$run/etcd.log" "$run/kube-apiserver.log" >&2
      down
      exit 1
    fi
  done
}

restart() {
  mapfile -t args <"$run/kube-apiserver.args"
  stop kube-apiserver
  start kube-apiserver "${args[@]}"
  await
}

up() {
  down
  rm -rf "$run"
  umask 077
  mkdir "$run"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$run/tokens.csv"
  openssl genrsa -out "$run/sa.key" 2048 2>/dev/null
  cat >"$dir/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
users: [{name: admin, user: {token: "$token"}}]
clusters:
- name: lab
  cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$run/certs/apiserver.crt"}
END
  audit=()
  if [ "${KUBE_AUDIT:-0}" = 1 ]; then
    printf '%s\n' 'apiVersion: audit.k8s.io/v1' 'kind: Policy' 'omitStages: [RequestReceived]' \
      'rules: [{level: None, users: ["system:apiserver"]}, {level: Metadata}]' >"$run/audit.yaml"
    audit=(--audit-policy-file "$run/audit.yaml" --audit-log-path "$run/audit.log")
  fi

  start etcd --data-dir "$run/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  start kube-apiserver --etcd-servers "$etcd" --bind-address 127.0.0.1 --secure-port "$port" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$run/certs" \
    --authorization-mode RBAC --token-auth-file "$run/tokens.csv" \
    --service-account-issuer "https://127.0.0.1:$port" --service-cluster-ip-range 10.0.0.0/24 \
    --service-account-key-file "$run/sa.key" --service-account-signing-key-file "$run/sa.key" \
    --disable-admission-plugins ServiceAccount "${audit[@]}"
  await

  if [ "${KUBE_CONTROLLERS:-0}" = 1 ]; then
    start kube-controller-manager --kubeconfig "$dir/kubeconfig" --secure-port 0 \
      --leader-elect=false --controllers garbagecollector,namespace
  fi
  echo "export KUBECONFIG=$dir/kubeconfig"
}

case $1 in
  install)
    [ -x "$tools/bin/kube-apiserver" ] || micromamba create -q -y -p "$tools" -c conda-forge \
      kubernetes-server=1.34 kubernetes-client=1.34 etcd grpcurl ;;
  up | restart | down) "$1" ;;
  *) usage ;;
esac
