package main

import (
	"fmt"
	"time"
)

const latency = 100 * time.Millisecond

func (l *lab) startSandbox() *process {
	return l.start("sandbox", nil, l.trowel, "sandbox", "--listen=127.0.0.1:0",
		"--metrics-listen=127.0.0.1:0", fmt.Sprint("--latency-ms=", latency.Milliseconds()))
}

// cloudRequests counts those to the services whose names match.
func (f *fleet) cloudRequests(services string) (count float64) {
	for _, sandbox := range f.sandboxes {
		count += sandbox.metric(`^trowel_sandbox_requests_total\{service="` + services)
	}
	return count
}
