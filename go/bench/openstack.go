package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// So that a simulator holds as much on a large seed as on a small one, and its own cost does not grow.
const clustersPerCloud = 250

var openStack = provider{
	name: "openstack",
	scenarios: []scenario{
		{"life", (*lab).createAndDelete},
		{"unchanged", (*lab).unchanged},
		{"plan", func(l *lab) { l.plan(l.clusters, l.runs) }},
		{"policy", (*lab).policyCost},
		{"service", (*lab).serviceAlone},
		{"unchanged-workers", (*lab).unchangedWorkers},
		{"pools", (*lab).manyPools},
		{"kubermatic", (*lab).kubermaticPass},
		{"workers", (*lab).workers},
		{"large", (*lab).largeSeed},
		{"large-plan", func(l *lab) { l.plan(10*l.clusters, 1) }},
		{"machines", (*lab).manyMachines},
	},
	createChain: 6,
	deleteChain: 3,
	place:       (*fleet).placeOnOpenStack,
}

func (f *fleet) placeOnOpenStack(shoots []*shoot) {
	var projects []func()
	for _, s := range shoots {
		if s.Number%clustersPerCloud == 0 {
			f.sandboxes = append(f.sandboxes, f.startSandbox())
			f.keystone = logIn(f.sandboxes[len(f.sandboxes)-1])
		}
		keystone := f.keystone
		if s.Number%clustersPerProject == 0 {
			projects = append(projects, func() { keystone.addProject(s.Project) })
		}
		s.Region, s.ZonePrefix, s.Keystone = "RegionOne", "zone-", keystone.url
	}
	each(projects, func(add func()) { add() })
}

// keystone is the administrator's session with one simulated OpenStack.
type keystone struct{ url, token string }

func logIn(sandbox *process) *keystone {
	k := &keystone{url: sandbox.said(`simulating OpenStack at (\S+)\n`)}
	_, header := k.identity("POST", "auth/tokens", `{"auth": {
		"identity": {"methods": ["password"], "password": {"user": {"name": "admin", "password": "admin-password", "domain": {"name": "Default"}}}},
		"scope": {"project": {"name": "admin", "domain": {"name": "Default"}}}}}`)
	k.token = header.Get("X-Subject-Token")
	return k
}

// addProject makes one with a member. Its name is also the member's name and password.
func (k *keystone) addProject(name string) {
	project, _ := k.identity("POST", "projects", fmt.Sprintf(`{"project": {"name": %q}}`, name))
	user, _ := k.identity("POST", "users", fmt.Sprintf(`{"user": {"name": %q, "password": %[1]q}}`, name))
	// The peer cannot delete a cluster without the second role.
	for _, role := range []string{"member", "load-balancer_member"} {
		found, _ := k.identity("GET", "roles?name="+role, "")
		k.identity("PUT", fmt.Sprintf("projects/%s/users/%s/roles/%s", project.Project.ID, user.User.ID, found.Roles[0].ID), "")
	}
}

type keystoneReply struct {
	Project, User struct{ ID string }
	Roles         []struct{ ID string }
}

func (k *keystone) identity(method, path, body string) (decoded keystoneReply, header http.Header) {
	request := must(http.NewRequest(method, k.url+"/"+path, bytes.NewBufferString(body)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {k.token}}
	reply := must(http.DefaultClient.Do(request))
	defer reply.Body.Close()
	text := must(io.ReadAll(reply.Body))
	if reply.StatusCode >= 300 {
		check(fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, text))
	}
	if len(text) > 0 {
		check(json.Unmarshal(text, &decoded))
	}
	return decoded, reply.Header
}
