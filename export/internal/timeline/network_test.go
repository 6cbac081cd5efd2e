package timeline

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// wire adds an event about the network, by a process unless id is 0.
func (s *script) wire(id uint64, kind, outcome, format string, args ...any) {
	e := Event{Kind: kind, Source: event.SourceGateway, Outcome: outcome, Detail: &glassboxv1.Detail{}}
	if err := prototext.Unmarshal(fmt.Appendf(nil, format, args...), e.Detail); err != nil {
		s.t.Fatal(err)
	}
	if id != 0 {
		e.Detail.Process = &glassboxv1.Process{Id: id, Pid: uint32(id)}
	}
	if kind == event.NetConnect || kind == event.PackageInstall {
		e.Source = event.SourceGuestKernel
	}
	s.add(e)
}

func TestALargeInstallTakesAFewLines(t *testing.T) {
	s := newScript(t, Options{})
	s.spawn(2, 1, "npm", "install")
	for i := range 300 {
		s.wire(2, event.NetConnect, event.Attempt, `socket {protocol: "udp" address: "198.18.0.1" port: 53}`)
		s.wire(2, event.DNSQuery, event.Success, `dns {name: "npm.example" type: "A" answer: "198.18.0.9" count: 1}`)
		s.wire(2, event.NetConnect, event.Attempt, `socket {protocol: "tcp" address: "198.18.0.9" port: 443}`)
		s.wire(2, event.NetOpen, event.Attempt, `connection {id: %d protocol: "tcp" name: "npm.example" port: 443}`, i+1)
		s.wire(2, event.HTTPRequest, event.Success, `http {method: "GET" url: "https://npm.example/p%d" status: 200}`, i)
		s.wire(2, event.PackageDownload, event.Success, `package {manager: "npm" name: "p%d" version: "1.0" result: "downloaded" content {size: 1024}}`, i)
		s.do(2, fmt.Sprintf("create /job/node_modules/p%d/package.json", i))
		if i != 7 {
			s.wire(2, event.PackageInstall, event.Attempt, `package {manager: "npm" name: "p%d" version: "1.0" result: "installed" content {size: 1024}}`, i)
		}
	}
	s.exit(2, 0)
	for i := range 300 {
		s.wire(2, event.NetConnection, event.Success,
			`connection {id: %d protocol: "https" name: "npm.example" address: "203.0.113.1" port: 443 sent_bytes: 1 received_bytes: 2048}`, i+1)
	}
	s.wantRows(
		"$ npm install",
		"│ download 300 npm packages  (300 KiB, p0, p1, p2, p3, …)",
		"│ 300 file events under /job/node_modules  (create ×300)",
		"│ install 299 npm packages  (p0, p1, p2, p3, …)",
		"│ 300 connections to npm.example:443  (300 B sent, 600 KiB received)")
	wantText(t, s.out.String(),
		"  contacted  npm.example:443  (300 connections, 300 B sent, 600 KiB received)\n",
		"  packages   300 downloaded (300 KiB), 299 of them installed\n             installed: npm p0@1.0, ",
		"and 275 more\n             downloaded only: npm p7@1.0\n",
		fmt.Sprint(s.seq-5, " routine events folded"))
}

