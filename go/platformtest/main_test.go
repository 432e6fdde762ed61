package platformtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"
)

func TestMain(m *testing.M) {
	for _, name := range []string{binaryVariable, toolsVariable} {
		if value := os.Getenv(name); !filepath.IsAbs(value) {
			fmt.Fprintf(os.Stderr, "%s must be an absolute path, and is %q: run scripts/test\n", name, value)
			os.Exit(1)
		}
	}
	// Gardener hashes the time of a rotation as text in the local zone, and its containers run in UTC.
	time.Local = time.UTC
	// The lab's etcd cannot stream lists.
	os.Setenv("KUBE_FEATURE_WatchListClient", "false")
	// These loggers are global, so they would mix all tests. A failed test prints its own objects.
	klog.SetLogger(logr.Discard())
	controllerlog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}
