package platformtest

import (
	"context"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component"
	"github.com/gardener/gardener/pkg/component/extensions/infrastructure"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/gardener/gardener/pkg/extensions"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Nobody holds the private half.
	sshPublicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFkyPAa5v/w2IpSl1npAxAs6ou9uryF2BuURTJYUvZlA"
	userData     = "#!/bin/sh\necho join\n"
	// A lastError ends a wait that is older than this. gardenlet itself is more lenient.
	severeAfter = 5 * time.Second
)

// gardenlet calls gardenlet's own components on one seed, in the order of its flows.
type gardenlet struct {
	t     *testing.T
	seed  *seed
	shoot *shoot
}

// newGardenlet prepares the shoot's namespace.
func newGardenlet(t *testing.T, seed *seed, shoot *shoot) *gardenlet {
	role := map[string]string{constants.GardenRole: constants.GardenRoleShoot}
	must(t, seed.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: role}}))
	must(t, seed.Create(t.Context(), &corev1.Secret{
		ObjectMeta: named(constants.SecretNameCloudProvider),
		Data:       shoot.credentials,
	}))
	must(t, seed.Create(t.Context(), &corev1.Secret{
		ObjectMeta: named("user-data"),
		StringData: map[string]string{extensionsv1alpha1.OperatingSystemConfigSecretDataKey: userData},
	}))
	return &gardenlet{t: t, seed: seed, shoot: shoot}
}

// run syncs the Cluster, as each of gardenlet's flows does first, and then takes the steps.
func (g *gardenlet) run(steps ...func(context.Context) error) {
	g.t.Helper()
	ctx := g.t.Context()
	must(g.t, extensions.SyncClusterResourceToSeed(ctx, g.seed, namespace, &g.shoot.Shoot, &g.shoot.profile, &gardencorev1beta1.Seed{}))
	for _, step := range steps {
		must(g.t, step(ctx))
	}
}

func (g *gardenlet) infrastructure() infrastructure.Interface {
	return infrastructure.New(logr.Discard(), g.seed, &infrastructure.Values{
		Namespace:         namespace,
		Name:              shootName,
		Type:              g.shoot.Spec.Provider.Type,
		ProviderConfig:    g.shoot.Spec.Provider.InfrastructureConfig,
		Region:            g.shoot.Spec.Region,
		SSHPublicKey:      []byte(sshPublicKey),
		AnnotateOperation: true,
	}, pollInterval, severeAfter, patience)
}

func (g *gardenlet) worker() worker.Interface {
	configs := map[string]*operatingsystemconfig.OperatingSystemConfigs{}
	for _, pool := range g.shoot.Spec.Provider.Workers {
		configs[pool.Name] = &operatingsystemconfig.OperatingSystemConfigs{Init: operatingsystemconfig.Data{
			GardenerNodeAgentSecretName: g.shoot.nodeAgentSecretName(pool.Name),
			SecretName:                  new("user-data"),
		}}
	}
	return worker.New(logr.Discard(), g.seed, &worker.Values{
		Namespace:                    namespace,
		Name:                         shootName,
		Type:                         g.shoot.Spec.Provider.Type,
		Region:                       g.shoot.Spec.Region,
		Workers:                      g.shoot.Spec.Provider.Workers,
		KubernetesVersion:            semver.MustParse(g.shoot.Spec.Kubernetes.Version),
		KubeletConfig:                g.shoot.Spec.Kubernetes.Kubelet,
		MachineTypes:                 g.shoot.profile.Spec.MachineTypes,
		NodeLocalDNSEnabled:          g.shoot.hasNodeLocalDNS(),
		SSHPublicKey:                 []byte(sshPublicKey),
		InfrastructureProviderStatus: g.infrastructureStatus().ProviderStatus,

		WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}, pollInterval, severeAfter, patience)
}

func (g *gardenlet) infrastructureStatus() extensionsv1alpha1.InfrastructureStatus {
	return get(g.seed, shootName, &extensionsv1alpha1.Infrastructure{}).Status
}

func (g *gardenlet) workerStatus() extensionsv1alpha1.WorkerStatus {
	return get(g.seed, shootName, &extensionsv1alpha1.Worker{}).Status
}

// reconcileInfrastructure also gives a Shoot without a node CIDR the one that the extension chose.
func (g *gardenlet) reconcileInfrastructure() infrastructure.Interface {
	g.t.Helper()
	c := g.infrastructure()
	g.run(c.Deploy, c.Wait)
	if networking, found := g.shoot.Spec.Networking, c.NodesCIDRs(); networking.Nodes == nil && len(found) > 0 {
		networking.Nodes = &found[0]
	}
	return c
}

func (g *gardenlet) reconcileWorker() worker.Interface {
	g.t.Helper()
	c := g.worker()
	if g.shoot.wantsHibernation() {
		g.run(c.Deploy, c.Wait)
	} else {
		g.run(c.Deploy, c.WaitUntilWorkerStatusMachineDeploymentsUpdated, c.Wait)
	}
	g.shoot.Status.IsHibernated = g.shoot.wantsHibernation()
	return c
}

func (g *gardenlet) destroy(deployed component.DeployWaiter) {
	g.t.Helper()
	g.run(deployed.Destroy, deployed.WaitCleanup)
}
