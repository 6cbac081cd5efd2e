package sink

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func needRealReceivers(t *testing.T) {
	if os.Getenv("GLASSBOX_TEST_VM") == "" {
		t.Skip("needs real receivers; run `make test`")
	}
}

// startServer returns when cmd listens at address. stop waits for its orderly end.
func startServer(t *testing.T, cmd *exec.Cmd, address string) (stop func()) {
	t.Helper()
	var said bytes.Buffer
	if cmd.Stderr = &said; cmd.Stdout == nil {
		cmd.Stdout = &said
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	_, err := cmd.StdinPipe() // Kept open: the OTLP receiver ends with it.
	check(t, err)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; the Makefile's target installs it", err)
	}
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	stop = sync.OnceFunc(func() { _ = cmd.Process.Signal(syscall.SIGTERM); <-ended })
	t.Cleanup(stop)
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return stop
		}
		select {
		case <-ended:
			t.Fatalf("%s ended:\n%s", cmd.Path, &said)
		case <-time.After(50 * time.Millisecond):
		}
	}
	t.Fatalf("%s does not listen", cmd.Path)
	return nil
}

// drain passes on each line of a file, and removes it.
func drain(t *testing.T, path string, each func(line []byte)) {
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, 4<<20); lines.Scan(); {
		each(lines.Bytes())
	}
	check(t, lines.Err())
	check(t, os.Remove(path))
}

// rsyslog returns a receiver that takes only clients with the certificate of peer.
func rsyslog(t *testing.T, address, certificate, peer string, in *inbox) func() func() {
	cache, err := os.UserCacheDir()
	check(t, err)
	installed, dir := filepath.Join(cache, "glassbox-test", "rsyslog"), t.TempDir()
	modules, _ := filepath.Glob(filepath.Join(installed, "usr/lib/*/rsyslog"))
	if len(modules) != 1 {
		t.Fatal("rsyslog is missing; run scripts/setup.sh test")
	}
	_, port, _ := net.SplitHostPort(address)
	out, config := filepath.Join(dir, "out"), filepath.Join(dir, "rsyslog.conf")
	check(t, os.WriteFile(config, fmt.Appendf(nil, `
global(workDirectory=%q defaultNetstreamDriverCAFile=%[2]q defaultNetstreamDriverCertFile=%[2]q defaultNetstreamDriverKeyFile=%[2]q net.enableDNS="off")
module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="x509/name" permittedPeer=%q)
input(type="imtcp" address="127.0.0.1" port=%q ruleset="sink")
template(name="parsed" type="string" string="%%pri-text%% %%timereported:::date-rfc3339%% %%hostname%% %%app-name%% %%msgid%%\t%%msg%%\n")
ruleset(name="sink") { action(type="omfile" file=%q template="parsed") }
`, dir, certificate, peer, port, out), 0o600))
	return func() func() {
		check(t, os.WriteFile(out, nil, 0o600))
		cmd := exec.Command(filepath.Join(installed, "usr/sbin/rsyslogd"), "-n", "-iNONE", "-f", config, "-M", modules[0])
		cmd.Env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(modules[0])}
		stop := startServer(t, cmd, address)
		return func() {
			stop()
			drain(t, out, func(line []byte) {
				header, message, _ := bytes.Cut(line, []byte("\t"))
				if fields := strings.Fields(string(header)); len(fields) != 5 || !strings.HasSuffix(fields[0], ".info") ||
					strings.Join(fields[1:], " ") != "2026-03-01T12:00:00.123456Z host.example glassbox process.exec" {
					t.Fatalf("rsyslog read the header as %.200q", header)
				}
				in.keep(t, message)
			})
		}
	}
}

const mutualSyslog = "tls: {ca_file: %[1]q, cert_file: %[1]q, key_file: %[1]q}, syslog: {address: %q}"

func TestRsyslogSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	needRealReceivers(t)
	_, path := certificate(t)
	in, address := &inbox{}, freeAddress(t)
	newRig(t, mutualSyslog, path, address).surviveOutage(in, 8096, rsyslog(t, address, path, "example.com", in))
}

func TestRsyslogThatTurnsTheClientAwayConfirmsNothing(t *testing.T) {
	needRealReceivers(t)
	_, path := certificate(t)
	address := freeAddress(t)
	defer rsyslog(t, address, path, "other.example", &inbox{})()()
	r := newRig(t, mutualSyslog, path, address)
	r.execs(1)
	for range 5 {
		wantError(t, r.once(), "did not confirm")
	}
}

func TestTheOTLPReceiverSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	needRealReceivers(t)
	in, address, out := &inbox{}, freeAddress(t), filepath.Join(t.TempDir(), "out")
	newRig(t, httpSinks[2], "http://"+address).surviveOutage(in, 250_000, func() func() {
		file, err := os.Create(out)
		check(t, err)
		defer file.Close()
		cmd := exec.Command("../../../bin/otlpreceiver", address)
		cmd.Stdout = file
		stop := startServer(t, cmd, address)
		return func() {
			stop()
			drain(t, out, func(line []byte) {
				var got struct {
					Resource, Attributes map[string]string
					Time                 time.Time
					Severity, Name, Body string
				}
				check(t, json.Unmarshal(line, &got))
				if in.keep(t, []byte(got.Body)); !got.Time.Equal(epoch) || got.Severity != "Info" || got.Name != "glassbox.process.exec" ||
					got.Resource["host.name"] != "host.example" || got.Resource["service.name"] != "glassbox" ||
					got.Attributes["glassbox.tenant"] != "acme" || in.get(got.Attributes["log.record.uid"]).copies == 0 {
					t.Fatalf("the receiver read %.2000s", line)
				}
			})
		}
	})
}
