package main

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// With AWS_ENDPOINT_URL, AWS's SDK signs IAM requests for the cluster's region, and IAM accepts only this one.
const awsRegion = "us-east-1"

var aws = provider{
	name: "aws",
	scenarios: []scenario{
		{"life", (*lab).createAndDelete},
		{"requests", (*lab).awsRequests},
		{"unchanged", (*lab).unchanged},
		{"unchanged-worker", (*lab).unchangedWorker},
	},
	// A read, the VPC, a subnet, the NAT gateway, its state, and the route to it.
	createChain: 6,
	// A read, the NAT gateway, its state, detaching and deleting the internet gateway, the VPC, and the DHCP options.
	deleteChain: 7,
	place:       (*fleet).placeOnAWS,
}

// placeOnAWS uses one sandbox, since a contender has one endpoint for all clusters. Each project has an account
// of its own, so that the simulator, which shares the cores, has only short lists to search.
func (f *fleet) placeOnAWS(shoots []*shoot) {
	if len(f.sandboxes) == 0 {
		f.sandboxes = append(f.sandboxes, f.startSandbox())
		f.pointAt(f.simulatedAWS())
	}
	for _, s := range shoots {
		if s.Number%clustersPerProject == 0 {
			f.accessKey = f.openAccount()
		}
		s.AccessKey = f.accessKey
		s.Region, s.ZonePrefix, s.Zones = awsRegion, awsRegion, []string{"a", "b", "c"}
	}
}

type accessKey struct {
	ID     string `json:"access_key_id"`
	Secret string `json:"secret_access_key"`
}

func (f *fleet) openAccount() (key accessKey) {
	reply := must(http.Post(f.simulatedAWS()+"/aws/accounts", "", nil))
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		check(fmt.Errorf("opening an account: %s", reply.Status))
	}
	check(json.NewDecoder(reply.Body).Decode(&key))
	return key
}

// simulatedAWS is the sandbox's address, without a path.
func (f *fleet) simulatedAWS() string { return f.sandboxes[0].said(`simulating AWS at (\S+)/aws,`) }

// pointAt applies to contenders that start afterwards. Without both variables, AWS's SDK would call real hosts.
func (l *lab) pointAt(address string) {
	l.cloudEnv = []string{"AWS_ENDPOINT_URL=" + address + "/aws", "AWS_EC2_METADATA_DISABLED=true"}
}

// awsRequests looks at each request of a no-change pass. The tap costs time, so no other scenario uses it.
func (l *lab) awsRequests() {
	shoots := l.fleet.name(2)
	shoots[0].Zones = []string{"a"}
	l.fleet.build(shoots)

	tap := startTap(l.fleet.simulatedAWS())
	defer tap.Close()
	l.pointAt(tap.URL)
	defer l.pointAt(l.fleet.simulatedAWS())
	for _, who := range l.contenders() {
		running := l.enter(who)
		// Each may want to store the state in its own way.
		l.pass(running, shoots)
		for range l.runs {
			for i, zones := range []string{"one zone", "three zones"} {
				tap.take()
				l.pass(running, shoots[i:i+1])
				seen := tap.take()
				l.report.add(who, row{"Requests of an unchanged Infrastructure, " + zones, "", true}, float64(len(seen)))
				l.report.add(who, row{"… its writes, " + zones, "", false}, float64(writes(seen)))
				l.report.add(who, row{"… its round trips, " + zones, "", false}, float64(roundTrips(seen)))
			}
		}
		running.stop()
	}
}
