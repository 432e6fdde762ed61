package platformtest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

const (
	// nodeAddress is where pods and containers reach the node of scripts/lab/node.sh, and so the tests.
	nodeAddress = "10.244.0.1"
	// scripts/test builds these images.
	imageRepository = "localhost/trowel"
	currentTag      = "current"
	releasedTag     = "released"
)

var installKubermaticsCRDs sync.Once

// nodeSeed is the node's own cluster, with the CRDs of both platforms.
func nodeSeed(t *testing.T) *seed {
	// KUBECONFIG alone could name somebody's real cluster.
	if host, _ := os.Hostname(); host != os.Getenv("NODE_NAME") {
		t.Fatal("this test must run on the node of scripts/lab/node.sh: run scripts/test")
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(os.Getenv("NODE_DIR"), "run/kubeconfig"))
	must(t, err)
	config.QPS = -1
	// The file also has stand-ins for Gardener's, which the real ones then replace.
	installKubermaticsCRDs.Do(func() {
		run(t, "kubectl", "apply", "--server-side", "--force-conflicts", "--filename", repository+"/tests/data/crds.yaml")
	})
	return seedOn(t, config)
}

// serveOnNode returns the host and port of a server that pods can reach.
func serveOnNode(t *testing.T, handler http.Handler) (address string) {
	listener, err := net.Listen("tcp", nodeAddress+":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

// sandbox is the simulated clouds, behind a proxy that counts and delays the requests.
type sandbox struct {
	cloud
	address string
	writes  atomic.Int64
	latency atomic.Int64
}

func startSandbox(t *testing.T) *sandbox {
	target, err := url.Parse(startTrowel(t, "sandbox", "--listen=127.0.0.1:0").said(`simulating OpenStack at (http://[^/]+)/`))
	must(t, err)
	// It passes the Host on, so the catalog leads back here.
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(reply http.ResponseWriter, _ *http.Request, _ error) { reply.WriteHeader(http.StatusBadGateway) }
	s := &sandbox{}
	s.address = serveOnNode(t, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "/auth/tokens") {
			s.writes.Add(1)
		}
		time.Sleep(time.Duration(s.latency.Load()))
		proxy.ServeHTTP(reply, request)
	}))
	s.cloud = logIn(t, target.String(), sandboxCredentials(target.String()))
	return s
}

func (s *sandbox) delay(latency time.Duration) {
	s.latency.Store(int64(latency))
}
