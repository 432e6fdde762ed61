package platformtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	corev1 "k8s.io/api/core/v1"
)

// vm is what a MachineClass asked for.
type vm struct {
	AvailabilityZone, ImageID, NetworkID, ServerGroupID string
}

// vms is MCM's driver, in place of the cloud's. A VM has its Machine's name, and so has its Node.
type vms struct {
	nodes    *nodes
	platform platform

	mutex   sync.Mutex
	running map[string]vm
	created int
	refusal string
}

func (v *vms) all() map[string]vm {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return maps.Clone(v.running)
}

func (v *vms) names() []string {
	return slices.Sorted(maps.Keys(v.all()))
}

// everCreated also counts those that are gone, so that a passing replacement shows.
func (v *vms) everCreated() int {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.created
}

// refuse fails every creation from now on.
func (v *vms) refuse(message string) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.refusal = message
}

func providerID(name string) string {
	return "sandbox:///" + name
}

// MCM merges the two Secrets that a class names. Without either, no real VM would come or go.
func (v *vms) checkSecret(secret *corev1.Secret) error {
	lacks := func(key string) bool { return len(secret.Data[key]) == 0 }
	if string(secret.Data["userData"]) != userData || slices.ContainsFunc(v.platform.driverNeeds, lacks) {
		return status.Error(codes.InvalidArgument, "the class lacks its user data or its credentials")
	}
	return nil
}

func (v *vms) CreateMachine(ctx context.Context, request *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	if err := v.checkSecret(request.Secret); err != nil {
		return nil, err
	}
	wanted, err := v.platform.readClass(request.MachineClass.ProviderSpec.Raw)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}

	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.refusal != "" {
		return nil, status.Error(codes.Internal, v.refusal)
	}
	name := request.Machine.Name
	if err := v.nodes.register(ctx, name); err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	v.running[name] = wanted
	v.created++
	return &driver.CreateMachineResponse{ProviderID: providerID(name), NodeName: name}, nil
}

func (v *vms) DeleteMachine(_ context.Context, request *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	if err := v.checkSecret(request.Secret); err != nil {
		return nil, err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	delete(v.running, request.Machine.Name)
	return &driver.DeleteMachineResponse{}, nil
}

func (v *vms) GetMachineStatus(_ context.Context, request *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	name := request.Machine.Name
	if _, exists := v.all()[name]; !exists {
		return nil, status.Error(codes.NotFound, fmt.Sprintf("there is no VM %s", name))
	}
	return &driver.GetMachineStatusResponse{ProviderID: providerID(name), NodeName: name}, nil
}

// ListMachines lets MCM collect the VMs that have no Machine, as it would after a faulty restore.
func (v *vms) ListMachines(context.Context, *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	list := map[string]string{}
	for name := range v.all() {
		list[providerID(name)] = name
	}
	return &driver.ListMachinesResponse{MachineList: list}, nil
}

func (v *vms) InitializeMachine(context.Context, *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return nil, status.Error(codes.Unimplemented, "a VM needs no initialization")
}

func (v *vms) GetVolumeIDs(context.Context, *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	return &driver.GetVolumeIDsResponse{}, nil
}
