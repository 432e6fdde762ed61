package platformtest

import (
	"context"
	"fmt"

	"github.com/Masterminds/semver/v3"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	manageroptions "github.com/gardener/machine-controller-manager/cmd/machine-controller-manager/app/options"
	machineclient "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned"
	machineinformers "github.com/gardener/machine-controller-manager/pkg/client/informers/externalversions"
	"github.com/gardener/machine-controller-manager/pkg/controller"
	provideroptions "github.com/gardener/machine-controller-manager/pkg/util/provider/app/options"
	provider "github.com/gardener/machine-controller-manager/pkg/util/provider/machinecontroller"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machineutils"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const mcmName = constants.DeploymentNameMachineControllerManager

// MCM registers its metrics globally whenever it starts, and panics the second time.
type forgetfulRegisterer struct{ prometheus.Registerer }

func (forgetfulRegisterer) MustRegister(...prometheus.Collector) {}

func init() {
	prometheus.DefaultRegisterer = forgetfulRegisterer{prometheus.DefaultRegisterer}
}

// mcm runs the real controllers while their Deployment has a replica, as a seed's kubelet would.
type mcm struct {
	seed *seed
	vms  *vms
	// halt stops the controllers, whatever their Deployment says, until resume.
	halt func()
}

func deployMCM(seed *seed, vms *vms, replicas int32) *mcm {
	seed.deploy(mcmName, replicas)
	m := &mcm{seed: seed, vms: vms}
	m.resume()
	return m
}

func (m *mcm) resume() {
	m.halt = background(m.seed.t, func(ctx context.Context) {
		for m.awaitReplicas(ctx, 1) {
			if err := m.runUntil(func() { m.awaitReplicas(ctx, 0) }); err != nil {
				m.seed.t.Errorf("starting MCM: %v", err)
				return
			}
		}
	})
}

func (m *mcm) replicas() int32 {
	return *get(m.seed, mcmName, &appsv1.Deployment{}).Spec.Replicas
}

func (m *mcm) scale(replicas int32) {
	m.seed.patch(&appsv1.Deployment{ObjectMeta: named(mcmName)}, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}

// awaitReplicas returns false if the context ends first.
func (m *mcm) awaitReplicas(ctx context.Context, replicas int32) bool {
	return nil == wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		deployment := &appsv1.Deployment{ObjectMeta: named(mcmName)}
		err := m.seed.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)
		return err == nil && *deployment.Spec.Replicas == replicas, nil
	})
}

// runUntil runs both of MCM's containers, with their default settings, until end returns.
func (m *mcm) runUntil(end func()) error {
	var network gate
	defer network.close()
	machines := machineclient.NewForConfigOrDie(network.before(m.seed.config))
	control := kubernetes.NewForConfigOrDie(network.before(m.seed.config))
	target := kubernetes.NewForConfigOrDie(network.before(m.vms.nodes.cluster.config))
	events := &record.FakeRecorder{}

	// The two change cached objects in place, so they cannot share informers.
	newInformers := func() (machineinformers.SharedInformerFactory, informers.SharedInformerFactory) {
		return machineinformers.NewSharedInformerFactory(machines, 0), informers.NewSharedInformerFactory(target, 0)
	}

	managerMachines, managerTarget := newInformers()
	kinds, managerDefaults := managerMachines.Machine().V1alpha1(), manageroptions.NewMCMServer()
	managerClient := cachedCreation{machines.MachineV1alpha1(), kinds.Machines().Lister()}
	manager, err := controller.NewController(namespace, managerClient, control, target, managerTarget,
		kinds.Machines(), kinds.MachineSets(), kinds.MachineDeployments(), events,
		managerDefaults.SafetyOptions, managerDefaults.AutoscalerScaleDownAnnotationDuringRollout)
	if err != nil {
		return err
	}

	sidecarMachines, sidecarTarget := newInformers()
	secrets := informers.NewSharedInformerFactoryWithOptions(control, 0, informers.WithNamespace(namespace))
	kinds, sidecarDefaults := sidecarMachines.Machine().V1alpha1(), provideroptions.NewMCServer()
	sidecar, err := provider.NewController(namespace, machines.MachineV1alpha1(), control, target, m.vms, sidecarTarget,
		secrets.Core().V1().Secrets(), kinds.MachineClasses(), kinds.Machines(), events,
		sidecarDefaults.SafetyOptions, sidecarDefaults.NodeConditions, "", semver.MustParse("1.34.0"), machineutils.ShortRetry)
	if err != nil {
		return err
	}

	stop := make(chan struct{})
	defer close(stop)
	for _, factory := range []interface{ Start(<-chan struct{}) }{managerMachines, managerTarget, sidecarMachines, sidecarTarget, secrets} {
		factory.Start(stop)
	}
	const workers = 5
	go manager.Run(workers, stop)
	go sidecar.Run(workers, stop)
	end()
	return nil
}
