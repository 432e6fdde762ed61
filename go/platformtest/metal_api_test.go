package platformtest

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/go-openapi/strfmt"
	metalgo "github.com/metal-stack/metal-go"
	"github.com/metal-stack/metal-go/api/client/firewall"
	"github.com/metal-stack/metal-go/api/client/image"
	"github.com/metal-stack/metal-go/api/client/ip"
	"github.com/metal-stack/metal-go/api/client/machine"
	"github.com/metal-stack/metal-go/api/client/network"
	"github.com/metal-stack/metal-go/api/models"
	"github.com/metal-stack/metal-lib/httperrors"
)

func TestMetalStacksClientLogsInToTheSimulatorByKeyOrToken(t *testing.T) {
	t.Parallel()
	m := connectToMetal(t, startService(t))
	find := func(login metalgo.ClientOption) error {
		_, err := m.as(login).Network().FindNetworks(network.NewFindNetworksParams().WithBody(&models.V1NetworkFindRequest{}), nil)
		return err
	}
	must(t, find(metalgo.HMACAuth(metalKey, "Metal-Admin")))
	must(t, find(metalgo.BearerToken("metal-token")))
	assertRefused(t, find(metalgo.HMACAuth("mistyped", "Metal-Admin")), http.StatusForbidden, "Wrong HMAC found")
	assertRefused(t, find(metalgo.BearerToken("mistyped")), http.StatusForbidden, "")
}

func TestMetalStacksClientTagsAndFreesIPsInTheSimulator(t *testing.T) {
	t.Parallel()
	m := connectToMetal(t, startService(t))
	retag := func(tags []string) []string {
		answer, err := m.IP().UpdateIP(ip.NewUpdateIPParams().WithBody(&models.V1IPUpdateRequest{Ipaddress: new(staticIP), Tags: tags}), nil)
		must(t, err)
		must(t, answer.Payload.Validate(strfmt.Default))
		return answer.Payload.Tags
	}
	equal(t, "tags", []string{egressTag}, retag([]string{egressTag}))
	equal(t, "tags after null", []string{egressTag}, retag(nil))
	ephemeral := m.allocateIP("a=b")
	equal(t, "by tag", map[string][]string{staticIP: {egressTag}}, m.ips(models.V1IPFindRequest{Tags: []string{egressTag}}))
	equal(t, "by type", map[string][]string{ephemeral: {"a=b"}}, m.ips(models.V1IPFindRequest{Type: "ephemeral"}))
	equal(t, "by address", map[string][]string{ephemeral: {"a=b"}}, m.ips(models.V1IPFindRequest{Ipaddress: ephemeral, Networkid: externalNetwork}))
	equal(t, "tags after an empty list", nil, retag([]string{}))

	free := func() error {
		_, err := m.IP().FreeIP(ip.NewFreeIPParams().WithID(ephemeral), nil)
		return err
	}
	must(t, free())
	assertRefused(t, free(), http.StatusNotFound, ephemeral)
}

func TestMetalStacksClientFreesASimulatedNetworkOnlyAfterItsFirewall(t *testing.T) {
	t.Parallel()
	m := connectToMetal(t, startService(t))
	labels := map[string]string{clusterKey: shootUID}

	m.allocateNetwork(nil) // So that the filters have something to leave out.
	untouched := m.inventory()
	nodes := m.allocateNetwork(labels)
	must(t, nodes.Validate(strfmt.Default))
	equal(t, "prefixes", []string{"10.0.4.0/22"}, nodes.Prefixes)
	for _, filter := range []models.V1NetworkFindRequest{{Partitionid: metalPartition, Labels: labels}, {Prefixes: nodes.Prefixes}} {
		found := m.networks(filter)
		equal(t, "number of networks found", 1, len(found))
		equal(t, "network found", nodes.ID, found[0].ID)
	}

	allocated, err := m.allocateFirewall(t.Context(), "wall", plainFirewall(*nodes.ID), clusterTag)
	must(t, err)
	equal(t, "managed firewalls", nil, m.firewalls(managedTag))
	update := &models.V1MachineUpdateRequest{ID: allocated.ID, Tags: []string{clusterTag, managedTag}}
	_, err = m.Machine().UpdateMachine(machine.NewUpdateMachineParams().WithBody(update), nil)
	must(t, err)
	equal(t, "managed firewalls after the update", map[string]string{"wall": *allocated.ID}, m.firewalls(managedTag))

	answer, err := m.Firewall().FindFirewall(firewall.NewFindFirewallParams().WithID(*allocated.ID), nil)
	must(t, err)
	found, allocation := answer.Payload, answer.Payload.Allocation
	read := firewallOrder{*allocation.Project, *found.Partition.ID, *found.Size.ID, *allocation.Image.ID, nil, allocation.SSHPubKeys, allocation.UserData}
	for _, attached := range allocation.Networks {
		read.Networks = append(read.Networks, *attached.Networkid)
	}
	equal(t, "firewall", plainFirewall(*nodes.ID), read)
	latest, err := m.Image().FindLatestImage(image.NewFindLatestImageParams().WithID("firewall-ubuntu-3.0"), nil)
	must(t, err)
	equal(t, "latest image", newerImage, *latest.Payload.ID)

	freeNetwork := func() error {
		_, err := m.Network().FreeNetwork(network.NewFreeNetworkParams().WithID(*nodes.ID), nil)
		return err
	}
	assertRefused(t, freeNetwork(), http.StatusUnprocessableEntity, "has ips")
	_, err = m.Machine().FreeMachine(machine.NewFreeMachineParams().WithID(*allocated.ID), nil)
	must(t, err)
	must(t, freeNetwork())
	assertRefused(t, freeNetwork(), http.StatusNotFound, *nodes.ID)
	equal(t, "project", untouched, m.inventory())
}

// assertRefused also proves that the client could decode the answer.
func assertRefused(t *testing.T, err error, status int, phrase string) {
	t.Helper()
	var refusal interface {
		IsCode(int) bool
		GetPayload() *httperrors.HTTPErrorResponse
	}
	if !errors.As(err, &refusal) || !refusal.IsCode(status) ||
		refusal.GetPayload().StatusCode != status || !strings.Contains(refusal.GetPayload().Message, phrase) {
		t.Fatalf("want a %d that says %q, got %v", status, phrase, err)
	}
}
