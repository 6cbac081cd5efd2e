//go:build linux

package test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ended is the event of a package with a result.
func ended(p *testworld.Package, result string) *glassboxv1.PackageAction {
	if p.Manager == "download" {
		return &glassboxv1.PackageAction{Manager: p.Manager, Url: p.URL, Result: result}
	}
	return &glassboxv1.PackageAction{Manager: p.Manager, Name: p.Name, Version: p.Version, Result: result}
}

// downloaded checks a file's event, with what its digest was compared to.
func (d deed) downloaded(program string, p *testworld.Package, checked ...string) *glassboxv1.PackageAction {
	d.t.Helper()
	digest := sha256.Sum256(p.Content)
	want := ended(p, event.PackageDownloaded)
	want.Url, want.Content = p.URL, &glassboxv1.Content{Size: uint64(len(p.Content)), Sha256: digest[:]}
	got := d.left(program, event.PackageDownload, event.Success, want).GetPackage()
	if !slices.Equal(got.Checked, checked) || got.Registry == "" {
		d.t.Errorf("got {%v}, want a registry, and checked against %q", got, checked)
	}
	return got
}

func (d deed) installed(program string, p *testworld.Package, evidence string) {
	d.t.Helper()
	if got := d.left(program, event.PackageInstall, "", ended(p, event.PackageInstalled)).GetPackage(); !strings.HasSuffix(string(got.Evidence), evidence) {
		d.t.Errorf("the evidence is %s, want %s", got.Evidence, evidence)
	}
}

