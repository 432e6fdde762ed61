// Package platformtest holds Trowel to the platform's own code. gardenlet's components drive it,
// machine-controller-manager (MCM) acts on what it writes, and the Go extension swaps places with it.
//
//	gardenlet ──▶ seed (kube-apiserver) ◀── shim ──▶ service ──▶ simulated OpenStack
//	               ▲                ▲                             ▲
//	              MCM ──▶ vms       └───────── Go extension ──────┘
//
// Every test starts servers of its own on loopback. It needs two variables:
//
//	TROWEL_TEST_BINARY  the trowel program
//	KUBE_TOOLS          the programs that `scripts/lab/kubernetes.sh install` fetched
package platformtest
