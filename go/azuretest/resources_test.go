package azuretest

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"
)

func TestAzuresSDKReportsAWrongSecretAsAFailedLogin(t *testing.T) {
	a := startAzure(t)
	a.logIn("mistyped")
	_, err := connect(a, armresources.NewResourceGroupsClient).Get(t.Context(), group, nil)
	failure, ok := errors.AsType[*azidentity.AuthenticationFailedError](err)
	if !ok || failure.RawResponse.StatusCode != http.StatusUnauthorized || !strings.Contains(err.Error(), "AADSTS7000215") {
		t.Fatalf("want a refused secret, got %v", err)
	}
}

func TestAzuresSDKListsAGroupAndDeletesItWithAllItHolds(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	groups := connect(a, armresources.NewResourceGroupsClient)
	held := func() (types []string) {
		for _, resource := range try(connect(a, armresources.NewClient).NewListByResourceGroupPager(group, nil).NextPage(ctx)).must(t).Value {
			types = append(types, *resource.Type)
		}
		return types
	}
	a.createSubnet(a.createTable(group))
	equal(t, "tags", tags(), try(groups.Get(ctx, group, nil)).must(t).Tags)
	equal(t, "resources", []string{"Microsoft.Network/routeTables", "Microsoft.Network/virtualNetworks"}, held())

	begun(groups.BeginDelete(ctx, group, nil)).must(t)
	equal(t, "exists", false, try(groups.CheckExistence(ctx, group, nil)).must(t).Success)
	try(groups.BeginDelete(ctx, group, nil)).refused(t, http.StatusNotFound, "ResourceGroupNotFound")
	a.createGroup(group)
	equal(t, "resources of a new group of that name", nil, held())
}

func TestAzuresSDKLearnsByPollingThatADeletionFailed(t *testing.T) {
	a := startAzure(t)
	a.createGroup("other")
	a.createSubnet(a.createTable("other"))
	deletion := begun(connect(a, armresources.NewResourceGroupsClient).BeginDelete(t.Context(), "other", nil))
	deletion.end(t).refused(t, http.StatusConflict, "ResourceGroupDeletionBlocked")
}

func TestAzuresSDKRegistersAProviderByItself(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	providers := connect(a, armresources.NewProvidersClient)
	equal(t, "state before", "NotRegistered", *try(providers.Unregister(ctx, "Microsoft.Network", nil)).must(t).RegistrationState)
	a.createTable(group)
	equal(t, "state after", "Registered", *try(providers.Get(ctx, "Microsoft.Network", nil)).must(t).RegistrationState)
}

func TestAzuresSDKCreatesAndDeletesAnAvailabilitySetButCannotResizeIt(t *testing.T) {
	a, ctx := startAzure(t), t.Context()
	sets := connect(a, armcompute.NewAvailabilitySetsClient)
	wanted := func(faultDomains int32) armcompute.AvailabilitySet {
		counts := &armcompute.AvailabilitySetProperties{PlatformFaultDomainCount: &faultDomains, PlatformUpdateDomainCount: new(int32(20))}
		return armcompute.AvailabilitySet{Location: new(location), SKU: &armcompute.SKU{Name: new("Aligned")}, Properties: counts}
	}
	try(sets.CreateOrUpdate(ctx, group, "a", wanted(3), nil)).must(t)
	try(sets.CreateOrUpdate(ctx, group, "a", wanted(2), nil)).refused(t, http.StatusConflict, "PropertyChangeNotAllowed")
	equal(t, "fault domains", 3, *try(sets.Get(ctx, group, "a", nil)).must(t).Properties.PlatformFaultDomainCount)
	for range 2 {
		try(sets.Delete(ctx, group, "a", nil)).must(t)
		try(sets.Get(ctx, group, "a", nil)).refused(t, http.StatusNotFound, "ResourceNotFound")
	}
}
