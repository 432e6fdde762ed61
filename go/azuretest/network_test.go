package azuretest

import (
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork"
)

func TestAzuresSDKBuildsANetworkAndTakesItDownInOrder(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	networks, subnets := connect(a, armnetwork.NewVirtualNetworksClient), connect(a, armnetwork.NewSubnetsClient)
	tables, interfaces := connect(a, armnetwork.NewRouteTablesClient), connect(a, armnetwork.NewInterfacesClient)
	subnet := a.createSubnet(a.createTable(group))
	equal(t, "state", armnetwork.ProvisioningStateSucceeded, *subnet.Properties.ProvisioningState)
	equal(t, "the table's subnets", []*armnetwork.Subnet{{ID: subnet.ID}}, try(tables.Get(ctx, group, "t", nil)).must(t).Properties.Subnets)
	addresses := []*armnetwork.InterfaceIPConfiguration{{Name: new("ip"), Properties: &armnetwork.InterfaceIPConfigurationPropertiesFormat{Subnet: &subnet}}}
	nic := armnetwork.Interface{Location: new(location), Properties: &armnetwork.InterfacePropertiesFormat{IPConfigurations: addresses}}
	begun(interfaces.BeginCreateOrUpdate(ctx, group, "i", nic, nil)).must(t)

	network := try(networks.Get(ctx, group, "v", nil)).must(t).VirtualNetwork
	network.Tags["owner"] = new("someone")
	updated := begun(networks.BeginCreateOrUpdate(ctx, group, "v", network, nil)).must(t)
	equal(t, "tags", network.Tags, updated.Tags)
	equal(t, "prefixes", subnet.Properties.AddressPrefixes, updated.Properties.Subnets[0].Properties.AddressPrefixes)

	try(subnets.BeginDelete(ctx, group, "v", "s", nil)).refused(t, http.StatusBadRequest, "InUseSubnetCannotBeDeleted")
	try(tables.BeginDelete(ctx, group, "t", nil)).refused(t, http.StatusBadRequest, "InUseRouteTableCannotBeDeleted")
	begun(interfaces.BeginDelete(ctx, group, "i", nil)).must(t)
	begun(subnets.BeginDelete(ctx, group, "v", "s", nil)).must(t)
	try(subnets.Get(ctx, group, "v", "s", nil)).refused(t, http.StatusNotFound, "NotFound")
	begun(tables.BeginDelete(ctx, group, "t", nil)).must(t)
	begun(networks.BeginDelete(ctx, group, "v", nil)).must(t)
	try(networks.Get(ctx, group, "v", nil)).refused(t, http.StatusNotFound, "ResourceNotFound")
	equal(t, "a second deletion is done at once", true, try(networks.BeginDelete(ctx, group, "v", nil)).must(t).Done())
}

func TestAzuresSDKAddsAndRemovesARoute(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	routes, tables := connect(a, armnetwork.NewRoutesClient), connect(a, armnetwork.NewRouteTablesClient)
	a.createTable(group)
	hop := &armnetwork.RoutePropertiesFormat{AddressPrefix: new("0.0.0.0/0"), NextHopType: new(armnetwork.RouteNextHopTypeInternet)}
	route := begun(routes.BeginCreateOrUpdate(ctx, group, "t", "r", armnetwork.Route{Properties: hop}, nil)).must(t).Route
	equal(t, "routes", []*armnetwork.Route{&route}, try(tables.Get(ctx, group, "t", nil)).must(t).Properties.Routes)
	begun(routes.BeginDelete(ctx, group, "t", "r", nil)).must(t)
	equal(t, "routes left", 0, len(try(tables.Get(ctx, group, "t", nil)).must(t).Properties.Routes))
}

func TestAzuresSDKWritesSecurityRulesSinglyAndAsAWhole(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	groups, rules := connect(a, armnetwork.NewSecurityGroupsClient), connect(a, armnetwork.NewSecurityRulesClient)
	properties := &armnetwork.SecurityGroupPropertiesFormat{SecurityRules: []*armnetwork.SecurityRule{rule("ssh", 100)}}
	created := begun(groups.BeginCreateOrUpdate(ctx, group, "g", armnetwork.SecurityGroup{Location: new(location), Properties: properties}, nil)).must(t)
	equal(t, "default rules", 6, len(created.Properties.DefaultSecurityRules))

	try(rules.BeginCreateOrUpdate(ctx, group, "g", "web", *rule("web", 100), nil)).refused(t, http.StatusBadRequest, "SecurityRuleConflict")
	begun(rules.BeginCreateOrUpdate(ctx, group, "g", "web", *rule("web", 200), nil)).must(t)
	equal(t, "rules", 2, len(try(rules.NewListPager(group, "g", nil).NextPage(ctx)).must(t).Value))

	ifUnchanged := policy.WithHTTPHeader(ctx, http.Header{"If-Match": {*created.Etag}})
	try(groups.BeginCreateOrUpdate(ifUnchanged, group, "g", created.SecurityGroup, nil)).refused(t, http.StatusPreconditionFailed, "PreconditionFailed")
	replaced := begun(groups.BeginCreateOrUpdate(ctx, group, "g", created.SecurityGroup, nil)).must(t)
	equal(t, "rules after a write from the old copy", 1, len(replaced.Properties.SecurityRules))

	begun(groups.BeginDelete(ctx, group, "g", nil)).must(t)
	try(groups.Get(ctx, group, "g", nil)).refused(t, http.StatusNotFound, "ResourceNotFound")
}

func rule(name string, priority int32) *armnetwork.SecurityRule {
	return &armnetwork.SecurityRule{Name: &name, Properties: &armnetwork.SecurityRulePropertiesFormat{
		Direction:                new(armnetwork.SecurityRuleDirectionInbound),
		Priority:                 &priority,
		Protocol:                 new(armnetwork.SecurityRuleProtocolTCP),
		Access:                   new(armnetwork.SecurityRuleAccessAllow),
		SourceAddressPrefixes:    []*string{new("192.0.2.0/24"), new("198.51.100.0/24")},
		SourcePortRange:          new("*"),
		DestinationAddressPrefix: new("*"),
		DestinationPortRange:     new("30000-32767"),
	}}
}
