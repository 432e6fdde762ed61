package platformtest

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/openstack"
	openstackclient "github.com/gardener/gardener-extension-provider-openstack/pkg/openstack/client"
	"github.com/gophercloud/gophercloud/v2"
	corev1 "k8s.io/api/core/v1"
)

type openStackWorld struct {
	*world
	cloud cloud
}

func newOpenStackWorld(t *testing.T, start extension, variants ...string) *openStackWorld {
	t.Parallel()
	return openStackWorldOn(t, startService(t), func() *seed { return startSeed(t) }, start, variants...)
}

func openStackWorldOn(t *testing.T, service service, startSeed func() *seed, start extension, variants ...string) *openStackWorld {
	keystoneURL := service.sandboxURL + "/identity/v3"
	on := platform{
		name:        "openstack",
		url:         keystoneURL,
		credentials: sandboxCredentials(service.sandboxURL),
		startSeed:   startSeed,
		driverNeeds: []string{openstack.Password},
		readClass: func(providerSpec []byte) (vm, error) {
			var class struct{ Spec vm }
			err := json.Unmarshal(providerSpec, &class)
			return class.Spec, err
		},
	}
	return &openStackWorld{newWorld(t, service, on, start, variants...), logIn(t, service.sandboxURL, on.credentials)}
}

func sandboxCredentials(origin string) map[string][]byte {
	return map[string][]byte{
		// The Go extension reads the URL from here, where its webhook would have put it.
		openstack.AuthURL:    []byte(origin + "/identity/v3"),
		openstack.DomainName: []byte("Default"),
		openstack.TenantName: []byte("demo"),
		openstack.UserName:   []byte("demo"),
		openstack.Password:   []byte("demo-password"),
	}
}

// The path that lists each kind, by the key under which it answers.
var cloudKinds = map[string]string{
	"networks":             "/network/v2.0/networks?router:external=false",
	"subnets":              "/network/v2.0/subnets",
	"routers":              "/network/v2.0/routers",
	"ports":                "/network/v2.0/ports",
	"security_groups":      "/network/v2.0/security-groups",
	"security_group_rules": "/network/v2.0/security-group-rules",
	"keypairs":             "/compute/v2.1/os-keypairs",
	"server_groups":        "/compute/v2.1/os-server-groups",
	"share_networks":       "/share/v2/share-networks",
}

// cloud is the simulated OpenStack, as the shoot's project sees it.
type cloud struct {
	t      *testing.T
	origin string
	client *gophercloud.ProviderClient
}

func logIn(t *testing.T, origin string, credentials map[string][]byte) cloud {
	login, err := openstack.ExtractCredentials(&corev1.Secret{Data: credentials}, false)
	must(t, err)
	client, err := openstackclient.NewProviderClient(t.Context(), login)
	must(t, err)
	c := cloud{t: t, origin: origin, client: client}
	c.ids("security_groups") // Neutron creates the project's default group on the first look.
	return c
}

// inventory returns the IDs of everything, by kind.
func (c cloud) inventory() map[string][]string {
	all := map[string][]string{}
	for kind := range cloudKinds {
		all[kind] = c.ids(kind)
	}
	return all
}

func (c cloud) ids(kind string) (ids []string) {
	c.t.Helper()
	var answer map[string][]struct {
		ID      string
		Keypair struct{ Name, Fingerprint string } // Nova lists these with no ID.
	}
	_, err := c.client.Request(c.t.Context(), http.MethodGet, c.origin+cloudKinds[kind], &gophercloud.RequestOpts{JSONResponse: &answer})
	must(c.t, err)
	resources, listed := answer[kind]
	if !listed {
		c.t.Fatalf("the cloud's answer has no %s", kind)
	}
	for _, resource := range resources {
		ids = append(ids, resource.ID+resource.Keypair.Name+resource.Keypair.Fingerprint)
	}
	slices.Sort(ids)
	return ids
}
