package platformtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	maintenance "github.com/gardener/gardener/pkg/controllermanager/controller/shoot/maintenance/helper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

const (
	editsToPlan = 120
	// Every so many edits are carried out, so that the later ones start from another Shoot.
	carryOutEvery = 20
	rolls         = "EFFECT_ROLL"
	cannotTell    = "EFFECT_UNKNOWN"
)

// workersPlan is what `trowel plan` says about the Worker.
type workersPlan struct {
	Pools []struct {
		Name, Effect string
		Causes       []struct{ Field, After string }
	}
	KubernetesChanges []any
	Notices           []struct{ Message string }
}

func newEditedWorld(t *testing.T, prepare func(*shoot)) (w *openStackWorld, written gardencorev1beta1.ShootSpec) {
	w = newOpenStackWorld(t, startShim, "offers")
	w.shoot.nodeGeneration = nil
	w.shoot.TypeMeta = metav1.TypeMeta{APIVersion: "core.gardener.cloud/v1beta1", Kind: "Shoot"}
	w.shoot.profile.TypeMeta = metav1.TypeMeta{APIVersion: w.shoot.APIVersion, Kind: "CloudProfile"}
	prepare(w.shoot)
	written = *w.shoot.Spec.DeepCopy()
	gardencorev1beta1.SetObjectDefaults_Shoot(&w.shoot.Shoot)
	gardencorev1beta1.SetObjectDefaults_CloudProfile(&w.shoot.profile)
	w.createShoot()
	return w, written
}

func TestThePlanOfAShootEditIsWhatGardenletWouldDo(t *testing.T) {
	w, written := newEditedWorld(t, func(s *shoot) {
		image := &s.profile.Spec.MachineImages[0]
		for _, version := range imageVersions[1:] {
			offer := gardencorev1beta1.ExpirableVersion{Version: version}
			image.Versions = append(image.Versions, gardencorev1beta1.MachineImageVersion{ExpirableVersion: offer})
		}
	})
	e := editor{rand.New(rand.NewPCG(16, 1))}
	verdicts := map[string]int{}
	for round := range editsToPlan {
		spec := written.DeepCopy()
		for range 1 + e.IntN(2) {
			e.editShoot(spec)
		}
		edited := *w.shoot
		edited.Shoot = *w.shoot.DeepCopy()
		edited.Spec = *spec.DeepCopy()
		gardencorev1beta1.SetObjectDefaults_Shoot(&edited.Shoot)

		file := oneOf(e, edited.DeepCopy(), &gardencorev1beta1.Shoot{
			TypeMeta: edited.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: shootName}, Spec: *spec,
		})
		operation := oneOf(e, "", "", "", "", "", "", constants.OperationRotateCAStart,
			constants.OperationRotateServiceAccountKeyStart, constants.OperationRotateCAStartWithoutWorkersRollout)
		if operation != "" {
			file.Annotations = map[string]string{constants.GardenerOperation: operation}
			startRotation(&edited.Shoot, operation, metav1.NewTime(time.Unix(int64(1_700_000_000+round), 0).UTC()))
		}

		plan := w.plan(file)
		before, after := w.workerOf(w.shoot), w.workerOf(&edited)
		for i, pool := range plan.Pools {
			wouldRoll := poolHash(t, before.Spec.Pools[i], w.shoot) != poolHash(t, after.Spec.Pools[i], &edited)
			verdicts[pool.Effect]++
			if pool.Name != after.Spec.Pools[i].Name || (pool.Effect != cannotTell && wouldRoll != (pool.Effect == rolls)) {
				t.Fatalf("round %d: pool %s would roll: %t, but the plan is %+v, for\n%s", round, pool.Name, wouldRoll, plan, asYAML(t, file))
			}
		}
		equal(t, "the pools in the plan", len(after.Spec.Pools), len(plan.Pools))
		// A rotation's time goes into the names.
		if operation == "" {
			equal(t, fmt.Sprintf("round %d: the changes, beside those for gardenlet's Worker", round),
				w.plan(after).KubernetesChanges, plan.KubernetesChanges)
		}
		if round%carryOutEvery == carryOutEvery-1 {
			written, *w.shoot = *spec, edited
			w.reconcileWorker()
		}
	}
	t.Log("verdicts:", verdicts)
	if verdicts[rolls] < editsToPlan/4 || verdicts["EFFECT_NONE"] < editsToPlan/4 || verdicts[cannotTell] > editsToPlan/10 {
		t.Fatal("too few verdicts of one kind, or too many that say nothing")
	}
}

