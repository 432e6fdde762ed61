package azuretest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var program = os.Getenv("TROWEL_TEST_BINARY")

func TestMain(m *testing.M) {
	if !filepath.IsAbs(program) {
		fmt.Fprintf(os.Stderr, "TROWEL_TEST_BINARY must be an absolute path, and is %q: run scripts/test\n", program)
		os.Exit(1)
	}
	// Trowel would take flags from it, and the SDK a region, which it may look up with a client of its own.
	os.Clearenv()
	os.Exit(m.Run())
}

// startSandbox returns the URL of the simulated Azure.
func startSandbox(t *testing.T) *url.URL {
	command := exec.CommandContext(t.Context(), program, "serve", "--sandbox", "--listen", "127.0.0.1:0", "--sandbox-listen", "127.0.0.1:0")
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // A panic skips the clean-up.
	log := try(command.StderrPipe()).must(t)
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })

	announcement := regexp.MustCompile(`simulating .*?(http://[^/]+)/`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := announcement.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, log) // A full pipe would block the process.
			return try(url.Parse(match[1] + "/azure")).must(t)
		}
		t.Log(lines.Text())
	}
	t.Fatal("trowel exited without starting the sandbox")
	return nil
}

// startFront gives the sandbox what the SDK insists on: https, and no prefix before the tenant or
// the subscription. It changes nothing but URLs. Its client reaches only loopback.
func startFront(t *testing.T, sandbox *url.URL) (origin string, client *http.Client) {
	front := httptest.NewUnstartedServer(nil)
	origin = "https://" + front.Listener.Addr().String()
	outward := strings.NewReplacer(sandbox.String(), origin)
	front.Config.Handler = &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: dialLoopback},
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(sandbox) },
		ModifyResponse: func(response *http.Response) error {
			for _, values := range response.Header {
				values[0] = outward.Replace(values[0])
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			response.Body = io.NopCloser(strings.NewReader(outward.Replace(string(body))))
			response.Header.Del("Content-Length")
			return err
		},
	}
	front.StartTLS()
	t.Cleanup(front.Close)
	client = front.Client()
	client.Transport.(*http.Transport).DialContext = dialLoopback
	return origin, client
}

// dialLoopback refuses names too, so that not even a look-up leaves the machine.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