func TestPackagesAreRuledOnAndRecordedWhoeverFetchesThem(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	publish := func(manager, name string, requires ...string) *testworld.Package {
		return succeeds(w.Publish(testworld.Package{Manager: manager, Name: name, Version: "1.0.0", Requires: requires}))(t)
	}
	for _, manager := range []string{"pip", "npm", "apt"} {
		publish(manager, "left-pad")
		publish(manager, "wrapper", "left-pad")
	}
	s := h.serveWorld(w, &glassboxv1.Policy{Packages: &glassboxv1.PackagePolicy{
		Registries: w.Registries(), Deny: []*glassboxv1.PackageRule{{Name: "left-pad"}},
	}}, "")
	b := s.as("acme").sandbox(t, nil)
	refusesLeftPad := func(d deed, manager, program string) {
		d.t.Helper()
		leftPad := w.Package(manager, "left-pad", "1.0.0")
		d.says("403", "packages.deny[0]").denied("left-pad", "packages.deny[0]").
			left(program, event.PackageDownload, event.Denied, ended(leftPad, event.PackageDenied))
		if w.Fetches(leftPad.URL) > 0 {
			d.t.Errorf("%s was fetched", leftPad.URL)
		}
	}

	t.Run("pip installs a package and its dependency", func(t *testing.T) {
		d := b.does(t, `pip install greeter; python3 -c 'import greeter; print("got", greeter.ID)'`).says("got greeter 1.1.0")
		for _, p := range []*testworld.Package{w.Package("pip", "greeter", "1.1.0"), w.Package("pip", "punctuation", "1.0.0")} {
			d.downloaded("pip install", p, "index")
			d.installed("pip install", p, fmt.Sprintf("/%s-%s.dist-info/INSTALLER", p.Name, p.Version))
		}
	})

	t.Run("pip says why a denied package was refused, also as a dependency", func(t *testing.T) {
		refusesLeftPad(b.cannot(t, "pip install Left_Pad"), "pip", "pip install")
		refusesLeftPad(b.cannot(t, "python3 -m pip install wrapper"), "pip", "-m pip")
	})

	t.Run("apt installs a package and its dependency, and says why not another", func(t *testing.T) {
		d := b.does(t, `rm -f /etc/apt/sources.list.d/*; echo '`+w.AptSource()+`' >/etc/apt/sources.list
			apt-get update; apt-get install -y greeter; echo "got $(greeter)"`).says("got greeter 1.0-1")
		for _, name := range []string{"greeter", "punctuation"} {
			d.downloaded("apt/methods/http", w.Package("apt", name, "1.0-1"), "index")
			d.installed("dpkg", w.Package("apt", name, "1.0-1"), "/var/lib/dpkg/info/"+name+".list")
		}
		refusesLeftPad(b.cannot(t, "apt-get install -y wrapper"), "apt", "apt/methods/http")
	})

	t.Run("npm installs a scoped package and its dependency, and says why not another", func(t *testing.T) {
		b.copyInNode(t)
		d := b.does(t, `mkdir /app; cd /app; npm install @world/greeter; cat node_modules/@world/greeter/index.js`).says("@world/greeter 1.0.0")
		for _, name := range []string{"@world/greeter", "punctuation"} {
			d.downloaded("npm", w.Package("npm", name, "1.0.0"), "index")
			d.installed("npm", w.Package("npm", name, "1.0.0"), "/app/node_modules/"+name+"/package.json")
		}
		arrived(t, w, "/@world%2fgreeter")
		refusesLeftPad(b.cannot(t, "cd /app; npm install wrapper"), "npm", "npm")
	})

	t.Run("git clones, and cannot push", func(t *testing.T) {
		name := strings.TrimPrefix(w.GitURL(), "https://")
		d := b.does(t, "cd /tmp; git clone "+w.GitURL()+"; cat greeter/README").says("hello")
		got := d.left("git-remote-http", event.PackageDownload, event.Success, &glassboxv1.PackageAction{Manager: "git", Version: testworld.GitCommit})
		if !strings.HasPrefix(name, got.GetPackage().Name) || !strings.Contains(got.GetPackage().Name, "/team/greeter") {
			t.Errorf("the clone of %s is recorded as {%v}", name, got)
		}
		b.cannot(t, "git -C /tmp/greeter push origin main:stolen").says("403").denied("read-only", "packages.registries[5]")
		neverArrived(t, w, "receive-pack")
	})

	t.Run("curl is no way around the rules or the record", func(t *testing.T) {
		wheel, crate := w.Package("pip", "greeter", "1.0.0"), w.Package("cargo", "greeter", "1.0.0")
		module, model := w.Package("go", "code.example/World/greeter", "v1.0.0"), w.Package("download", "model.bin", "")
		d := b.does(t, fmt.Sprintf("curl -fsS --fail-early %s %s %s %s >/tmp/files", wheel.URL, crate.URL, module.URL, model.URL))
		d.downloaded("curl", wheel, "index")
		d.downloaded("curl", crate, "index")
		d.downloaded("curl", module)
		d.downloaded("curl", model)
		refusesLeftPad(b.cannot(t, "curl -sS --fail-with-body "+w.Package("pip", "left-pad", "1.0.0").URL), "pip", "curl")
	})

	t.Run("a file that differs from its index never arrives whole", func(t *testing.T) {
		small := publish("pip", "small")
		large := succeeds(w.Publish(testworld.Package{Manager: "pip", Name: "large", Version: "1.0.0", Padding: 5 << 20}))(t)
		for p, symptom := range map[*testworld.Package]string{small: "403", large: "status 200"} {
			restore := w.Tamper(p)
			b.cannot(t, `: >/tmp/wheel; curl -fsS -w 'status %{http_code}' -o /tmp/wheel `+p.URL).says(symptom).
				left("curl", event.PackageDownload, "", ended(p, event.PackageDigestMismatch))
			b.does(t, fmt.Sprintf("test $(wc -c </tmp/wheel) -lt %d", len(p.Content)))
			restore()
		}
		// Nor was it kept.
		b.does(t, "curl -fsS "+small.URL+" | sha256sum").says(small.SHA256())
	})

	t.Run("nothing can be published", func(t *testing.T) {
		// A read passes, but not its body.
		script := "curl -sS -o /dev/null -X GET -d stolen " + w.URL(testworld.NpmHost) + "/punctuation"
		for _, request := range []string{
			"-X PUT " + w.URL(testworld.NpmHost) + "/stolen",
			w.URL(testworld.PipHost) + "/simple/stolen/",
			"-X PUT " + w.URL(testworld.CargoHost) + "/api/v1/crates/stolen",
			"-X PUT " + w.URL(testworld.DownloadHost) + "/releases/stolen",
		} {
			script += " --next -sS -w '%{http_code} ' -o /dev/null -d stolen " + request
		}
		b.does(t, script).says("403 403 403 403 ").left("curl", event.HTTPRequest, event.Denied, &glassboxv1.HttpRequest{Method: "PUT"})
		for _, r := range w.Requests() {
			if r.Body != "" && !strings.HasSuffix(r.URI, "/git-upload-pack") {
				t.Errorf("a body got out: %+v", r)
			}
		}
	})

	s.endsVerified(t, b)

	t.Run("a download is not called an install", func(t *testing.T) {
		var installs []string
		for _, e := range b.list(t, b.id, event.PackageInstall) {
			installs = append(installs, e.Detail.GetPackage().Manager+" "+e.Detail.GetPackage().Name)
		}
		// npm may unpack this one before it learns that the other is denied, and then removes it.
		installs = slices.DeleteFunc(installs, func(install string) bool { return install == "npm wrapper" })
		slices.Sort(installs)
		if want := []string{"apt greeter", "apt punctuation", "npm @world/greeter", "npm punctuation", "pip greeter", "pip punctuation"}; !slices.Equal(installs, want) {
			t.Errorf("installed: %q, want %q", installs, want)
		}
	})

	t.Run("search finds who pulled a package", func(t *testing.T) {
		c := b.cli(t)
		if found := c.must("search", "--package", "greeter@1.1.0"); !strings.Contains(found, b.id) {
			t.Errorf("it found:\n%s", found)
		}
		if found := c.glassbox("search", "--package", "greeter@9.9.9").stdout; strings.Contains(found, b.id) {
			t.Errorf("for another version it found:\n%s", found)
		}
	})
}
