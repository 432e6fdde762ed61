package main

import (
	"context"
	"fmt"
	"log"
)

const (
	kubermaticAPI      = "/apis/kubermatic.k8c.io/v1"
	kubermaticClusters = kubermaticAPI + "/clusters"
	// The default of the shim's --worker-count.
	kubermaticSlots = 50
)

// kubermaticPass times a pass over unchanged Clusters on OpenStack. Kubermatic's own controller does not take part.
func (l *lab) kubermaticPass() {
	if l.seed.Get().RequestURI(kubermaticAPI).Do(context.Background()).Error() != nil {
		log.Print("left out: the scenario kubermatic needs Kubermatic's CRDs in TROWEL_TEST_DATA")
		return
	}
	clusters := l.createKubermaticSeed()
	start := map[contender]func() group{
		trowel: func() group {
			return l.startTrowel(1, "kubermatic", "--seed-name=bench", "--kubermatic-version=v2.29.0")
		},
		floor: func() group { return l.startFloor("kubermatic") },
	}
	running := start[trowel]()
	l.seed.await(kubermaticClusters, len(clusters), patience, hasPass, func(func()) { each(clusters, l.createKubermaticCluster) })
	running.stop()

	for range l.longRuns {
		for _, who := range []contender{trowel, floor} {
			running := start[who]()
			running.settle()
			// Trowel has yet to log in.
			l.kubermaticPassOver(running, clusters)
			running.settle()
			cpu, requests, count := running.cpu(), l.requestsOfContenders(), float64(len(clusters))
			l.report.add(who, row{fmt.Sprintf("%d unchanged Kubermatic Clusters at once", len(clusters)), "s", false}, l.kubermaticPassOver(running, clusters))
			running.settle()
			l.report.add(who, row{"… CPU for each Cluster", "ms", false}, 1000*(running.cpu()-cpu)/count)
			l.report.add(who, row{"… Kubernetes requests for each Cluster", "", false}, (l.requestsOfContenders()-requests)/count)
			running.stop()
		}
	}
	each(clusters, func(s *shoot) { l.seed.remove(kubermaticClusters + "/" + s.kubermaticName()) })
}

// kubermaticPassOver asks for a pass by removing the time of the last one.
func (l *lab) kubermaticPassOver(running group, clusters []*shoot) float64 {
	return l.seed.await(kubermaticClusters, len(clusters), patience, hasPass, func(start func()) {
		running.frozen(func() {
			each(clusters, func(s *shoot) { l.seed.setLastPass(s.kubermaticName(), nil) })
			l.fleet.asked += len(clusters)
			start()
		})
	})
}

// createKubermaticSeed finds room in the cloud, and makes each simulator a datacenter.
func (l *lab) createKubermaticSeed() []*shoot {
	clusters, datacenters := l.fleet.name(l.clusters), fields{}
	for _, s := range clusters {
		openStack := fields{"authURL": s.Keystone, "region": s.Region, "images": fields{}}
		datacenters[s.datacenter()] = fields{"spec": fields{"openstack": openStack}}
	}
	l.seed.create("/api/v1/namespaces", fields{"metadata": fields{"name": "kubermatic"}})
	l.seed.create(kubermaticAPI+"/namespaces/kubermatic/seeds", fields{
		"apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": fields{"name": "bench"},
		"spec": fields{"kubeconfig": fields{}, "datacenters": datacenters},
	})
	return clusters
}

func (l *lab) createKubermaticCluster(s *shoot) {
	secret := fields{"name": "credential-openstack-" + s.kubermaticName(), "namespace": "kubermatic"}
	l.seed.create("/api/v1/namespaces/kubermatic/secrets", fields{
		"metadata":   secret,
		"stringData": fields{"domain": "Default", "project": s.Project, "username": s.Project, "password": s.Project},
	})
	openStack := fields{
		"credentialsReference": secret, "floatingIPPool": "public", "network": "", "subnetID": "", "routerID": "", "securityGroups": "",
	}
	l.seed.create(kubermaticClusters, fields{
		"apiVersion": "kubermatic.k8c.io/v1", "kind": "Cluster",
		"metadata": fields{"name": s.kubermaticName(), "labels": fields{"project-id": s.Project}},
		"spec": fields{
			"humanReadableName": s.Name, "version": "1.33.5", "exposeStrategy": "Tunneling",
			"clusterNetwork": fields{
				"dnsDomain": "cluster.local", "proxyMode": "ipvs",
				"pods":     fields{"cidrBlocks": []string{"172.25.0.0/16"}},
				"services": fields{"cidrBlocks": []string{"10.240.16.0/20"}},
			},
			"cloud": fields{"dc": s.datacenter(), "providerName": "openstack", "openstack": openStack},
		},
	})
}

func (s *shoot) kubermaticName() string { return fmt.Sprint("k", s.Number) }
func (s *shoot) datacenter() string     { return fmt.Sprint("cloud-", s.Number/clustersPerCloud) }

func (s *seed) setLastPass(cluster string, time any) {
	s.patch(kubermaticClusters+"/"+cluster+"/status", fields{"status": fields{"lastProviderReconciliation": time}})
}

func lacksPass(cluster object) bool { return cluster.Status.LastProviderReconciliation == "" }
func hasPass(e event) bool          { return !lacksPass(e.Object) }
