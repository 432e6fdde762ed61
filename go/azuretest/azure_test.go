package azuretest

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"
)

const (
	tenant       = "00000000-0000-0000-0000-00000000000a"
	subscription = "00000000-0000-0000-0000-00000000000b"
	clientID     = "00000000-0000-0000-0000-00000000000c"
	secret       = "sandbox-secret"
	group        = "rg"
	location     = "westeurope"
)

// azure is a fresh sandbox, with one resource group.
type azure struct {
	t          *testing.T
	options    arm.ClientOptions
	credential azcore.TokenCredential
}

func startAzure(t *testing.T) *azure {
	t.Parallel()
	origin, client := startFront(t, startSandbox(t))
	a := &azure{t: t}
	a.options.ClientOptions = policy.ClientOptions{
		Transport: client,
		Retry:     policy.RetryOptions{MaxRetries: -1}, // A retry would hide a bad reply.
		Cloud: cloud.Configuration{
			ActiveDirectoryAuthorityHost: origin,
			Services:                     map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: origin, Audience: origin}},
		},
	}
	a.logIn(secret)
	a.createGroup(group)
	return a
}

// logIn sets the credential of the clients that are made from now on.
func (a *azure) logIn(secret string) {
	options := azidentity.ClientSecretCredentialOptions{ClientOptions: a.options.ClientOptions, DisableInstanceDiscovery: true}
	a.credential = try(azidentity.NewClientSecretCredential(tenant, clientID, secret, &options)).must(a.t)
}

func connect[C any](a *azure, newClient func(string, azcore.TokenCredential, *arm.ClientOptions) (C, error)) C {
	return try(newClient(subscription, a.credential, &a.options)).must(a.t)
}

func (a *azure) createGroup(name string) {
	groups := connect(a, armresources.NewResourceGroupsClient)
	try(groups.CreateOrUpdate(a.t.Context(), name, armresources.ResourceGroup{Location: new(location), Tags: tags()}, nil)).must(a.t)
}

// createTable makes the route table "t".
func (a *azure) createTable(group string) armnetwork.RouteTable {
	tables := connect(a, armnetwork.NewRouteTablesClient)
	return begun(tables.BeginCreateOrUpdate(a.t.Context(), group, "t", armnetwork.RouteTable{Location: new(location)}, nil)).must(a.t).RouteTable
}

// createSubnet makes the network "v", and in it the subnet "s".
func (a *azure) createSubnet(table armnetwork.RouteTable) armnetwork.Subnet {
	t, ctx := a.t, a.t.Context()
	space := &armnetwork.AddressSpace{AddressPrefixes: []*string{new("10.0.0.0/16"), new("fd00::/48")}}
	network := armnetwork.VirtualNetwork{Location: new(location), Tags: tags(), Properties: &armnetwork.VirtualNetworkPropertiesFormat{AddressSpace: space}}
	begun(connect(a, armnetwork.NewVirtualNetworksClient).BeginCreateOrUpdate(ctx, group, "v", network, nil)).must(t)
	subnet := armnetwork.Subnet{Properties: &armnetwork.SubnetPropertiesFormat{
		AddressPrefixes: []*string{new("10.0.0.0/16"), new("fd00::/64")},
		RouteTable:      &table,
	}}
	return begun(connect(a, armnetwork.NewSubnetsClient).BeginCreateOrUpdate(ctx, group, "v", "s", subnet, nil)).must(t).Subnet
}

func tags() map[string]*string { return map[string]*string{"cluster": new("c")} }
