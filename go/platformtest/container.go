package platformtest

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// containerImage is what a container starts from.
type containerImage struct {
	root            string
	user            int
	entrypoint, cmd []string
}

// dockerfileImage follows the Dockerfile, with the program under test in place of the one that it would compile.
func dockerfileImage(t *testing.T) containerImage {
	dockerfile := strings.ReplaceAll(readFile(t, repository, "Dockerfile"), "\\\n", "")
	stated := func(pattern string) string {
		match := regexp.MustCompile("(?m)^" + pattern + "$").FindStringSubmatch(dockerfile)
		if match == nil {
			t.Fatalf("the Dockerfile has no line like %s", pattern)
		}
		return match[1]
	}
	compiled, binary := stated(`RUN cargo install .* --root (\S+)`)+"/bin/trowel", os.Getenv(binaryVariable)
	gathered := stated(`COPY --from=build (\S+) /`)

	made := containerImage{root: filepath.Join(t.TempDir(), "image")}
	gather := strings.NewReplacer(compiled, binary, gathered, made.root).Replace(stated(`RUN (mkdir .*)`))
	run(t, "sh", "-c", gather)
	run(t, "install", "-D", made.root+binary, made.root+compiled)

	var err error
	made.user, err = strconv.Atoi(stated(`USER (\d+):\d+`))
	must(t, err)
	must(t, json.Unmarshal([]byte(stated(`ENTRYPOINT (.*)`)), &made.entrypoint))
	must(t, json.Unmarshal([]byte(stated(`CMD (.*)`)), &made.cmd))
	return made
}

// loopback is a network in which each container has an address of its own, and so can use the ports it asks for.
type loopback struct {
	t      *testing.T
	prefix string
	count  int
	hosts  string
}

func newLoopback(t *testing.T) *loopback {
	if os.Geteuid() != 0 {
		t.Fatal("a container is a chroot here, which needs root")
	}
	return &loopback{t: t, prefix: fmt.Sprintf("127.%d.%d.", 100+rand.IntN(100), rand.IntN(256))}
}

// container is a chroot in which its user can write nothing.
type container struct {
	containerImage
	*process
	t       *testing.T
	address string
	env     []string
}

// container knows the names of those made before it.
func (n *loopback) container(from containerImage, names ...string) *container {
	n.count++
	c := &container{containerImage: from, t: n.t, address: n.prefix + strconv.Itoa(n.count), env: []string{"PATH=/bin"}}
	c.root = filepath.Join(n.t.TempDir(), "root")
	run(n.t, "cp", "--archive", "--link", from.root, c.root)
	for _, name := range names {
		n.hosts += c.address + " " + name + "\n"
	}
	n.announce(c)
	c.write("/etc/host.conf", []byte("multi on\n"), 0o444, 0)
	c.write("/etc/nsswitch.conf", []byte("hosts: files\n"), 0o444, 0)
	return c
}

// announce tells a container the names that there are now.
func (n *loopback) announce(to *container) {
	to.write("/etc/hosts", []byte(n.hosts), 0o444, 0)
}

// write replaces a file in one step, as the kubelet does.
func (c *container) write(path string, content []byte, mode os.FileMode, group int) {
	path = filepath.Join(c.root, path)
	must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(c.t, os.WriteFile(path+".new", content, mode))
	must(c.t, os.Chown(path+".new", 0, group))
	must(c.t, os.Rename(path+".new", path))
}

// command changes one thing in a command line: "all addresses" becomes the container's own.
func (c *container) command(args ...string) *exec.Cmd {
	command := &exec.Cmd{Path: c.entrypoint[0], Dir: "/", Env: c.env}
	if !filepath.IsAbs(command.Path) {
		command.Path = "/bin/" + command.Path
	}
	for _, arg := range slices.Concat(c.entrypoint, args) {
		command.Args = append(command.Args, strings.ReplaceAll(arg, "0.0.0.0:", c.address+":"))
	}
	user := &syscall.Credential{Uid: uint32(c.user), Gid: uint32(c.user)}
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Credential: user}
	return command
}

func (c *container) start(args ...string) {
	c.process = startCommand(c.t, c.command(args...))
}

// fetch waits for a page to be served with 200.
func (c *container) fetch(port int32, path string) (page string) {
	c.t.Helper()
	url := fmt.Sprintf("http://%s:%d%s", c.address, port, path)
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	eventually(c.t, url+" answers", func() bool {
		if c.hasExited() {
			c.t.Fatalf("%s exited", c.name)
		}
		response, err := direct.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		page = string(body)
		return err == nil && response.StatusCode == http.StatusOK
	})
	return page
}
