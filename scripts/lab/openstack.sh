#!/usr/bin/env bash
# A real OpenStack control plane (Keystone, Neutron, Nova API, Octavia and Manila on MariaDB) on 127.0.0.1.
# Debian 12, as root. What is real in it and what is not: docs/development/testing.md.
#
#   openstack.sh install    unpack Debian's packages under $OPENSTACK_PREFIX
#   openstack.sh up DIR     start what is not running; write DIR/env.json and DIR/admin.json
#   openstack.sh down DIR   stop; DIR keeps the data
#
# Keep DIR's path short: it holds a Unix socket.
set -euo pipefail

LAUNCHER=$(cd "$(dirname "$0")" && pwd)/openstack.py
PREFIX=${OPENSTACK_PREFIX:-/opt/openstack-lab}
BASE=${OPENSTACK_BASE_PORT:-10000}
TOKEN_SECONDS=${OPENSTACK_TOKEN_SECONDS:-3600}
POLICY=${OPENSTACK_POLICY:-open} # or 'stock': members can neither see nor choose a floating subnet, nor set SNAT
KEYSTONE=$((BASE + 5000)) NOVA=$((BASE + 8774)) NEUTRON=$((BASE + 9696)) OCTAVIA=$((BASE + 9876)) MANILA=$((BASE + 8786))
AUTH_URL=http://127.0.0.1:$KEYSTONE/v3
# An empty environment, so that no proxy or OS_* variable can redirect a server.
CLEAN=(env -i "PATH=$PREFIX/usr/bin:$PREFIX/usr/sbin:/usr/bin:/bin" LANG=C.UTF-8 EVENTLET_NO_GREENDNS=yes
  "LD_LIBRARY_PATH=$PREFIX/usr/lib/$(uname -m)-linux-gnu:$PREFIX/lib/$(uname -m)-linux-gnu")
PACKAGES=(python3-{keystone,neutron,nova,octavia,manila} mariadb-{server,client}-core)

is_installed() { grep -qsxF "${PACKAGES[*]}" "$PREFIX/.installed"; }
die() { echo "openstack.sh: $*" >&2; exit 1; }

# Unpacked, not installed: no debconf, no service start, and no systemd or iSCSI on the host.
install() {
  is_installed && return
  apt-get update -qq
  [[ -x /usr/bin/python3 ]] || DEBIAN_FRONTEND=noninteractive apt-get install -qqy python3
  mkdir -p "$PREFIX/debs" && cd "$PREFIX/debs"
  apt-get install -s --no-install-recommends "${PACKAGES[@]}" |
    awk '/^Inst/ {print $2}' |
    xargs apt-get -qq -o APT::Sandbox::User=root download neutron-common nova-common manila-common mariadb-server
  for deb in *.deb; do dpkg -x "$deb" "$PREFIX"; done
  cd "$PREFIX" && rm -r debs && echo "${PACKAGES[*]}" >.installed
}

db() { echo "mysql+pymysql://root@localhost/$1?charset=utf8&unix_socket=$DIR/mariadb.sock"; }

