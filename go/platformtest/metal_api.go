package platformtest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	metalgo "github.com/metal-stack/metal-go"
	"github.com/metal-stack/metal-go/api/client/firewall"
	"github.com/metal-stack/metal-go/api/client/ip"
	"github.com/metal-stack/metal-go/api/client/network"
	"github.com/metal-stack/metal-go/api/models"
)

// What the simulator starts with.
const (
	metalKey        = "metal-admin"
	metalProject    = "00000000-0000-0000-0000-000000000001"
	metalPartition  = "part-a"
	externalNetwork = "internet"
	staticIP        = "203.0.113.10"
	firewallSize    = "c1-small-x86"
	olderImage      = "firewall-ubuntu-3.0.20240101"
	newerImage      = "firewall-ubuntu-3.0.20240201"
)

// metalAPI is the simulated metal-api, through metal-stack's own client.
type metalAPI struct {
	metalgo.Client
	t *testing.T
	// url leads through a proxy that records the writes of all parties.
	url string

	mutex   sync.Mutex
	written []string
}

func connectToMetal(t *testing.T, service service) *metalAPI {
	target, err := url.Parse(service.sandboxURL)
	must(t, err)
	m, forward := &metalAPI{t: t}, httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
		if path := request.URL.Path; request.Method != http.MethodGet && !strings.HasSuffix(path, "/find") {
			m.mutex.Lock()
			m.written = append(m.written, strings.TrimPrefix(path, "/metal/v1/"))
			m.mutex.Unlock()
		}
		forward.ServeHTTP(answer, request)
	}))
	t.Cleanup(proxy.Close)
	m.url = proxy.URL + "/metal"
	return m.as(metalgo.HMACAuth(metalKey, "Metal-Admin"))
}

// as changes the credentials of all later calls.
func (m *metalAPI) as(login ...metalgo.ClientOption) *metalAPI {
	var err error
	m.Client, err = metalgo.NewClient(m.url, login...)
	must(m.t, err)
	return m
}

// writes are the paths of all requests so far that could change something, as in "network/allocate".
func (m *metalAPI) writes() []string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Clone(m.written)
}

// firewallsEverAllocated also counts those that are gone, so that a passing replacement shows.
func (m *metalAPI) firewallsEverAllocated() int {
	return len(slices.DeleteFunc(m.writes(), func(path string) bool { return path != "firewall/allocate" }))
}

func (m *metalAPI) allocateNetwork(labels map[string]string) *models.V1NetworkResponse {
	m.t.Helper()
	answer, err := m.Network().AllocateNetwork(network.NewAllocateNetworkParams().WithBody(&models.V1NetworkAllocateRequest{
		Projectid: metalProject, Partitionid: metalPartition, Name: shootName, Labels: labels,
	}), nil)
	must(m.t, err)
	return answer.Payload
}

// networks are the project's.
func (m *metalAPI) networks(filter models.V1NetworkFindRequest) []*models.V1NetworkResponse {
	m.t.Helper()
	filter.Projectid = metalProject
	answer, err := m.Network().FindNetworks(network.NewFindNetworksParams().WithBody(&filter), nil)
	must(m.t, err)
	return answer.Payload
}

// allocateIP takes an ephemeral one, as the cloud controller manager does for a load balancer.
func (m *metalAPI) allocateIP(tags ...string) string {
	m.t.Helper()
	answer, err := m.IP().AllocateIP(ip.NewAllocateIPParams().WithBody(&models.V1IPAllocateRequest{
		Projectid: new(metalProject), Networkid: new(externalNetwork), Tags: tags,
	}), nil)
	must(m.t, err)
	return *answer.Payload.Ipaddress
}

// ips returns the tags of the project's IPs, by address.
func (m *metalAPI) ips(filter models.V1IPFindRequest) map[string][]string {
	m.t.Helper()
	filter.Projectid = metalProject
	answer, err := m.IP().FindIPs(ip.NewFindIPsParams().WithBody(&filter), nil)
	must(m.t, err)
	all := map[string][]string{}
	for _, found := range answer.Payload {
		all[*found.Ipaddress] = found.Tags
	}
	return all
}

// firewallOrder is what metal-api needs of a Firewall's spec.
type firewallOrder struct {
	Project       string   `json:"project"`
	Partition     string   `json:"partition"`
	Size          string   `json:"size"`
	Image         string   `json:"image"`
	Networks      []string `json:"networks"`
	SSHPublicKeys []string `json:"sshPublicKeys"`
	Userdata      string   `json:"userdata"`
}

// plainFirewall is as testdata/metal/plain.yaml asks for it.
func plainFirewall(nodeNetwork string) firewallOrder {
	return firewallOrder{metalProject, metalPartition, firewallSize, olderImage, []string{externalNetwork, nodeNetwork}, []string{sshPublicKey}, ""}
}

func (m *metalAPI) allocateFirewall(ctx context.Context, name string, order firewallOrder, tags ...string) (*models.V1FirewallResponse, error) {
	request := &models.V1FirewallCreateRequest{
		Name: name, Hostname: name, Projectid: &order.Project, Partitionid: &order.Partition, Sizeid: &order.Size,
		Imageid: &order.Image, SSHPubKeys: order.SSHPublicKeys, UserData: order.Userdata, Tags: tags,
	}
	for _, id := range order.Networks {
		request.Networks = append(request.Networks, &models.V1MachineAllocationNetwork{Networkid: &id, Autoacquire: new(true)})
	}
	answer, err := m.Firewall().AllocateFirewall(firewall.NewAllocateFirewallParamsWithContext(ctx).WithBody(request), nil)
	if err != nil {
		return nil, err
	}
	return answer.Payload, nil
}

func (m *metalAPI) findFirewalls(ctx context.Context, filter models.V1FirewallFindRequest) ([]*models.V1FirewallResponse, error) {
	filter.AllocationProject = metalProject
	answer, err := m.Firewall().FindFirewalls(firewall.NewFindFirewallsParamsWithContext(ctx).WithBody(&filter), nil)
	if err != nil {
		return nil, err
	}
	return answer.Payload, nil
}

// firewalls returns the machine IDs of the project's firewalls with these tags, by name.
func (m *metalAPI) firewalls(tags ...string) map[string]string {
	m.t.Helper()
	machines, err := m.findFirewalls(m.t.Context(), models.V1FirewallFindRequest{Tags: tags})
	must(m.t, err)
	all := map[string]string{}
	for _, machine := range machines {
		all[*machine.Allocation.Name] = *machine.ID
	}
	return all
}

// inventory is all that the project has.
func (m *metalAPI) inventory() map[string]any {
	m.t.Helper()
	networks := map[string][]string{}
	for _, found := range m.networks(models.V1NetworkFindRequest{}) {
		networks[*found.ID] = found.Prefixes
	}
	return map[string]any{"networks": networks, "IPs": m.ips(models.V1IPFindRequest{}), "firewalls": m.firewalls()}
}
