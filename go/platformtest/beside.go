package platformtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gardener/gardener-extension-provider-openstack/pkg/apis/openstack/helper"
	openstackinfrastructure "github.com/gardener/gardener-extension-provider-openstack/pkg/controller/infrastructure"
	openstackworker "github.com/gardener/gardener-extension-provider-openstack/pkg/controller/worker"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/extensions/pkg/controller/infrastructure"
	"github.com/gardener/gardener/extensions/pkg/controller/worker"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	wantedLabel = "trowel/wanted"
	ownedLabel  = "trowel/owned"
	goAccount   = "system:serviceaccount:extension-provider-openstack-x7k2p:gardener-extension-provider-openstack"
	shimAccount = "system:serviceaccount:trowel:shim"
	// The Go extension's 20 minutes, cut down so that a test can wait them out.
	goPassTimeout = 30 * time.Second
)

// beside is the shim and the Go extension on one seed, both running, with the admission policy between them.
type beside struct {
	t       *testing.T
	mode    string
	flags   []string
	seed    *seed
	service service
	shim    *process
	stopGo  func()
	// goPasses counts the calls of the Go extension's actuators.
	goPasses atomic.Int64
	// mayOverlap is for a test that takes the policy away.
	mayOverlap atomic.Bool
}

// newWorldBeside starts both controllers. The flags are the shim's.
func newWorldBeside(t *testing.T, mode string, flags ...string) (*openStackWorld, *beside) {
	b := &beside{t: t, mode: mode, flags: flags}
	w := newOpenStackWorld(t, b.start)
	w.startOnNewSeed = b.start
	return w, b
}

// start is an extension. On a new seed it starts both controllers afresh.
func (b *beside) start(_ *testing.T, seed *seed, service service) (stop func()) {
	b.seed, b.service = seed, service
	b.installPolicy(shimAccount)
	b.startGo()
	b.startShim()
	return func() {
		b.shim.stop()
		b.stopGo()
	}
}

// installPolicy applies the chart's policy, as if it had been rendered for this account.
func (b *beside) installPolicy(account string) {
	text := strings.ReplaceAll(readFile(b.t, repository, "examples", "takeover-"+b.mode+".yaml"), shimAccount, account)
	applier := kubernetes.NewApplier(b.seed.Client, b.seed.RESTMapper())
	must(b.t, applier.ApplyManifest(b.t.Context(), kubernetes.NewManifestReader([]byte(text)), nil))
	time.Sleep(2 * time.Second) // The API server looks for changed policies once a second.
}

func (b *beside) deletePolicy() {
	must(b.t, b.seed.DeleteAllOf(b.t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{}))
}

func (b *beside) startShim() {
	limit := (goPassTimeout + 2*time.Second).String()
	b.shim = startTrowel(b.t, append([]string{"shim", "gardener", "--service", b.service.url, "--types=openstack",
		"--kubeconfig", b.seed.shimKubeconfig(), "--leader-election=false", "--takeover", b.mode, "--go-pass-limit", limit,
		"--settle-seconds=2", "--heartbeat-renew-interval-seconds=1", "--metrics-listen=127.0.0.1:0"}, b.flags...)...)
	b.shim.said(`(watching Workers)`)
}

// asGo is the seed as the Go extension's ServiceAccount reaches it.
func (b *beside) asGo() *seed {
	config := rest.CopyConfig(b.seed.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: goAccount, Groups: []string{"system:masters"}}
	return &seed{Client: b.seed.Client, t: b.t, config: config}
}

// startGo runs the extension's own actuators under Gardener's own reconcilers, and watches each of their passes.
func (b *beside) startGo() {
	ctx, on := b.t.Context(), b.seed
	options := controller.Options{ReconciliationTimeout: goPassTimeout}
	b.stopGo = startGoControllers(b.t, b.asGo(), func(controllers manager.Manager) {
		must(b.t, infrastructure.Add(controllers, infrastructure.AddArgs{
			Actuator: watched[*extensionsv1alpha1.Infrastructure]{
				openstackinfrastructure.NewActuator(controllers, true), b, on, "Infrastructure",
			},
			ControllerOptions: options, Type: "openstack", KnownCodes: helper.KnownCodes,
			Predicates: infrastructure.DefaultPredicates(ctx, controllers, false),
		}))
		must(b.t, worker.Add(ctx, controllers, worker.AddArgs{
			Actuator:          watched[*extensionsv1alpha1.Worker]{openstackworker.NewActuator(controllers, nil), b, on, "Worker"},
			ControllerOptions: options, Type: "openstack",
			Predicates: worker.DefaultPredicates(ctx, controllers, false),
		}))
	})
}

func (b *beside) setWanted(wanted bool) {
	value := map[bool]string{true: `"true"`, false: "null"}[wanted]
	b.seed.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, wantedLabel, value))
}

func (b *beside) isWanted() bool {
	var live corev1.Namespace
	must(b.t, b.seed.Get(b.t.Context(), client.ObjectKey{Name: namespace}, &live))
	return live.Labels[wantedLabel] == "true"
}

