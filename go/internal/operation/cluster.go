package operation

import (
	"context"
	"fmt"

	"trowel.test/go/internal/seed"
)

type fields = seed.Fields

// clusterFilter leaves out what the service never reads, as src/gardener/excerpt.rs does. A Shoot's owner may write
// anything into some of these places.
var clusterFilter = seed.AllBut(fields{
	"metadata": metadataFilter,
	"spec": seed.AllBut(fields{
		"shoot": shootFilter,
		"seed":  seed.Only(fields{"status": seed.Only(fields{"gardener": seed.All})}),
		"cloudProfile": seed.Only(fields{
			"spec": seed.Only(fields{"machineCapabilities": seed.All, "machineTypes": seed.All, "providerConfig": seed.All}),
		}),
	}),
})

var metadataFilter = seed.AllBut(fields{"managedFields": nil})

var shootFilter = seed.AllBut(fields{
	"metadata": metadataFilter,
	"spec": seed.AllBut(fields{
		"addons": nil, "dns": nil, "extensions": nil, "resources": nil,
		"kubernetes": seed.Only(fields{"version": seed.All, "kubeProxy": seed.All}),
		"networking": seed.AllBut(fields{
			"providerConfig": seed.Only(fields{"overlay": seed.Only(fields{"enabled": seed.All})}),
		}),
		"provider": seed.AllBut(fields{
			"controlPlaneConfig": seed.Only(fields{"networkAccessType": seed.All}),
			"workers": seed.Only(fields{
				"name":           seed.All,
				"cri":            seed.Only(fields{"name": seed.All}),
				"providerConfig": seed.Only(fields{"networkInterfaces": seed.All}),
			}),
		}),
	}),
})

// MissingCluster is the error for an object whose Cluster does not exist. It holds the Cluster's name.
type MissingCluster string

func (name MissingCluster) Error() string {
	return fmt.Sprintf("there is no Cluster %s; gardenlet writes it when it reconciles the Shoot", string(name))
}

// ReadCluster must precede Call.
func (s *Subject) ReadCluster(ctx context.Context) (err error) {
	place := seed.Place{APIVersion: APIVersion, Kind: "Cluster", Name: s.Object.GetNamespace()}
	s.Cluster, err = s.Seed.GetFiltered(ctx, clusterFilter, place)
	if err == nil && s.Cluster == nil {
		return MissingCluster(place.Name)
	}
	return err
}
