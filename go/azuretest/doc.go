// Package azuretest holds the simulated Azure to Azure's own Go SDK, so that the simulator cannot
// come to agree with a mistake in Trowel's client.
//
//	SDK ──https──▶ front ──http──▶ trowel serve --sandbox
//
// Every test starts servers of its own on loopback, and can reach nothing else. TROWEL_TEST_BINARY
// names the trowel program.
package azuretest
