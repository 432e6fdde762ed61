#!/usr/bin/env bash
# The programs that check the chart and the alerts.
#
#   packaging.sh install DIR   put helm and promtool in DIR/bin (needs micromamba, and apt as root)
set -euo pipefail
[[ $# == 2 && $1 == install ]] || { echo "usage: $0 install DIR" >&2; exit 2; }

[[ -x $2/bin/helm ]] || micromamba create -q -y -p "$2" -c conda-forge kubernetes-helm=4
[[ -x $2/bin/promtool ]] && exit
# conda-forge's Prometheus comes without promtool. Installing Debian's would start a server.
cd "$2"
apt-get update -qq
apt-get -qq -o APT::Sandbox::User=root download prometheus
dpkg --fsys-tarfile prometheus_*.deb | tar -x --strip-components 2 ./usr/bin/promtool
rm prometheus_*.deb