func TestEveryRefusalIsMarkedAndSummedUp(t *testing.T) {
	s := newScript(t, Options{})
	s.spawn(2, 1, "curl")
	s.wire(2, event.DNSQuery, event.Denied, `dns {name: "evil.example" type: "A" rule: "network.allow" message: "not allowed" count: 3}`)
	s.wire(0, event.DNSQuery, event.Denied, `dns {count: 900}`)
	s.wire(2, event.NetOpen, event.Attempt, `connection {id: 1 protocol: "tcp" name: "lan.example" port: 80}`)
	s.wire(2, event.NetConnection, event.Denied, `connection {id: 1 protocol: "tcp" name: "lan.example" address: "10.0.0.1" port: 80 rule: "network.allow"}`)
	s.wire(2, event.NetConnection, event.Denied, `connection {protocol: "tls" name: "cut.example" port: 443 sent_bytes: 9 rule: "network.max_bytes"}`)
	s.wire(2, event.HTTPRequest, event.Denied, `http {method: "PUT" url: "https://a.example/x" status: 403 rule: "network.deny[0]"}`)
	s.wire(2, event.PackageDownload, event.Denied, `package {manager: "pip" name: "bad" version: "1" result: "denied" rule: "packages.deny[0]"}`)
	s.wire(2, event.PackageDownload, event.Failure, `package {manager: "pip" name: "odd" version: "2" result: "digest_mismatch"}`)
	s.wire(2, event.SecretUse, event.Denied, `secret {name: "TOKEN" via: "header" host: "b.example:443" reason: "not_bound"}`)
	s.call(event.CommandEnd, event.Success, `command_end {command: 1 reason: "exited" denials {target: "evil.example" count: 3}}`)
	s.wantRows(
		"$ curl",
		"!│ DENIED look up evil.example  (A, 3 times, not allowed, rule network.allow)",
		"!DENIED look up [names not kept]  (900 times)",
		"!│ DENIED tcp connection to lan.example:80  (at 10.0.0.1, rule network.allow)",
		"!│ DENIED tls connection to cut.example:443  (9 B sent, 0 B received, rule network.max_bytes)",
		"!│ DENIED PUT https://a.example/x  (rule network.deny[0])",
		"!│ DENIED download pip bad@1  (rule packages.deny[0])",
		"!│ failed: download pip odd@2: DIGEST MISMATCH",
		"!│ DENIED use secret TOKEN for b.example:443  (not bound)",
		"command 1 ended after 0s: exit 0  (was refused evil.example ×3)")
	wantText(t, s.out.String(), `! attention  failed: download pip odd@2: DIGEST MISMATCH, by curl
! refused    evil.example  (network.allow) ×3
!            [names not kept] ×900
!            tcp lan.example:80  (network.allow)
!            tls cut.example:443  (network.max_bytes)
!            PUT https://a.example/x  (network.deny[0])
!            pip bad@1  (packages.deny[0])
!            secret TOKEN for b.example:443  (not bound)
  contacted  cut.example:443  (1 connection, 9 B sent, 0 B received)
  record `)
}

func TestOnlyWhatIsRoutineIsFolded(t *testing.T) {
	s := newScript(t, Options{})
	s.spawn(2, 1, "curl")
	s.wire(2, event.NetConnect, event.Attempt, `socket {protocol: "tcp" address: "::ffff:198.19.0.1" port: 443}`)
	s.wire(2, event.NetConnect, event.Attempt, `socket {protocol: "udp" address: "198.20.0.1" port: 53}`)
	s.wire(2, event.NetConnect, event.Attempt, `socket {protocol: "tcp" address: "198.18.0.1" port: 22}`)
	s.wire(2, event.HTTPRequest, event.Success, `http {method: "POST" url: "https://a.example/up" status: 200 sent_bytes: 5}`)
	s.wire(2, event.HTTPRequest, event.Success, `http {method: "GET" url: "https://a.example/no" status: 404}`)
	s.wire(2, event.HTTPRequest, event.Failure, `http {method: "GET" url: "https://a.example/" message: "reset"}`)
	s.wire(2, event.NetConnection, event.Failure, `connection {protocol: "tcp" name: "down.example" port: 80 message: "timed out"}`)
	s.wire(2, event.NetOpen, event.Attempt, `connection {id: 9 protocol: "tcp" address: "2001:db8::1" port: 22}`)
	for range 5 {
		s.wire(2, event.HTTPRequest, event.Success, `http {method: "POST" url: "https://b.example?q" status: 200 sent_bytes: 2 count: 2}`)
	}
	s.wantRows(
		"$ curl",
		"│ connect udp 198.20.0.1:53",
		"│ connect tcp 198.18.0.1:22",
		"│ POST https://a.example/up → 200  (5 B sent, 0 B received)",
		"│ GET https://a.example/no → 404",
		"│ failed: GET https://a.example/  (reset)",
		"│ failed: tcp connection to down.example:80  (timed out)",
		"│ 10 requests to https://b.example  (POST → 200 ×10, 10 B sent, 0 B received)")
	wantText(t, s.out.String(), "[2001:db8::1]:22  (1 connection, 1 with no recorded end)", "down.example:80  (1 connection, 1 failed)")
}