write_config() {
  local common="[DEFAULT]
host = lab
state_path = $DIR
transport_url = fake:/
[oslo_messaging_notifications]
driver = noop
[oslo_concurrency]
lock_path = $DIR/locks"
  local authtoken="[keystone_authtoken]
www_authenticate_uri = $AUTH_URL
auth_url = $AUTH_URL
interface = public
auth_type = password
username = admin
password = admin-password
project_name = admin
user_domain_id = default
project_domain_id = default
token_cache_time = -1"
  cat >keystone.conf <<CONF
$common
[database]
connection = $(db keystone)
[cache]
backend = dogpile.cache.memory
[identity]
password_hash_rounds = 4
[token]
expiration = $TOKEN_SECONDS
[fernet_tokens]
key_repository = $DIR/keys
[fernet_receipts]
key_repository = $DIR/keys
[credential]
key_repository = $DIR/keys
CONF
  cat >neutron.conf <<CONF
$common
$authtoken
[DEFAULT]
api_paste_config = $PREFIX/usr/share/neutron-common/api-paste.ini
core_plugin = ml2
service_plugins = router
dhcp_agent_notification = false
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
[database]
connection = $(db neutron)
[ml2]
type_drivers = vxlan
tenant_network_types = vxlan
extension_drivers = port_security
[ml2_type_vxlan]
vni_ranges = 1:2000
[quotas]
$(printf 'quota_%s = 1000\n' network subnet router floatingip security_group)
$(printf 'quota_%s = 10000\n' port security_group_rule)
CONF
  local who=role:admin
  [[ $POLICY == open ]] && who=role:member
  printf "\"%s\": $who\n" {create,update}_router:external_gateway_info:{enable_snat,external_fixed_ips} >policy.yaml
  cat >nova.conf <<CONF
$common
$authtoken
[api_database]
connection = $(db nova_api)
[database]
connection = $(db nova_cell0)
[quota]
key_pairs = 1000
server_groups = 1000
CONF
  cat >octavia.conf <<CONF
$common
$authtoken
${authtoken/keystone_authtoken/service_auth}
[database]
connection = $(db octavia)
[oslo_messaging]
topic = octavia
[neutron]
endpoint = http://127.0.0.1:$NEUTRON/
[certificates]
cert_manager = local_cert_manager
ca_certificate = $DIR/amphora-ca.crt
ca_private_key = $DIR/amphora-ca.key
[controller_worker]
client_ca = $DIR/amphora-ca.crt
amphora_driver = amphora_noop_driver
compute_driver = compute_noop_driver
network_driver = network_noop_driver
image_driver = image_noop_driver
amp_active_wait_sec = 1
CONF
  cat >manila.conf <<CONF
$common
$authtoken
[DEFAULT]
api_paste_config = $PREFIX/usr/share/manila-common/api-paste.ini
default_share_type = default
enabled_share_backends = dummy
periodic_interval = 5
periodic_fuzzy_delay = 0
[database]
connection = $(db manila)
[dummy]
share_driver = manila.tests.share.drivers.dummy.DummyDriver
driver_handles_share_servers = true
dummy_driver_default_driver_method_delay = 0
network_api_class = manila.network.standalone_network_plugin.StandaloneNetworkPlugin
standalone_network_plugin_gateway = 10.254.0.1
standalone_network_plugin_mask = 16
admin_network_config_group = dummy_admin
[dummy_admin]
network_api_class = manila.network.standalone_network_plugin.StandaloneNetworkPlugin
standalone_network_plugin_gateway = 10.253.0.1
standalone_network_plugin_mask = 16
CONF
}

alive() { [[ -s $1.pid ]] && grep -qsF "$DIR/" "/proc/$(<"$1.pid")/cmdline"; }
run() { "${CLEAN[@]}" /usr/bin/python3 -W ignore "$DIR/run.py" "$PREFIX" "$@" >>setup.log 2>&1 || die "$1 failed: see $DIR/setup.log"; }
sql() { "${CLEAN[@]}" mariadb --no-defaults --socket="$DIR/mariadb.sock" -e "$1"; }
listening() { : <>"/dev/tcp/127.0.0.1/$1"; }

start() { # NAME COMMAND...
  alive "$1" && return
  setsid "${CLEAN[@]}" "${@:2}" </dev/null >>"$1.log" 2>&1 &
  echo $! >"$1.pid"
}

await() { # NAME CHECK...
  for _ in {1..600}; do
    sleep 0.2
    alive "$1" || die "$1 stopped: see $DIR/$1.log"
    "${@:2}" &>/dev/null && return
  done
  die "$1 did not answer: see $DIR/$1.log"
}

serve() { # NAME PORT
  alive "$1" || ! listening "$2" 2>/dev/null || die "port $2 is taken: set OPENSTACK_BASE_PORT"
  start "$1" /usr/bin/python3 -W ignore "$DIR/run.py" "$PREFIX" "$@"
  await "$1" listening "$2"
}

