//go:build linux

package test

import (
	"archive/tar"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/testworld"
)

// Debian keeps what npm and node need here, among much else. Other builds of npm bring their own.
const debianModules = "/usr/share/nodejs"

// The guest's C library may be older than this host's, so node brings its own.
const nodeWrapper = `#!/bin/sh
export NODE_PATH=` + debianModules + `
exec /opt/node/ld-linux-x86-64.so.2 --library-path /opt/node /opt/node/node "$@"
`

var (
	nodeCode     = regexp.MustCompile(`\.(js|cjs|mjs|json|wasm)$`)
	loadedByNode = regexp.MustCompile(`(/\S+) \(0x`)
)

// copyInNode gives a session this host's node and npm, which the template lacks.
func (b sandbox) copyInNode(t *testing.T) {
	t.Helper()
	c := b.cli(t)
	c.must("cp", c.packNode(), b.id+":/tmp/node.tar")
	b.does(t, unpackNode)
}

const unpackNode = "tar xf /tmp/node.tar -C / --no-same-owner --no-same-permissions --touch; rm /tmp/node.tar"

// packNode returns the path of a tar file with this host's node and npm.
func (h *host) packNode() string {
	t := h.t
	node := strings.TrimSpace(h.program("node", "-p", "process.execPath"))
	npm := succeeds(filepath.EvalSymlinks(succeeds(exec.LookPath("npm"))(t)))(t)
	file := succeeds(os.Create(filepath.Join(h.dir, "node.tar")))(t)
	defer file.Close()
	archive := tar.NewWriter(file)
	add := func(name string, content []byte) {
		succeeds(0, archive.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(content))}))(t)
		succeeds(archive.Write(content))(t)
	}

	add("/opt/node/node", succeeds(os.ReadFile(node))(t))
	for _, library := range loadedByNode.FindAllStringSubmatch(h.program("ldd", node), -1) {
		add("/opt/node/"+filepath.Base(library[1]), succeeds(os.ReadFile(library[1]))(t))
	}
	add("/usr/local/bin/node", []byte(nodeWrapper))
	add("/usr/local/bin/npm", []byte("#!/bin/sh\nexec node "+npm+` "$@"`))

	// Each file costs events and emulated time, so only code that npm needs is copied.
	root := filepath.Dir(filepath.Dir(npm))
	needed := func(string) bool { return true }
	if filepath.Dir(root) == debianModules {
		root, needed = debianModules, h.modulesThatNpmLoads()
	}
	succeeds(0, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Type() == fs.ModeSymlink && (needed(path) || filepath.Dir(path) == root):
			return archive.WriteHeader(&tar.Header{Name: path[1:], Typeflag: tar.TypeSymlink, Linkname: succeeds(os.Readlink(path))(t)})
		case entry.Type().IsRegular() && needed(path) && nodeCode.MatchString(path):
			add(path, succeeds(os.ReadFile(path))(t))
		}
		return nil
	}))(t)
	succeeds(0, archive.Close())(t)
	return file.Name()
}

// rehearsal sends every connection to loopback, and prints the files that node loaded.
const rehearsal = `const dns = require("dns"), lookup = dns.lookup
dns.lookup = (name, ...rest) => lookup("127.0.0.1", ...rest)
process.on("exit", () => require("fs").appendFileSync("loaded", Object.keys(require.cache).join("\n") + "\n"))`

// modulesThatNpmLoads rehearses a good and a bad install on this host, to tell
// which of Debian's modules matter.
func (h *host) modulesThatNpmLoads() (needed func(path string) bool) {
	h.t.Helper()
	w := succeeds(testworld.Start())(h.t)
	defer w.Close()
	h.write("package.json", "{}")
	loaded := h.program("env", "-i", "PATH="+os.Getenv("PATH"), "HOME="+h.dir,
		"NODE_OPTIONS=--require "+h.write("rehearsal.js", rehearsal), "npm_config_registry="+w.PlainURL(testworld.NpmHost),
		"sh", "-ec", "npm install @world/greeter >&2; ! npm install absent; cat loaded")
	// Node itself reads the first four as it starts, and npm looks for the last.
	modules := map[string]bool{"acorn": true, "acorn-walk": true, "cjs-module-lexer": true, "undici": true, "node-gyp": true}
	for path := range strings.Lines(loaded) {
		modules[moduleOf(path)] = true
	}
	return func(path string) bool { return modules[moduleOf(path)] }
}

func moduleOf(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, debianModules+"/"), "/")
	return name
}
