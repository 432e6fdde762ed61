// Package platformtest holds Trowel to the platform's own code. gardenlet's components drive it,
// machine-controller-manager (MCM) acts on what it writes, and the Go extension swaps places with it.
//
//	gardenlet ──▶ seed (kube-apiserver) ◀── shim ──▶ service ──▶ simulated cloud
//	               ▲                ▲                             ▲
//	              MCM ──▶ vms       └───────── Go extension ──────┘
//
// On metal-stack a stand-in plays firewall-controller-manager, and there is no Go extension.
//
// The TestPackaged tests run the chart, the compose file and the Dockerfile's image, with a chroot for each
// container. They need root, and what `scripts/lab/packaging.sh install` fetched on the PATH.
//
// Every test starts servers of its own on loopback. It needs two variables:
//
//	TROWEL_TEST_BINARY  the trowel program
//	KUBE_TOOLS          the programs that `scripts/lab/kubernetes.sh install` fetched
package platformtest