# Each service makes its schema once, then starts its server.
keystone() {
  if [[ ! -e keystone.done ]]; then
    run keystone-manage db_sync
    run keystone-manage fernet_setup --keystone-user root --keystone-group root
    run keystone-manage bootstrap --bootstrap-password admin-password \
      --bootstrap-region-id RegionOne --bootstrap-public-url "$AUTH_URL"
    touch keystone.done
  fi
  serve keystone $KEYSTONE
}

nova() {
  if [[ ! -e nova.done ]]; then
    run nova-manage api_db sync
    run nova-manage db sync --local_cell
    run nova-manage cell_v2 map_cell0 --database_connection "$(db nova_cell0)"
    touch nova.done
  fi
  serve nova $NOVA
}

neutron() {
  if [[ ! -e neutron.done ]]; then
    run neutron-manage upgrade heads
    # In place of the absent agents: a router's ports turn ACTIVE within a second.
    sql "CREATE OR REPLACE EVENT neutron.ports_up ON SCHEDULE EVERY 1 SECOND DO
         UPDATE neutron.ports SET status = 'ACTIVE' WHERE status = 'DOWN' AND device_owner LIKE 'network:router%'"
    touch neutron.done
  fi
  serve neutron $NEUTRON
}

octavia() {
  if [[ ! -e octavia.done ]]; then
    run octavia-manage upgrade head
    # Octavia signs a certificate for each amphora, even for one that is never started.
    openssl req -x509 -subj /CN=amphora -newkey rsa:2048 -noenc -keyout amphora-ca.key -out amphora-ca.crt 2>>setup.log
    touch octavia.done
  fi
  serve octavia $OCTAVIA
}

manila() {
  if [[ ! -e manila.done ]]; then
    run manila-manage db sync
    touch manila.done
  fi
  serve manila $MANILA
}

up() {
  is_installed || die "run 'install' first"
  [[ -e base-port ]] || echo "$BASE" >base-port
  [[ $(<base-port) == "$BASE" ]] || die "$DIR was made with OPENSTACK_BASE_PORT=$(<base-port)"
  cp "$LAUNCHER" run.py # Under DIR, by which `alive` tells our processes from others.
  write_config
  local options=(--no-defaults --basedir="$PREFIX/usr" --datadir="$DIR/db" --innodb-log-file-size=16M
    --innodb-flush-log-at-trx-commit=0 --debug-no-sync --character-set-server=utf8)
  [[ -d db ]] || "${CLEAN[@]}" mariadb-install-db "${options[@]}" --skip-name-resolve --skip-test-db >>setup.log 2>&1 ||
    die "mariadb-install-db failed: see $DIR/setup.log"
  start mariadb mariadbd "${options[@]}" --user=root --skip-networking --socket="$DIR/mariadb.sock" --event-scheduler=ON
  await mariadb sql "$(printf 'CREATE DATABASE IF NOT EXISTS %s;' keystone neutron nova_api nova_cell0 octavia manila)"
  local jobs=() job failed=0
  for job in keystone nova neutron octavia manila; do $job & jobs+=($!); done
  for job in "${jobs[@]}"; do wait "$job" || failed=1; done
  ((failed == 0)) || exit 1
  run populate "$AUTH_URL" $NOVA $NEUTRON $OCTAVIA $MANILA "$POLICY"
  echo "$DIR/env.json"
}

down() {
  for name in manila octavia nova neutron keystone mariadb; do
    alive $name && kill "$(<$name.pid)"
    for _ in {1..150}; do alive $name || break; sleep 0.2; done
    alive $name && kill -9 "$(<$name.pid)"
    rm -f $name.pid
  done
}

case ${1:-}:$# in
install:1) install ;;
up:2 | down:2) mkdir -p "$2" && cd "$2" && DIR=$(pwd -P) && "$1" ;;
*) die "usage: install | up DIR | down DIR" ;;
esac
