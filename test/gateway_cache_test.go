//go:build linux

package test

import (
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func withPackages(packages *glassboxv1.PackagePolicy) *glassboxv1.CreateSessionRequest {
	packages.Inherit = true
	return &glassboxv1.CreateSessionRequest{Policy: &glassboxv1.Policy{Packages: packages}}
}

func TestTheCacheServesOnlyItsTenantAndWorksOffline(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	s := h.serveWorld(w, &glassboxv1.Policy{Packages: &glassboxv1.PackagePolicy{Registries: w.Registries()}}, "")
	acme, rival := s.as("acme"), s.as("rival")
	wheel, absent := w.Package("pip", "punctuation", "1.0.0"), w.Package("pip", "greeter", "1.0.0")
	fetch := "curl -sS --fail-with-body "
	offline := withPackages(&glassboxv1.PackagePolicy{Offline: true})

	if acme.sandbox(t, nil).does(t, "pip download punctuation").downloaded("pip download", wheel, "index").Cached {
		t.Error("the first download is called cached")
	}

	t.Run("a later session fetches nothing twice", func(t *testing.T) {
		got := acme.sandbox(t, nil).does(t, fetch+wheel.URL+" | sha256sum").says(wheel.SHA256()).downloaded("curl", wheel, "index")
		if !got.Cached || w.Fetches(wheel.URL) != 1 {
			t.Errorf("%d fetches, and the event {%v}", w.Fetches(wheel.URL), got)
		}
	})

	t.Run("offline, pip installs what is there, and no registry is contacted", func(t *testing.T) {
		before := len(w.Requests())
		b := acme.sandbox(t, offline)
		b.does(t, "pip install punctuation").installed("pip install", wheel, "INSTALLER")
		b.cannot(t, fetch+absent.URL).says("offline").denied("greeter", "packages.offline").
			left("curl", event.PackageDownload, event.Denied, ended(absent, event.PackageOffline))
		if after := w.Requests()[before:]; len(after) > 0 {
			t.Errorf("these got out: %+v", after)
		}
	})

	t.Run("another tenant cannot tell that it is there", func(t *testing.T) {
		rival.sandbox(t, offline).cannot(t, fetch+wheel.URL).says("offline")
		if got := rival.sandbox(t, nil).does(t, fetch+"-O "+wheel.URL).downloaded("curl", wheel, "index"); got.Cached || w.Fetches(wheel.URL) != 2 {
			t.Errorf("%d fetches, and the event {%v}", w.Fetches(wheel.URL), got)
		}
	})

	t.Run("pins bind cached files too", func(t *testing.T) {
		model := w.Package("download", "model.bin", "")
		b := acme.sandbox(t, withPackages(&glassboxv1.PackagePolicy{OnlyPinned: true, Pins: []*glassboxv1.Pin{
			{Manager: "pip", Name: "punctuation", Version: "1.0.0", Digests: []string{"sha256:" + absent.SHA256()}},
			{Manager: "download", Name: strings.TrimPrefix(model.URL, "https://"), Digests: []string{"sha256:" + model.SHA256()}},
		}}))
		b.cannot(t, fetch+wheel.URL).says("403").left("curl", event.PackageDownload, "", ended(wheel, event.PackageDigestMismatch))
		b.cannot(t, fetch+absent.URL).denied("greeter", "packages.only_pinned")
		restore := w.Tamper(model)
		b.cannot(t, fetch+model.URL).says("403").left("curl", event.PackageDownload, "", ended(model, event.PackageDigestMismatch))
		restore()
		b.does(t, fetch+"-O "+model.URL).downloaded("curl", model, "pin")
	})

	t.Run("a session's packages are bounded in size", func(t *testing.T) {
		b := acme.sandbox(t, withPackages(&glassboxv1.PackagePolicy{MaxBytes: 150_000}))
		noise := testworld.NoiseURL(w.URL(testworld.DownloadHost), 100_000)
		b.does(t, fetch+"-O "+noise)
		b.cannot(t, fetch+"-O "+noise).left("curl", event.PackageDownload, "", &glassboxv1.PackageAction{Url: noise, Result: event.PackageTooLarge})
		b.holds(t, event.Limit, "", &glassboxv1.LimitHit{Limit: event.LimitPackageBytes})
	})
}

func TestRunsShareACacheAndObeyALockFile(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	locked, newer := w.Package("pip", "greeter", "1.0.0"), w.Package("pip", "greeter", "1.1.0")
	h.write("requirements.txt", "greeter==1.0.0 \\\n    --hash=sha256:"+locked.SHA256()+"\n")
	policy := h.policyFile(&glassboxv1.Policy{
		Packages: &glassboxv1.PackagePolicy{Registries: w.Registries(), LockFiles: []string{"requirements.txt"}},
		Gateway:  w.Gateway(),
	})
	h.shell("curl -fsS --remote-name-all "+locked.URL+" "+newer.URL, "--policy", policy).is(t, 22, "greeter", "packages.pins")
	h.shell("curl -fsSO "+locked.URL, "--policy", policy).is(t, 0)
	want := &glassboxv1.PackageAction{Name: "greeter", Version: "1.0.0", Cached: true, Checked: []string{"index", "pin"}}
	if got := h.only(event.PackageDownload); !hasFieldsOf(got.Detail, want) || w.Fetches(locked.URL) != 1 || w.Fetches(newer.URL) != 0 {
		t.Errorf("got {%v}, after these requests: %+v", got.Detail, w.Requests())
	}
	if found := h.must("search", "--package", "greeter"); !strings.Contains(found, h.only(event.SessionOpen).Stream.String()) {
		t.Errorf("search found:\n%s", found)
	}
}
