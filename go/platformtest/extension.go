package platformtest

import (
	"context"
	"testing"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack/helper"
	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack/install"
	"github.com/gardener/gardener-extension-provider-openstack/pkg/controller/infrastructure"
	"github.com/gardener/gardener-extension-provider-openstack/pkg/controller/worker"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// startGoExtension runs the two controllers that Trowel replaces.
func startGoExtension(t *testing.T, seed *seed, _ service) (stop func()) {
	return startGoControllers(t, seed, func(controllers manager.Manager) {
		must(t, infrastructure.AddToManagerWithOptions(t.Context(), controllers, infrastructure.AddOptions{}))
		must(t, worker.AddToManagerWithOptions(t.Context(), controllers, worker.AddOptions{}))
	})
}

// startGoControllers runs those of the Go extension's controllers that add registers.
func startGoControllers(t *testing.T, seed *seed, add func(manager.Manager)) (stop func()) {
	scheme := runtime.NewScheme()
	must(t, extensionscontroller.AddToScheme(scheme))
	must(t, install.AddToScheme(scheme))
	must(t, machinev1alpha1.AddToScheme(scheme))
	controllers, err := manager.New(seed.config, manager.Options{
		Scheme:     scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)}, // Names are per process, and tests share one.
	})
	must(t, err)
	add(controllers)
	return background(t, func(ctx context.Context) {
		if err := controllers.Start(ctx); err != nil && ctx.Err() == nil {
			t.Errorf("the Go extension stopped: %v", err)
		}
	})
}

// decodeStrictly fails on a field that the Go extension does not know, as its controllers do.
func decodeStrictly[O runtime.Object](t *testing.T, raw *runtime.RawExtension, into O) O {
	t.Helper()
	if raw == nil {
		t.Fatalf("there is no %T", into)
	}
	decoder := serializer.NewCodecFactory(helper.Scheme, serializer.EnableStrict).UniversalDecoder()
	must(t, runtime.DecodeInto(decoder, raw.Raw, into))
	return into
}
