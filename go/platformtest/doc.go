// Package platformtest holds Trowel to the platform's own code. gardenlet's components drive it,
// machine-controller-manager (MCM) acts on what it writes, and the Go extension swaps places with it.
//
//	gardenlet ──▶ seed (kube-apiserver) ◀── shim ──▶ service ──▶ simulated cloud
//	               ▲                ▲                             ▲
//	              MCM ──▶ vms       └───────── Go extension ──────┘
//
// On metal-stack a stand-in plays firewall-controller-manager, and there is no Go extension.
//
// The TestPackaged tests check the chart without running it. They need what `scripts/lab/packaging.sh install` fetched
// on the PATH. The TestPods tests run it, and the compose file, in real containers. They take turns at one cluster, and
// must run on its node, with `go test -exec "scripts/lab/node.sh exec"`.
//
// Every other test starts servers of its own on loopback. All need two variables:
//
//	TROWEL_TEST_BINARY  the trowel program
//	KUBE_TOOLS          the programs that `scripts/lab/kubernetes.sh install` fetched
package platformtest