func TestThePlanOfACloudProfileEditIsWhatMaintenanceWouldDo(t *testing.T) {
	w, _ := newEditedWorld(t, func(*shoot) {})
	e := editor{rand.New(rand.NewPCG(16, 2))}
	updates := map[string]int{}
	for round := range editsToPlan {
		isAutomatic := round >= editsToPlan/2
		w.shoot.Spec.Maintenance.AutoUpdate.MachineImageVersion = &isAutomatic
		w.run()
		profile := w.shoot.profile.DeepCopy()
		e.offerImages(&profile.Spec.MachineImages[0])
		plan := w.plan(profile)

		gardencorev1beta1.SetObjectDefaults_CloudProfile(profile)
		want := imageAfterMaintenance(t, w.shoot, profile)
		got := ""
		if pool := plan.Pools[0]; pool.Effect == rolls {
			got = pool.Causes[0].After
		} else if pool.Effect == cannotTell {
			got = cannotTell
		}
		equal(t, fmt.Sprintf("round %d: the new image, with %s", round, asYAML(t, profile.Spec.MachineImages)), want, got)
		updates[want]++
	}
	equal(t, fmt.Sprintf("whether every outcome is among %v", updates), len(imageVersions), len(updates))
}

// imageAfterMaintenance is empty if the first pool keeps its image.
func imageAfterMaintenance(t *testing.T, s *shoot, profile *gardencorev1beta1.CloudProfile) string {
	pool := s.Spec.Provider.Workers[0]
	image, err := maintenance.DetermineMachineImage(profile, pool.Machine.Image)
	must(t, err)
	machineType := helper.FindMachineTypeByName(profile.Spec.MachineTypes, pool.Machine.Type)
	offered := maintenance.FilterMachineImageVersions(&image, pool, semver.MustParse(s.Spec.Kubernetes.Version), machineType, nil)
	isOffered, at := helper.ShootMachineImageVersionExists(*offered, *pool.Machine.Image)
	isForced := !isOffered || helper.VersionIsExpired(offered.Versions[at].ExpirableVersion)
	if !isForced && !*s.Spec.Maintenance.AutoUpdate.MachineImageVersion {
		return ""
	}
	// An error means that there is no version to go to.
	version, _ := maintenance.DetermineMachineImageVersion(pool.Machine.Image, offered, isForced)
	return version
}

// startRotation sets the status as gardenlet's reconciler does, whose functions for that are not exported.
func startRotation(s *gardencorev1beta1.Shoot, operation string, now metav1.Time) {
	if operation == constants.OperationRotateServiceAccountKeyStart {
		helper.MutateShootServiceAccountKeyRotation(s, func(r *gardencorev1beta1.ServiceAccountKeyRotation) { r.LastInitiationTime = &now })
		return
	}
	helper.MutateShootCARotation(s, func(r *gardencorev1beta1.CARotation) {
		r.PendingWorkersRollouts = nil
		if operation == constants.OperationRotateCAStartWithoutWorkersRollout {
			for _, pool := range s.Spec.Provider.Workers {
				waiting := gardencorev1beta1.PendingWorkersRollout{Name: pool.Name, LastInitiationTime: r.LastInitiationTime}
				r.PendingWorkersRollouts = append(r.PendingWorkersRollouts, waiting)
			}
		}
		r.LastInitiationTime = &now
	})
}

// workerOf has gardenlet's component write the Shoot's Worker, into a copy of the seed.
func (w *world) workerOf(s *shoot) *extensionsv1alpha1.Worker {
	written := get(w.seed, shootName, &extensionsv1alpha1.Worker{})
	infrastructure := get(w.seed, shootName, &extensionsv1alpha1.Infrastructure{})
	copied := fake.NewClientBuilder().WithScheme(kubernetes.SeedScheme).WithObjects(written, infrastructure).Build()
	g := &gardenlet{t: w.t, seed: &seed{Client: copied, t: w.t}, shoot: s}
	must(w.t, g.worker().Deploy(w.t.Context()))
	written = get(g.seed, shootName, &extensionsv1alpha1.Worker{})
	written.TypeMeta = metav1.TypeMeta{APIVersion: "extensions.gardener.cloud/v1alpha1", Kind: "Worker"}
	return written
}

func poolHash(t *testing.T, pool extensionsv1alpha1.WorkerPool, s *shoot) string {
	hash, err := worker.WorkerPoolHash(pool, &extensionscontroller.Cluster{Shoot: &s.Shoot}, nil, nil)
	must(t, err)
	return hash
}

func (w *world) plan(manifest any) workersPlan {
	command := exec.Command(os.Getenv(binaryVariable), "plan", "--namespace", namespace, "--output=json",
		"--service", w.service.url, "--kubeconfig", w.seed.kubeconfig(w.seed.config.BearerToken),
		"--filename", tempFile(w.t, asYAML(w.t, manifest)))
	output, err := command.CombinedOutput()
	var parsed struct{ Results []workersPlan }
	if command.ProcessState.ExitCode() == 1 || json.Unmarshal(output, &parsed) != nil {
		w.t.Fatalf("%v: %s\nfor\n%s", err, output, asYAML(w.t, manifest))
	}
	return parsed.Results[1]
}

func asYAML(t *testing.T, value any) string {
	text, err := yaml.Marshal(value)
	must(t, err)
	return string(text)
}
