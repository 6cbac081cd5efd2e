//go:build linux

package test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// talkOverWebSocket prints the server's greeting, and its answer to one message.
// It sends API_TOKEN, if there is one.
func talkOverWebSocket(w *testworld.World) string {
	return fmt.Sprintf(`python3 - <<'END'
import os, socket, ssl
raw = socket.create_connection((%[1]q, %[2]d), timeout=60)
stream = ssl.create_default_context().wrap_socket(raw, server_hostname=%[1]q).makefile("rwb")
def send(data):
    stream.write(data)
    stream.flush()
def receive():
    print(stream.read(stream.read(2)[1]).decode())
send(b"GET /socket HTTP/1.1\r\nHost: %[1]s:%[2]d\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
     b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n"
     b"Authorization: " + os.environb.get(b"API_TOKEN", b"nobody") + b"\r\n\r\n")
assert b" 101 " in (status := stream.readline()), status
while stream.readline().strip():
    pass
receive()
send(b"\x81\x84\0\0\0\0ping")
receive()
END`, testworld.APIHost, w.TLSPort)
}

func TestGatewayPassesWhatIsAllowedAndRecordsWhoAsked(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	inspected, narrow := w.Allow(testworld.APIHost), w.Allow(testworld.GitHost)
	inspected.Inspect = true
	narrow.Methods, narrow.Paths = []string{"GET"}, []string{"/v1/*/issues"}
	network := allowing(inspected, w.Allow(testworld.SecondHost), narrow, w.Allow("*.cdn.example"))
	network.Deny = []*glassboxv1.NetworkRule{{Host: "upload.cdn.example"}}
	network.WildcardBytes = 50
	for _, name := range []string{"img.cdn.example", "upload.cdn.example"} {
		w.DNS.Set(name, netip.MustParseAddr(testworld.Loopback))
	}
	s := h.serveWorld(w, &glassboxv1.Policy{Network: network}, "")
	b := s.as("acme").sandbox(t, nil)
	api, port := w.URL(testworld.APIHost), uint32(w.TLSPort)

	t.Run("curl and HTTP/2 pass an inspected host unchanged", func(t *testing.T) {
		const uri = "/@scope%2fname?q=%41+b"
		d := b.does(t, `curl -fsS -w 'version %{http_version}' -H 'X-Mark: kept' -d 12345 '`+api+uri+`'`).says("version 2")
		if got := arrived(t, w, uri); got.Proto != "HTTP/2.0" || got.Body != "12345" || got.Header.Get("X-Mark") != "kept" {
			t.Errorf("the server got %+v", got)
		}
		answer := d.left("curl", event.DNSQuery, event.Success, &glassboxv1.DnsQuery{Name: testworld.APIHost, Type: "A"}).GetDns().Answer
		if address, _ := netip.ParseAddr(answer); !netip.MustParsePrefix("198.18.0.0/15").Contains(address) {
			t.Errorf("the guest learnt the address %q", answer)
		}
		request := d.left("curl", event.HTTPRequest, event.Success, &glassboxv1.HttpRequest{Method: "POST", Url: []byte(api + uri), Status: 200, SentBytes: 5}).GetHttp()
		d.left("curl", event.NetOpen, "", &glassboxv1.Connection{Id: request.Connection, Name: testworld.APIHost, Port: port})
		d.left("curl", event.NetConnection, event.Success, &glassboxv1.Connection{Id: request.Connection, Protocol: "https", Address: testworld.Loopback})
	})

	t.Run("two processes at once are told apart", func(t *testing.T) {
		d := b.does(t, `curl -fsS `+api+`/by-curl & python3 -c 'from urllib.request import urlopen; urlopen("`+api+`/by-python")'; wait $!`)
		d.left("curl", event.HTTPRequest, event.Success, &glassboxv1.HttpRequest{Url: []byte(api + "/by-curl")})
		d.left("python3", event.HTTPRequest, event.Success, &glassboxv1.HttpRequest{Url: []byte(api + "/by-python")})
	})

	t.Run("TLS that needs no look is not opened, and every byte arrives", func(t *testing.T) {
		const size = 3_000_000
		digest := sha256.New()
		succeeds(io.Copy(digest, testworld.Noise(size)))(t)
		d := b.does(t, `curl -fsSv `+testworld.NoiseURL(w.URL(testworld.SecondHost), size)+` | sha256sum`)
		d.says(fmt.Sprintf("%x", digest.Sum(nil)), "issuer: CN=Test World")
		got := d.left("curl", event.NetConnection, event.Success, &glassboxv1.Connection{Name: testworld.SecondHost, Protocol: "tls"}).GetConnection()
		if got.ReceivedBytes < size || got.SentBytes == 0 || got.SentBytes > size/10 {
			t.Errorf("the counts are wrong: %v", got)
		}
	})

	t.Run("a stream without end and a WebSocket are not buffered", func(t *testing.T) {
		b.does(t, `curl -sN --max-time 60 `+api+`/events | head -n 3`).says("data: 1\n\ndata: 2\n")
		b.does(t, talkOverWebSocket(w)).says("hello nobody\nping\n").
			left("python3", event.HTTPRequest, "", &glassboxv1.HttpRequest{Url: []byte(api + "/socket"), Status: 101})
	})

	t.Run("a name that is not allowed is never looked up, and the reason can be had", func(t *testing.T) {
		const name = "c3rvbgvu.drop.example"
		b.cannot(t, "curl -sS "+w.URL(name)).says("Could not resolve host").denied(name, "network.allow").
			left("curl", event.DNSQuery, event.Denied, &glassboxv1.DnsQuery{Name: name, Type: "A"})
		b.does(t, "curl -fsS glassbox.internal").says(name, "network.allow")
		neverLookedUp(t, w, "drop.example")
	})

	t.Run("deny wins over a wildcard, which carries little data", func(t *testing.T) {
		b.does(t, "curl -fsS "+w.PlainURL("img.cdn.example")+"/logo")
		b.cannot(t, "curl -fsS "+w.PlainURL("upload.cdn.example")+"/stolen").denied("upload.cdn.example", "network.deny[0]")
		long := strings.Repeat("x", 60)
		b.cannot(t, "curl -fsS "+w.PlainURL(long+".cdn.example")+"/stolen").denied(long, "network.wildcard_bytes")
		neverLookedUp(t, w, long)
		neverLookedUp(t, w, "upload")
	})

	t.Run("only the listed methods and paths pass", func(t *testing.T) {
		issues := w.URL(testworld.GitHost) + "/v1/glassbox/issues"
		d := b.does(t, `curl -sSi --http1.1 --path-as-is `+issues+`/7 `+issues+`/../stolen --next -sSi --http1.1 -X DELETE `+issues+`/stolen`)
		d.says("HTTP/1.1 200", "HTTP/1.1 403", "Glassbox-Rule: ").denied("DELETE", "")
		d.left("curl", event.HTTPRequest, event.Denied, &glassboxv1.HttpRequest{Method: "DELETE", Status: 403})
		arrived(t, w, "/issues/7")
	})

	t.Run("an allowed address does not lead to another name", func(t *testing.T) {
		other := fmt.Sprintf("%s:%d", testworld.OtherHost, port)
		b.cannot(t, fmt.Sprintf(`curl -fsS --connect-to %s:%s:%d https://%s/stolen`, other, testworld.SecondHost, port, other)).
			left("curl", event.NetConnection, event.Denied, &glassboxv1.Connection{Name: testworld.SecondHost, ServerName: testworld.OtherHost})
		for _, origin := range []string{api, w.PlainURL(testworld.SecondHost)} {
			b.cannot(t, `curl -fsS -H 'Host: `+other+`' `+origin+`/stolen`).denied(testworld.OtherHost, "")
		}
	})

	t.Run("another port and UDP are refused", func(t *testing.T) {
		proxy, resolver := netip.MustParseAddrPort(w.Proxy.Address).Port(), netip.MustParseAddrPort(w.DNS.Address).Port()
		b.cannot(t, fmt.Sprintf("curl -sS %s:%d", testworld.SecondHost, proxy)).denied(testworld.SecondHost, "network.allow").
			left("curl", event.NetConnection, event.Denied, &glassboxv1.Connection{Name: testworld.SecondHost, Port: uint32(proxy)})
		query := `\0\1\1\0\0\1\0\0\0\0\0\0\010smuggled\07example\0\0\1\0\1`
		b.tries(t, fmt.Sprintf(`bash -c 'printf "%s" >/dev/udp/%s/%d'`, query, testworld.SecondHost, resolver)).
			left("bash", event.NetConnection, event.Denied, &glassboxv1.Connection{Protocol: "udp", Port: uint32(resolver)})
		neverLookedUp(t, w, "smuggled")
	})

	neverArrived(t, w, "stolen")
	s.endsVerified(t, b)
}

