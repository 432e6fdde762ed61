package platformtest

import (
	"testing"
	"time"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/controller/healthcheck"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	drifted        = "Drifted"
	rollHeld       = "RollHeld"
	everyNodeReady = v1beta1.ShootEveryNodeReady
)

func TestTrowelsConditionsDisturbNeitherGardenletNorTheGoHealthController(t *testing.T) {
	w := newOpenStackWorld(t, shimWith("--drift-interval", "1s"))
	infrastructure := w.reconcileInfrastructure()
	w.deployControlPlane(1)
	w.reconcileWorker()
	running := w.vms.names()

	// A condition that is False looks like ill health.
	w.awaitCondition(&extensionsv1alpha1.Infrastructure{}, drifted, "False")
	w.run(infrastructure.Wait)

	w.seed.patch(theWorker(), `{"metadata": {"annotations": {"trowel/hold-pools": "main"}}}`)
	w.shoot.nodeGeneration["main"]++
	worker := w.reconcileWorker()
	equal(t, "VMs while the pool is held", running, w.vms.names())
	held := w.awaitCondition(theWorker(), rollHeld, "True")
	atRest := w.awaitCondition(theWorker(), drifted, "False")

	stopHealthController := startGoHealthController(t, w.seed)
	healthy := w.awaitCondition(theWorker(), everyNodeReady, "True")
	equal(t, "RollHeld after a health check", held, w.condition(theWorker(), rollHeld))
	equal(t, "Drifted after a health check", atRest, w.condition(theWorker(), drifted))

	deployment := &machinev1alpha1.MachineDeployment{ObjectMeta: named(deploymentName("spread-z1"))}
	w.seed.patch(deployment, `{"spec": {"revisionHistoryLimit": 3}}`)
	w.awaitCondition(theWorker(), drifted, "True")
	w.run(worker.Wait)
	equal(t, "health beside drift", healthy, w.condition(theWorker(), everyNodeReady))

	// Left running, it would put back a condition that the shim had dropped.
	stopHealthController()
	w.seed.patch(theWorker(), `{"metadata": {"annotations": {"trowel/hold-pools": null}}}`)
	w.reconcileWorker()
	w.awaitCondition(theWorker(), drifted, "False")
	equal(t, "RollHeld after the release", nil, w.condition(theWorker(), rollHeld))
	equal(t, "health after the shim's writes", healthy, w.condition(theWorker(), everyNodeReady))
}

// startGoHealthController runs the checks that stay with the Go extension. The seed doubles as the shoot cluster.
func startGoHealthController(t *testing.T, seed *seed) (stop func()) {
	access, err := clientcmd.LoadFromFile(seed.kubeconfig(seed.config.BearerToken))
	must(t, err)
	must(t, clientcmdapi.FlattenConfig(access))
	kubeconfig, err := clientcmd.Write(*access)
	must(t, err)
	must(t, seed.Create(t.Context(), &corev1.Secret{
		ObjectMeta: named(constants.SecretNameGardener),
		Data:       map[string][]byte{"kubeconfig": kubeconfig},
	}))

	options := healthcheck.DefaultAddOptions
	options.HealthCheckConfig.SyncPeriod.Duration = 10 * time.Second // It is also each check's time limit.
	return startGoControllers(t, seed, func(controllers manager.Manager) {
		must(t, healthcheck.RegisterHealthChecks(t.Context(), controllers, options))
	})
}

func theWorker() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: named(shootName)}
}

func (w *world) condition(of extensionsv1alpha1.Object, name v1beta1.ConditionType) *v1beta1.Condition {
	return helper.GetCondition(get(w.seed, shootName, of).GetExtensionStatus().GetConditions(), name)
}

func (w *world) awaitCondition(
	of extensionsv1alpha1.Object, name v1beta1.ConditionType, status v1beta1.ConditionStatus,
) (found *v1beta1.Condition) {
	w.t.Helper()
	eventually(w.t, string(name)+" is "+string(status), func() bool {
		found = w.condition(of, name)
		return found != nil && found.Status == status
	})
	return found
}
