package platformtest

import (
	"maps"
	"slices"
	"strings"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// deploymentName takes a pool and its zone, as in "main-z1".
func deploymentName(short string) string {
	return namespace + "-" + short
}

// ofPool keeps the names of one pool's Machines, VMs or classes.
func ofPool(pool string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.HasPrefix(name, deploymentName(pool)+"-")
	})
}

func namesOf(objects []client.Object) (names []string) {
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	slices.Sort(names)
	return names
}

func (s *seed) machines() []client.Object {
	return s.objects(&machinev1alpha1.MachineList{})
}

func (s *seed) runningMachines() []string {
	return namesOf(slices.DeleteFunc(s.machines(), func(machine client.Object) bool {
		return machine.(*machinev1alpha1.Machine).Status.CurrentStatus.Phase != machinev1alpha1.MachineRunning
	}))
}

func (s *seed) classes() []client.Object {
	return s.objects(&machinev1alpha1.MachineClassList{})
}

// classSecrets goes by the label that the generic clean-up selects.
func (s *seed) classSecrets() []client.Object {
	return s.objects(&corev1.SecretList{}, client.MatchingLabels{constants.GardenerPurpose: constants.GardenPurposeMachineClass})
}

func (s *seed) deployments() []client.Object {
	return s.objects(&machinev1alpha1.MachineDeploymentList{})
}

// replicas is by pool and zone, as in "main-z1".
func (s *seed) replicas() map[string]int32 {
	all := map[string]int32{}
	for _, object := range s.deployments() {
		all[strings.TrimPrefix(object.GetName(), deploymentName(""))] = object.(*machinev1alpha1.MachineDeployment).Spec.Replicas
	}
	return all
}

func (s *seed) machineObjects() map[string]map[string]any {
	sets := s.objects(&machinev1alpha1.MachineSetList{})
	return s.whole(slices.Concat(s.classes(), s.classSecrets(), s.deployments(), sets, s.machines()))
}

// machineObjectsWithoutNotes leaves out the annotations that Migrate puts on the MachineSets for the next seed.
func (s *seed) machineObjectsWithoutNotes() map[string]map[string]any {
	sets := s.objects(&machinev1alpha1.MachineSetList{})
	for _, set := range sets {
		maps.DeleteFunc(set.GetAnnotations(), func(key, _ string) bool { return strings.HasPrefix(key, "trowel/") })
		set.SetResourceVersion("")
	}
	return s.whole(slices.Concat(s.classes(), s.classSecrets(), s.deployments(), sets, s.machines()))
}
