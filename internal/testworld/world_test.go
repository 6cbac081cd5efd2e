package testworld_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/glassbox/glassbox/internal/testworld"
)

func start(t *testing.T) *testworld.World {
	t.Helper()
	w, err := testworld.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := w.Close(); err != nil {
			t.Error(err)
		}
	})
	return w
}

func get(t *testing.T, w *testworld.World, url string) []byte {
	t.Helper()
	response, err := w.Client().Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	return body
}

// behindProxy runs a script of this host's tools, which reach the world through its proxy.
func behindProxy(t *testing.T, w *testworld.World, script string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Stderr = t.TempDir(), &stderr
	cmd.Env = append(os.Environ(), "HTTPS_PROXY="+w.Proxy.URL, "https_proxy="+w.Proxy.URL, "NO_PROXY=", "no_proxy=",
		"SSL_CERT_FILE="+w.Proxy.CAFile, "GIT_SSL_CAINFO="+w.Proxy.CAFile, "GIT_CONFIG_GLOBAL="+os.DevNull,
		"GOPROXY=https://"+testworld.GoHost, "GOSUMDB=off", "GOFLAGS=-modcacherw", "GOMODCACHE="+filepath.Join(cmd.Dir, "cache"))
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	return string(stdout)
}

func TestEveryFileIsServedAndCanBeTamperedWith(t *testing.T) {
	w, other := start(t), start(t)
	for _, listed := range testworld.Stock() {
		p := w.Package(listed.Manager, listed.Name, listed.Version)
		restore := w.Tamper(p)
		if got := get(t, w, p.URL); bytes.Equal(got, p.Content) || len(got) != len(p.Content) {
			t.Errorf("%s: want other bytes of the same size", p.URL)
		}
		restore()
		if !bytes.Equal(get(t, w, p.URL), other.Package(p.Manager, p.Name, p.Version).Content) || w.Fetches(p.URL) != 2 {
			t.Errorf("%s differs between worlds, or was not fetched twice", p.URL)
		}
	}
}

func TestIndexesNameTheDigest(t *testing.T) {
	w := start(t)
	for url, digest := range map[string]string{
		w.URL(testworld.PipHost) + "/simple/greeter/":                                     w.Package("pip", "greeter", "1.1.0").SHA256(),
		w.URL(testworld.NpmHost) + "/@world%2fgreeter":                                    w.Package("npm", "@world/greeter", "1.0.0").Integrity(),
		w.URL(testworld.CargoHost) + "/index/gr/ee/greeter":                               w.Package("cargo", "greeter", "1.0.0").SHA256(),
		w.PlainURL(testworld.AptHost) + "/debian/dists/stable/main/binary-amd64/Packages": w.Package("apt", "greeter", "1.0-1").SHA256(),
	} {
		if index := get(t, w, url); !bytes.Contains(index, []byte(digest)) {
			t.Errorf("%s lacks %s:\n%s", url, digest, index)
		}
	}
}

func TestRequestsAreEchoedAsTheyWereSpelled(t *testing.T) {
	w := start(t)
	var got testworld.Echo
	if err := json.Unmarshal(get(t, w, w.URL("any.example")+"/a%2fb//c?d=%41"), &got); err != nil {
		t.Fatal(err)
	}
	if got.Host != "any.example" || got.URI != "/a%2fb//c?d=%41" || got.Proto != "HTTP/2.0" || got.Proxied {
		t.Errorf("got %+v", got)
	}
}

func TestNoiseHasTheSizeAskedFor(t *testing.T) {
	w := start(t)
	want, _ := io.ReadAll(testworld.Noise(2_500_000))
	if got := get(t, w, testworld.NoiseURL(w.URL(testworld.DownloadHost), 2_500_000)); len(got) != 2_500_000 || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes that differ", len(got))
	}
}

func TestGitAndGoWorkThroughTheProxy(t *testing.T) {
	w := start(t)
	got := behindProxy(t, w, `git clone -q `+w.GitURL()+` && git -C greeter rev-parse HEAD && git -C greeter push -q origin main:pushed
		go mod init job && go get code.example/World/greeter && ls cache/code.example`)
	if want := testworld.GitCommit + "\n!world\npunctuation@v1.0.0\n"; got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
	if !slices.Contains(w.Proxy.Tunnels(), "go.example:443") || !w.Requests()[0].Proxied {
		t.Errorf("the proxy saw %q", w.Proxy.Tunnels())
	}
}

func TestDNSAnswersOnlyWhatItWasGiven(t *testing.T) {
	w := start(t)
	w.DNS.Set("known.example", netip.MustParseAddr("127.0.0.2"))
	known, err := dns.Exchange(new(dns.Msg).SetQuestion("Known.example.", dns.TypeA), w.DNS.Address)
	if err != nil || len(known.Answer) != 1 || !known.Answer[0].(*dns.A).A.Equal(net.IPv4(127, 0, 0, 2)) {
		t.Errorf("got %v, %v", known, err)
	}
	unknown, err := dns.Exchange(new(dns.Msg).SetQuestion("unknown.example.", dns.TypeA), w.DNS.Address)
	if err != nil || unknown.Rcode != dns.RcodeNameError {
		t.Errorf("got %v, %v", unknown, err)
	}
	if got := strings.Join(w.DNS.Queries(), " "); got != "known.example unknown.example" {
		t.Errorf("recorded %q", got)
	}
}
