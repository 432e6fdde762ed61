package platformtest

import (
	"encoding/json"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/metal-stack/metal-go/api/models"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	shootUID    = "6f1d3c52-8a47-4b1e-9c30-5d2e7a9b4f18" // As in testdata/metal/plain.yaml.
	clusterKey  = "cluster.metal-stack.io/id"
	clusterTag  = clusterKey + "=" + shootUID
	egressTag   = clusterKey + "/egress=" + shootUID
	webhookName = fcmName + "-" + namespace
)

type metalWorld struct {
	*world
	metal *metalAPI
	fcm   *fcm
	// untouched is the project's inventory before the shoot.
	untouched map[string]any
}

func newMetalWorld(t *testing.T, start extension) *metalWorld {
	t.Parallel()
	service := startService(t, "--metal-config", "testdata/metal/controller-config.yaml")
	w := &metalWorld{metal: connectToMetal(t, service)}
	w.untouched = w.metal.inventory()
	w.world = newWorld(t, service, platform{
		name:        "metal",
		url:         w.metal.url,
		credentials: map[string][]byte{"metalAPIHMac": []byte(metalKey)},
		startSeed: func() *seed {
			seed := startSeed(t)
			seed.installFirewallCRDs()
			seed.collectGarbage() // Without it, deleting a Firewall's owner the wrong way would do no harm.
			return seed
		},
		driverNeeds: []string{"metalAPIHMac", "metalAPIURL"},
		readClass: func(providerSpec []byte) (vm, error) {
			var class struct{ Partition, Image, Network string }
			err := json.Unmarshal(providerSpec, &class)
			return vm{AvailabilityZone: class.Partition, ImageID: class.Image, NetworkID: class.Network}, err
		},
		deployControlPlane: w.deployFCM,
	}, start)
	w.maintenanceIn(6 * time.Hour)
	return w
}

// maintenanceIn opens a window of three hours. A Shoot without one is always in maintenance.
func (w *metalWorld) maintenanceIn(delay time.Duration) {
	const layout = "150405-0700"
	begin := time.Now().Add(delay)
	w.shoot.Spec.Maintenance = &gardencorev1beta1.Maintenance{TimeWindow: &gardencorev1beta1.MaintenanceTimeWindow{
		Begin: begin.Format(layout), End: begin.Add(3 * time.Hour).Format(layout),
	}}
}

// deployFCM also creates the SSH key, which gardenlet has by then.
func (w *metalWorld) deployFCM(seed *seed) {
	key := &corev1.Secret{ObjectMeta: named("ssh-keypair-0a1b2c3d"), StringData: map[string]string{"id_rsa.pub": sshPublicKey}}
	key.Labels = map[string]string{
		"name": "ssh-keypair", "managed-by": "secrets-manager", "manager-identity": "gardenlet", "issued-at-time": "1767323045",
	}
	for _, object := range []client.Object{
		key,
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhookName}},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhookName}},
	} {
		must(w.t, seed.Create(w.t.Context(), object))
	}
	w.fcm = &fcm{seed: seed, metal: w.metal}
	w.fcm.resume()
	seed.patchStatus(seed.deploy(fcmName, 1), `{"status": {"replicas": 1, "readyReplicas": 1}}`)
}

func (w *metalWorld) nodeNetwork() *models.V1NetworkResponse {
	w.t.Helper()
	found := w.metal.networks(models.V1NetworkFindRequest{Labels: map[string]string{clusterKey: shootUID}})
	equal(w.t, "number of node networks", 1, len(found))
	return found[0]
}

// awaitFirewall returns the name of the one running Firewall, once its set has it and there is no other.
// A ready Worker promises nothing about it.
func (w *metalWorld) awaitFirewall(image string) (name string) {
	w.t.Helper()
	eventually(w.t, "one firewall runs "+image, func() bool {
		all := w.seed.objects(firewalls.list())
		if len(all) != 1 || len(w.seed.objects(firewallSets.list())) != 1 || len(w.infrastructureStatus().EgressCIDRs) == 0 {
			return false
		}
		firewall := all[0].(*unstructured.Unstructured)
		name = firewall.GetName()
		return metav1.GetControllerOf(firewall) != nil &&
			field(firewall, "spec")["image"] == image && field(firewall, "status")["phase"] == "Running"
	})
	return name
}

// assertDeletionLeavesNothing looks without waiting, since gardenlet goes on to delete the namespace.
func (w *metalWorld) assertDeletionLeavesNothing() {
	w.t.Helper()
	w.destroy(w.worker())
	equal(w.t, "VMs after the deletion", nil, w.vms.names())
	equal(w.t, "machine objects after the deletion", nil, w.seed.machineObjects())
	equal(w.t, "firewall objects after the deletion", nil, w.seed.firewallObjects())

	w.destroy(w.infrastructure())
	equal(w.t, "project after the deletion", w.untouched, w.metal.inventory())
	equal(w.t, "mutating webhooks after the deletion", nil, w.seed.objects(&admissionv1.MutatingWebhookConfigurationList{}))
	equal(w.t, "validating webhooks after the deletion", nil, w.seed.objects(&admissionv1.ValidatingWebhookConfigurationList{}))
}