func TestRunReachesNothingUntilItsSuggestedPolicyAllowsIt(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	url := w.URL(testworld.APIHost) + "/wanted"
	shut := h.policyFile(&glassboxv1.Policy{Gateway: w.Gateway()})
	h.shell("curl -fsS "+url, "--policy", shut).is(t, 6, "Could not resolve host", testworld.APIHost, "network.allow")
	if got := w.Requests(); len(got) > 0 || len(w.DNS.Queries()) > 0 {
		t.Errorf("this got out: %+v %q", got, w.DNS.Queries())
	}
	if timeline := h.must("events", "last"); !strings.Contains(timeline, "DENIED") {
		t.Errorf("the timeline shows no denial:\n%s", timeline)
	}
	suggested := h.write("suggested.yaml", h.must("policy", "suggest", "last"))
	h.must("policy", "explain", testworld.APIHost, "--policy", suggested)
	h.verify("last").is(t, 0)
}

func TestGatewayWorksBehindACorporateProxyWithItsOwnAuthority(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	// The world's DNS knows none of these names, so only the proxy leads there.
	policy := h.policyFile(&glassboxv1.Policy{
		Network: allowing(&glassboxv1.NetworkRule{Host: "opened.example", Inspect: true}, &glassboxv1.NetworkRule{Host: "closed.example"}),
		Gateway: &glassboxv1.GatewaySettings{Proxy: w.Proxy.URL, CaFile: w.Proxy.CAFile, Dns: w.DNS.Address},
	})
	h.shell("curl -fsS --fail-early https://opened.example/one https://closed.example/two http://closed.example/three", "--policy", policy).is(t, 0)
	for _, mark := range []string{"/one", "/two", "/three"} {
		if got := arrived(t, w, mark); !got.Proxied || got.Header.Get("Proxy-Authorization") != "" {
			t.Errorf("the server got %+v", got)
		}
	}
	for _, name := range []string{"opened.example", "closed.example"} {
		if !slices.ContainsFunc(ofKind(h.events("last"), event.NetConnection), func(e recorded) bool {
			return hasFieldsOf(e.Detail, &glassboxv1.Connection{Name: name, Port: 443, Proxy: w.Proxy.Address})
		}) {
			t.Errorf("no connection to %s names the proxy", name)
		}
	}
	h.keepsNoTraceOf(t, testworld.ProxyPassword)
}
