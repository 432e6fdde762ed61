package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

const latency = 100 * time.Millisecond

// cloud is one simulated OpenStack.
type cloud struct {
	*process
	keystone, token string
}

func (l *lab) startCloud() *cloud {
	c := &cloud{process: l.start("sandbox", nil, l.trowel, "sandbox", "--listen=127.0.0.1:0",
		"--metrics-listen=127.0.0.1:0", fmt.Sprint("--latency-ms=", latency.Milliseconds()))}
	c.keystone = c.said(`simulating OpenStack at (\S+)\n`)
	_, header := c.identity("POST", "auth/tokens", `{"auth": {
		"identity": {"methods": ["password"], "password": {"user": {"name": "admin", "password": "admin-password", "domain": {"name": "Default"}}}},
		"scope": {"project": {"name": "admin", "domain": {"name": "Default"}}}}}`)
	c.token = header.Get("X-Subject-Token")
	return c
}

// addProject makes one with a member. Its name is also the member's name and password.
func (c *cloud) addProject(name string) {
	project, _ := c.identity("POST", "projects", fmt.Sprintf(`{"project": {"name": %q}}`, name))
	user, _ := c.identity("POST", "users", fmt.Sprintf(`{"user": {"name": %q, "password": %[1]q}}`, name))
	member, _ := c.identity("GET", "roles?name=member", "")
	c.identity("PUT", fmt.Sprintf("projects/%s/users/%s/roles/%s", project.Project.ID, user.User.ID, member.Roles[0].ID), "")
}

type keystoneReply struct {
	Project, User struct{ ID string }
	Roles         []struct{ ID string }
}

func (c *cloud) identity(method, path, body string) (decoded keystoneReply, header http.Header) {
	request := must(http.NewRequest(method, c.keystone+"/"+path, bytes.NewBufferString(body)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {c.token}}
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
