package platformtest

import (
	"context"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	machineapi "github.com/gardener/machine-controller-manager/pkg/client/clientset/versioned/typed/machine/v1alpha1"
	machinelisters "github.com/gardener/machine-controller-manager/pkg/client/listers/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// cachedCreation returns from creating a Machine only once the cache has it. MCM counts a set's
// Machines in its cache, so on a busy host it would create spares, and tests could not count VMs.
type cachedCreation struct {
	machineapi.MachineV1alpha1Interface
	cache machinelisters.MachineLister
}

func (c cachedCreation) Machines(namespace string) machineapi.MachineInterface {
	return cachedMachines{c.MachineV1alpha1Interface.Machines(namespace), c.cache.Machines(namespace)}
}

type cachedMachines struct {
	machineapi.MachineInterface
	cache machinelisters.MachineNamespaceLister
}

func (c cachedMachines) Create(ctx context.Context, machine *machinev1alpha1.Machine, options metav1.CreateOptions) (*machinev1alpha1.Machine, error) {
	created, err := c.MachineInterface.Create(ctx, machine, options)
	if err != nil {
		return nil, err
	}
	return created, wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		_, err := c.cache.Get(created.Name)
		return err == nil, nil
	})
}