func (b *beside) extensionObjects() []client.Object {
	return append(b.seed.objects(&extensionsv1alpha1.InfrastructureList{}), b.seed.objects(&extensionsv1alpha1.WorkerList{})...)
}

func isOwned(object client.Object) bool {
	return object.GetLabels()[ownedLabel] != ""
}

// awaitRest waits until each object is with whom the label says, and has been reconciled there.
func (b *beside) awaitRest() {
	b.t.Helper()
	eventually(b.t, "each object rests with its owner", func() bool {
		wanted := b.isWanted()
		for _, object := range b.extensionObjects() {
			last := object.(extensionsv1alpha1.Object).GetExtensionStatus().GetLastOperation()
			isAsked := object.GetAnnotations()["gardener.cloud/operation"] != ""
			if isOwned(object) != wanted || isAsked || last == nil || last.State != "Succeeded" {
				return false
			}
		}
		return true
	})
}

// command runs `trowel` as the seed's administrator, and returns what it prints.
func (b *beside) command(wantedCode int, args ...string) string {
	b.t.Helper()
	command := exec.Command(os.Getenv(binaryVariable), append(args, "--kubeconfig", b.seed.kubeconfig(b.seed.config.BearerToken))...)
	command.Env = []string{}
	output, _ := command.CombinedOutput()
	b.t.Logf("trowel %s\n%s", strings.Join(args, " "), output)
	equal(b.t, "the exit code", wantedCode, command.ProcessState.ExitCode())
	return string(output)
}

func (b *beside) awaitShimMetric(line string) {
	b.t.Helper()
	url := b.shim.said(probesLine)
	eventually(b.t, "the shim's metrics have "+line, func() bool { return strings.Contains(fetchMetrics(url), line+"\n") })
}

// trowelsCalls are the service's counters of ended calls for one kind.
func (b *beside) trowelsCalls(kind string) (sum int) {
	for _, match := range regexp.MustCompile(`(?m)^trowel_calls_total\{kind="`+kind+`".* (\d+)$`).FindAllStringSubmatch(fetchMetrics(b.service.metricsURL), -1) {
		var count int
		fmt.Sscan(match[1], &count)
		sum += count
	}
	return sum
}

// fetchMetrics gives no text if the process does not answer.
func fetchMetrics(origin string) string {
	reply, err := http.Get(origin + "/metrics")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}

type actuator[O client.Object] interface {
	Reconcile(context.Context, logr.Logger, O, *extensionscontroller.Cluster) error
	Delete(context.Context, logr.Logger, O, *extensionscontroller.Cluster) error
	ForceDelete(context.Context, logr.Logger, O, *extensionscontroller.Cluster) error
	Restore(context.Context, logr.Logger, O, *extensionscontroller.Cluster) error
	Migrate(context.Context, logr.Logger, O, *extensionscontroller.Cluster) error
}

// watched fails the test if a pass of the Go extension overlaps with Trowel's having the object.
type watched[O client.Object] struct {
	actuator[O]
	beside *beside
	seed   *seed
	kind   string
}

func (a watched[O]) Reconcile(ctx context.Context, log logr.Logger, object O, cluster *extensionscontroller.Cluster) error {
	defer a.pass(ctx, "Reconcile", object)()
	return a.actuator.Reconcile(ctx, log, object, cluster)
}

func (a watched[O]) Delete(ctx context.Context, log logr.Logger, object O, cluster *extensionscontroller.Cluster) error {
	defer a.pass(ctx, "Delete", object)()
	return a.actuator.Delete(ctx, log, object, cluster)
}

func (a watched[O]) Restore(ctx context.Context, log logr.Logger, object O, cluster *extensionscontroller.Cluster) error {
	defer a.pass(ctx, "Restore", object)()
	return a.actuator.Restore(ctx, log, object, cluster)
}

func (a watched[O]) Migrate(ctx context.Context, log logr.Logger, object O, cluster *extensionscontroller.Cluster) error {
	defer a.pass(ctx, "Migrate", object)()
	return a.actuator.Migrate(ctx, log, object, cluster)
}

// pass checks the start of a pass, and returns the check of its end.
func (a watched[O]) pass(ctx context.Context, operation string, object O) (end func()) {
	b := a.beside
	b.goPasses.Add(1)
	if b.mayOverlap.Load() {
		return func() {}
	}
	checkOwner := func(moment string) {
		live := object.DeepCopyObject().(O)
		if a.seed.Get(context.WithoutCancel(ctx), client.ObjectKeyFromObject(object), live) == nil && isOwned(live) {
			b.t.Errorf("the Go extension's %s of the %s %s while Trowel has it", operation, a.kind, moment)
		}
	}
	checkOwner("begins")
	before := b.trowelsCalls(a.kind)
	return func() {
		checkOwner("ends")
		// A shadowing shim makes dry runs at any time.
		isShadowing := strings.Contains(strings.Join(b.flags, " "), "--shadow")
		if after := b.trowelsCalls(a.kind); after > before && !isShadowing {
			b.t.Errorf("Trowel made %d call(s) for the %s during the Go extension's %s", after-before, a.kind, operation)
		}
	}
}
