package platformtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/metal-stack/metal-go/api/models"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestAMetalShootGetsOneFirewallAndItsDeletionLeavesNothing(t *testing.T) {
	w := newMetalWorld(t, startShim)
	w.createShoot()
	name, network := w.awaitFirewall(olderImage), w.nodeNetwork()

	equal(t, "nodesCIDR", network.Prefixes, []string{*w.infrastructureStatus().NodesCIDR})
	equal(t, "static IPs", map[string][]string{staticIP: {egressTag}}, w.metal.ips(models.V1IPFindRequest{Type: "static"}))
	equal(t, "firewall machines", []string{name}, slices.Collect(maps.Keys(w.metal.firewalls())))
	template := templateOf(w.seed.firewallDeployment())
	order, err := orderOf(template)
	must(t, err)
	order.Userdata = "" // Not Trowel's.
	equal(t, "firewall", plainFirewall(*network.ID), order)
	equal[any](t, "internal prefixes", []any{"10.0.0.0/8"}, template["internalPrefixes"])
	w.assertRunning(2)
	equal(t, "VM", vm{AvailabilityZone: metalPartition, ImageID: "ubuntu-24.4", NetworkID: *network.ID}, w.vms.all()[w.vms.names()[0]])

	// With the other controllers at rest, any write is Trowel's.
	w.awaitSaved(name)
	w.mcm.halt()
	w.fcm.halt()
	everything := func() map[string]any {
		infrastructure := w.infrastructureStatus()
		return map[string]any{
			"machines": w.seed.machineObjects(), "firewalls": w.seed.firewallObjects(), "metal-api": w.metal.writes(),
			"egressCIDRs": infrastructure.EgressCIDRs, "state": string(infrastructure.State.Raw),
		}
	}
	before := everything()
	w.reconcileInfrastructure()
	w.reconcileWorker()
	equal(t, "after a second pass", before, everything())

	w.maintenanceIn(-time.Hour)
	w.reconcileInfrastructure()
	equal(t, "request for maintenance", "true", w.seed.firewallDeployment().GetAnnotations()["firewall.metal-stack.io/maintain"])

	w.mcm.resume()
	w.fcm.resume()
	w.metal.allocateIP(clusterKey + "/namespace/service=" + shootUID + "/default/web")
	w.assertDeletionLeavesNothing()
}

func TestAMetalMigrationKeepsTheFirewallAndTheNodes(t *testing.T) {
	w := newMetalWorld(t, startShim)
	w.createShoot()
	w.assertHarmlessMigration(olderImage)
}

func TestAMetalMigrationKeepsAFirewallThatWasReplacedSinceTheLastReconcile(t *testing.T) {
	w := newMetalWorld(t, startShim)
	w.createShoot()
	w.awaitSaved(w.awaitFirewall(olderImage))

	// This is how firewall-controller-manager updates the image during maintenance.
	w.seed.patch(w.seed.firewallDeployment(), `{"spec": {"template": {"spec": {"image": "`+newerImage+`"}}}}`)
	replacement := w.awaitFirewall(newerImage)
	equal(t, "firewalls ever allocated", 2, w.metal.firewallsEverAllocated())

	// gardenlet also saves the state from time to time, for when the seed is lost and no Migrate runs.
	w.awaitSaved(replacement)
	w.assertHarmlessMigration(newerImage)
}

func (w *metalWorld) assertHarmlessMigration(image string) {
	t, firewall := w.t, w.awaitFirewall(image)
	project, allocated, vms := w.metal.inventory(), w.metal.firewallsEverAllocated(), w.vms.all()

	// gardenlet repeats a flow that fails later on. The second Migrate finds no Firewall to save.
	w.migrate(w.worker())
	equal(t, "firewall objects on the old seed", nil, w.seed.firewallObjects())
	state := w.leaveSeed()
	equal(t, "project after leaving the seed", project, w.metal.inventory())

	w.restoreOnNewSeed(state)
	// With the Shoot's older image in the template, the next maintenance would replace the machine again.
	equal(t, "Firewall", firewall, w.awaitFirewall(image))
	w.awaitSaved(firewall)
	w.assertRunning(2)
	equal(t, "VMs", vms, w.vms.all())
	equal(t, "project", project, w.metal.inventory())

	// The new seed really owns it all.
	w.assertDeletionLeavesNothing()
	equal(t, "VMs ever created", 2, w.vms.everCreated())
	equal(t, "firewalls ever allocated", allocated, w.metal.firewallsEverAllocated())
}

// Until v0.19 the Go extension allocated the firewall itself, and there was no Firewall object.
func TestAnOlderMetalShootKeepsItsFirewallMachine(t *testing.T) {
	const name = namespace + "-firewall-1a2b3"
	w := newMetalWorld(t, func(*testing.T, *seed, service) func() { return func() {} })
	network := w.metal.allocateNetwork(map[string]string{clusterKey: shootUID})
	order := plainFirewall(*network.ID)
	order.Userdata = firewallUserData
	machine, err := w.metal.allocateFirewall(t.Context(), name, order, clusterTag)
	must(t, err)
	status := fmt.Sprintf(`{"apiVersion": "metal.provider.extensions.gardener.cloud/v1alpha1", "kind": "InfrastructureStatus",
		"firewall": {"succeeded": true, "machineID": "metal:///%s/%s"}}`, metalPartition, *machine.ID)
	w.shoot.Spec.Networking.Nodes = &network.Prefixes[0]
	w.run(w.infrastructure().Deploy)
	w.seed.patchStatus(&extensionsv1alpha1.Infrastructure{ObjectMeta: named(shootName)},
		fmt.Sprintf(`{"status": {"nodesCIDR": %q, "providerStatus": %s}}`, network.Prefixes[0], status))

	w.handOverTo(startShim)
	w.createShoot()

	equal(t, "Firewall", name, w.awaitFirewall(olderImage))
	equal(t, "managed firewall machines", map[string]string{name: *machine.ID}, w.metal.firewalls(clusterTag, managedTag))
	equal(t, "node network", network.ID, w.nodeNetwork().ID)
	var before, after any
	must(t, json.Unmarshal([]byte(status), &before))
	must(t, json.Unmarshal(w.infrastructureStatus().ProviderStatus.Raw, &after))
	equal(t, "providerStatus", before, after)
	w.awaitSaved(name)

	w.assertDeletionLeavesNothing()
	equal(t, "firewalls ever allocated", 1, w.metal.firewallsEverAllocated())
}

// awaitSaved waits until the Infrastructure's state holds this Firewall alone, without its tokens.
func (w *metalWorld) awaitSaved(name string) {
	w.t.Helper()
	eventually(w.t, "the state holds only "+name, func() bool {
		var state struct{ Firewalls []string }
		if stored := w.infrastructureStatus().State; stored != nil {
			must(w.t, json.Unmarshal(stored.Raw, &state))
		}
		var names []string
		for _, text := range state.Firewalls {
			if strings.Contains(text, "userdata") {
				w.t.Fatalf("the state holds user data: %s", text)
			}
			var firewall metav1.PartialObjectMetadata
			must(w.t, yaml.Unmarshal([]byte(text), &firewall))
			names = append(names, firewall.Name)
		}
		return slices.Equal(names, []string{name})
	})
}
