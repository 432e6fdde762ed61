package platformtest

import (
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
)

// gate cuts MCM off from the API servers. Its workers do not stop when told to: they count on the
// process ending, and would go on acting on stale caches.
type gate struct {
	passing sync.RWMutex
}

func (g *gate) before(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return gatedTransport{g, next} })
	return config
}

// close waits for the requests under way. Later ones block for ever, so that nothing spins on errors.
func (g *gate) close() {
	g.passing.Lock()
}

type gatedTransport struct {
	gate *gate
	next http.RoundTripper
}

func (t gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.gate.passing.RLock()
	defer t.gate.passing.RUnlock()
	return t.next.RoundTrip(request)
}
