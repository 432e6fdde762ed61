// Command bench runs the same work through Trowel and through Gardener's Go extension for one provider, the peer,
// and writes a table and a plot. scripts/bench gives it an API server, and docs/reference/benchmark.md has the method.
//
// Everything runs on loopback, and is measured through Linux's /proc.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// lab is what the scenarios share.
type lab struct {
	provider     provider
	trowel, peer string
	dir, policy  string
	// runs is how often a scenario is repeated, and longRuns the same for one that takes minutes.
	runs, longRuns int
	// clusters is the size of a seed, and machines that of a large Worker. Each is also tried tenfold.
	clusters, machines int
	window             time.Duration

	// cloudEnv tells the contenders where the cloud is, if the manifests cannot.
	cloudEnv []string

	seed   *seed
	fleet  *fleet
	report report
}

// provider is what differs between clouds, besides its part of the manifests in <name>.yaml.
type provider struct {
	name string
	// They run in this order, since the seed only grows.
	scenarios []scenario
	// A chain is the number of cloud requests that must follow one another.
	createChain, deleteChain float64
	// place finds room in the cloud for new clusters, and starts the simulators that it needs.
	place func(*fleet, []*shoot)
}

var providers = map[string]provider{openStack.name: openStack, aws.name: aws}

type scenario struct {
	name string
	run  func(*lab)
}

func main() {
	var l lab
	flag.StringVar(&l.trowel, "trowel", "", "trowel, built with Cargo's dist profile; without this flag, scripts/bench builds it")
	flag.StringVar(&l.peer, "peer", "", "a build of the provider's Go extension; without one, Trowel runs alone")
	flag.StringVar(&l.dir, "dir", "", "the directory with the kubeconfig of an empty cluster; the logs go there too")
	flag.StringVar(&l.policy, "policy", "", "the file with the admission policies; scripts/bench passes the one in examples")
	flag.IntVar(&l.runs, "runs", 5, "how often each scenario is repeated")
	flag.IntVar(&l.longRuns, "long-runs", 3, "the same for those that take minutes")
	flag.IntVar(&l.clusters, "clusters", 250, "the clusters of a seed; a large one has ten times as many")
	flag.IntVar(&l.machines, "machines", 500, "the Machines of a Worker; a large one has ten times as many")
	flag.DurationVar(&l.window, "window", 150*time.Second, "for how long waiting Workers are watched; each is looked at once in 150 s")
	version := flag.String("peer-version", "", "the peer's version, for the results")
	out := flag.String("out", ".", "where benchmark.md and benchmark.svg are written")
	cloud := flag.String("provider", openStack.name, "openstack or aws")
	only := flag.String("only", "", fmt.Sprintf("the scenarios to run, if not all\nopenstack has %s\naws has %s",
		strings.Join(openStack.scenarioNames(), ","), strings.Join(aws.scenarioNames(), ",")))
	floorOf := flag.String("floor", "", "be the controller that does no work, for gardener or kubermatic; the benchmark starts it in this way")
	flag.Parse()
	if *floorOf != "" {
		serveFloor(connect(l.path("kubeconfig")), *floorOf)
	}

	l.provider = providers[*cloud]
	names := l.provider.scenarioNames()
	chosen := names
	if *only != "" {
		chosen = strings.Split(*only, ",")
	}
	switch {
	case l.provider.name == "":
		log.Fatal("-provider must be openstack or aws")
	case l.trowel == "" || l.dir == "" || l.policy == "":
		log.Fatal("-trowel, -dir and -policy are required")
	case l.peer != "" && *version == "":
		log.Fatal("-peer-version is required with -peer")
	case min(l.runs, l.longRuns, l.machines) < 1 || l.clusters < 5:
		log.Fatal("-runs, -long-runs and -machines must be at least 1, and -clusters at least 5")
	case slices.Contains(chosen, "machines") && l.clusters < 2*l.longRuns:
		log.Fatal("the scenario machines needs two clusters for each of -long-runs")
	case slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }):
		log.Fatalf("-only: the scenarios are %s", strings.Join(names, ", "))
	}
	check(os.MkdirAll(*out, 0o755))

	uncache(l.trowel)
	if l.peer != "" {
		uncache(l.peer)
	}
	l.issueCertificates()
	l.seed = connect(l.path("kubeconfig"))
	l.fleet = &fleet{lab: &l}
	for _, it := range l.provider.scenarios {
		if slices.Contains(chosen, it.name) {
			log.Printf("scenario %s", it.name)
			it.run(&l)
		}
	}

	table := l.report.table(*version)
	check(os.WriteFile(filepath.Join(*out, "benchmark.md"), []byte(table), 0o644))
	check(os.WriteFile(filepath.Join(*out, "benchmark.svg"), []byte(l.report.plot(*version)), 0o644))
	fmt.Printf("Each Cluster is %d kB.\n\n%s", l.fleet.clusterBytes/1000, table)
}

func (p provider) scenarioNames() (names []string) {
	for _, it := range p.scenarios {
		names = append(names, it.name)
	}
	return names
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// check ends the benchmark, and with it every process that it has started.
func check(err error) {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