func TestAGatewayEventFindsItsProcessEarlyOrLate(t *testing.T) {
	s := newScript(t, Options{})
	s.spawn(2, 1, "sh")
	s.wire(3, event.DNSQuery, event.Success, `dns {name: "a.example"}`)
	s.spawn(3, 2, "curl")
	s.exit(3, 0)
	s.spawn(4, 2, "sleep")
	s.wire(3, event.NetConnection, event.Success, `connection {protocol: "tls" name: "a.example" port: 443}`)
	s.wantRows("$ sh", "│ $ curl", "│ $ sleep", "│ │ curl: tls connection to a.example:443")
}

func TestSecretsPoliciesPortsAndMaskingAreInWords(t *testing.T) {
	s := newScript(t, Options{})
	s.call(event.SessionOpen, event.Success, `session_open {policy {network {allow {host: "a.example"}} packages {registries {manager: "pip"}} above {}}}`)
	s.call(event.SecretSet, event.Success, `secret {name: "TOKEN" hosts: "a.example" lifetime {seconds: 60}}`)
	s.call(event.SecretUse, event.Success, `secret {name: "TOKEN" via: "file" command: 1}`)
	s.call(event.CommandStart, event.Success, `masked: true command_start {command: 1 argv: "[masked:TOKEN]"}`)
	for range 3 {
		s.wire(0, event.SecretUse, event.Success, `secret {name: "TOKEN" via: "header" host: "a.example:443" header: "Authorization"}`)
	}
	for range 3 {
		s.wire(0, event.Limit, event.Denied, `limit {limit: "bandwidth"}`)
	}
	s.wire(0, event.Limit, event.Denied, `limit {limit: "package_bytes"}`)
	s.call(event.PolicyChange, event.Success, `policy_change {version: 2 policy {network {internet: true}}}`)
	s.call(event.PortForward, event.Attempt, `port_forward {port: 80}`)
	s.call(event.PortForward, event.Success, `port_forward {port: 80 sent_bytes: 1 received_bytes: 2}`)
	s.call(event.PortForward, event.Failure, `port_forward {port: 81 message: "refused"}`)
	s.call(event.SecretEnd, event.Success, `secret {name: "TOKEN" reason: "expired"}`)
	s.wantRows(
		"session opened",
		"secret TOKEN set  (bound to a.example, for 1m)",
		"use secret TOKEN as a file of command 1  (the workload holds its value)",
		"command 1: '[masked:TOKEN]'  (masked)",
		"use secret TOKEN for a.example:443  (3 times)",
		"!LIMIT hit: bandwidth",
		"!LIMIT hit: package bytes",
		"policy changed to version 2  (the PUBLIC INTERNET)",
		"forward to port 80",
		"forward to port 80 ended  (1 B sent, 2 B received)",
		"failed: forward to port 81  (refused)",
		"secret TOKEN ended: expired")
	wantText(t, s.out.String(),
		"  network    1 network rule to allow\n             registries for pip\n             within 1 higher level\n",
		"  secrets    TOKEN as a file of command 1\n             TOKEN for a.example:443 ×3\n",
		"masked     text in 1 event", "throttled  the network")
}

func TestACrowdOfDestinationsHidesNoLargeUpload(t *testing.T) {
	s := newScript(t, Options{})
	for i := range 100 {
		s.wire(0, event.NetConnection, event.Success, `connection {name: "h%d.example" port: 443 sent_bytes: 1}`, i)
	}
	s.wire(0, event.NetConnection, event.Success, `connection {name: "z.example" port: 443 sent_bytes: 1048576}`)
	_, summary, _ := strings.Cut(s.end(), "Summary")
	wantText(t, summary, "contacted  z.example:443  (1 connection, 1 MiB sent", "[other destinations]  (77 connections, 77 B sent")
}
