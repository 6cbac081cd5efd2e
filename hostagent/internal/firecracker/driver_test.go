//go:build linux

package firecracker

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/jail"
)

func fileOf(t *testing.T, content string) *os.File {
	file := must(copyToMemory(strings.NewReader(content)))
	t.Cleanup(func() { file.Close() })
	must(file.Seek(0, io.SeekStart))
	return file
}

// newStandIn's driver has no /dev/kvm in its jail.
func newStandIn(t *testing.T) (*Driver, machine.Spec) {
	if os.Getenv("GLASSBOX_TEST_VM") == "" || os.Geteuid() != 0 {
		t.Skip("needs root; run `make test`")
	}
	t.Parallel()
	return &Driver{path: must(os.Executable())},
		machine.Spec{Name: "test-" + rand.Text(), RAMBytes: 256 << 20, CPUs: 1, RAM: fileOf(t, ""), Root: fileOf(t, ""), Disk: fileOf(t, "")}
}

func nothing() error { return nil }

func restored(t *testing.T, mood string) machine.Machine {
	d, spec := newStandIn(t)
	m, err := d.Restore(t.Context(), spec, fileOf(t, mood), nothing)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func TestABootedMachineIsSavedPausedAndReportsItsLastMetrics(t *testing.T) {
	d, spec := newStandIn(t)
	m, err := d.Boot(t.Context(), spec, fileOf(t, bzImage("kernel")), fileOf(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	var state strings.Builder
	if err := errors.Join(m.Save(t.Context(), &state), m.Close()); err != nil {
		t.Fatal(err)
	}
	if ram := string(must(io.ReadAll(spec.RAM))); state.String() != "state" || ram != "memory" {
		t.Errorf("saved %q and %q", &state, ram)
	}
	const last = "/actionsInstanceStart\n/vmPaused\n/snapshot/create\n/actionsFlushMetrics\n"
	if ending := m.Ending(); !ending.Requested || !bytes.HasSuffix(ending.Console, []byte(last)) {
		t.Errorf("ended as %+v after %s", ending, ending.Console)
	}
	if use, _ := m.Usage(); use.GetVmm().GetDiskWrittenBytes() != 512 {
		t.Errorf("used %v", use)
	}
	if got := m.Runtime(); got.GetVersion() != "1.17.0-dev" || !slices.Contains(got.GetJailMissing(), jail.LayerSeccomp) {
		t.Errorf("a program without a filter of its own runs as %v", got)
	}
}

func TestASuspendedMachineShowsItsDirtyPagesOverTheTemplatesAndNoHoles(t *testing.T) {
	d, spec := newStandIn(t)
	const template = "TEMPLATE"
	spec.RAM = fileOf(t, template)
	m := must(d.Restore(t.Context(), spec, fileOf(t, "an older and longer state"), nothing))
	defer m.Close()
	suspender, _ := m.(machine.Suspender)
	state := must(suspender.Suspend(t.Context()))
	var memory []byte
	must(0, suspender.Memory(func(_ int64, data []byte) error {
		memory = append(memory, data...)
		return nil
	}))
	if string(state) != "state" || string(bytes.TrimRight(memory, "\x00")) != "memoryTE" || len(memory) > 2<<20 {
		t.Errorf("saved %q and %d bytes: %.20q", state, len(memory), memory)
	}
	if shared := must(io.ReadAll(io.NewSectionReader(spec.RAM, 0, 100))); string(shared) != template {
		t.Errorf("the template's memory became %q", shared)
	}
}

func TestChannelsOutlastARefusalAndASilentReset(t *testing.T) {
	m := restored(t, "late reset")
	for _, channel := range guestwire.Channels {
		var port uint32
		if _, err := fmt.Fscanln(m.Channel(channel), &port); err != nil || port != channel.VsockPort() {
			t.Errorf("channel %d reached port %d: %v", channel, port, err)
		}
	}
}

func TestFramesCrossAPrivateTapWhole(t *testing.T) {
	m := restored(t, "")
	must(0, m.Network().SetDeadline(time.Now().Add(time.Minute)))
	const ethernetHeader = 14
	for _, size := range []int{60, 1514, ethernetHeader + guestwire.MTU} {
		sent := append(binary.BigEndian.AppendUint32(nil, uint32(size)), bytes.Repeat([]byte{0x42}, size)...)
		must(m.Network().Write(sent))
		echoed := make([]byte, len(sent))
		if _, err := io.ReadFull(m.Network(), echoed); err != nil || !bytes.Equal(echoed, sent) {
			t.Fatalf("a frame of %d bytes came back as % .20x: %v", size, echoed, err)
		}
	}
	network := fmt.Sprintf("/proc/%d/net/", m.Describe().GetHostPid())
	addresses, _ := os.ReadFile(network + "if_inet6")
	if routes := must(os.ReadFile(network + "route")); bytes.Contains(append(addresses, routes...), []byte(jail.Tap)) {
		t.Errorf("the tap has %s%s", addresses, routes)
	}
	if own := must(os.Readlink("/proc/self/ns/net")); own == must(os.Readlink(network+"../ns/net")) {
		t.Error("the tap is in the host's network")
	}
	must(0, m.Close())
	if _, err := m.Network().Read(make([]byte, 1)); err == nil {
		t.Error("the network outlived the machine")
	}
}

func TestTheEndingTellsAGuestsCrashFromAFailedDisk(t *testing.T) {
	const diskFull = "[x:main] Failed to execute Out virtio block request: FileEngine(Sync(Transfer(IOError(Os { code: 28 }))))"
	for _, order := range []string{"reset", diskFull} {
		t.Run(order[:5], func(t *testing.T) {
			m := restored(t, "")
			fmt.Fprintln(m.Channel(guestwire.Control), order)
			<-m.Done()
			must(0, m.Close())
			if got := m.Ending(); got.Requested || got.Panicked != (order == "reset") || got.DiskFailed != (order == diskFull) {
				t.Errorf("%+v", got)
			}
		})
	}
}

type refusingWatcher struct{ machine.Watcher }

func (refusingWatcher) Confine() error { return errors.New("not watched") }

func TestAFailedRestoreSaysWhyAndGoesNoFurther(t *testing.T) {
	for _, c := range []struct{ mood, want, never string }{
		{"old", "too old; take firecracker", "/snapshot/load"},
		{"unready", "no memory yet", "/snapshot/load"},
		{"damaged", "refused PUT /snapshot/load: the checksum is wrong", "Resumed"},
		{"unwatched", "not watched", "Resumed"},
		{"crash", "Kernel panic", "Flush"},
		{"link", "non-socket", "Flush"},
		{"deaf", context.DeadlineExceeded.Error(), "Flush"},
	} {
		t.Run(c.mood, func(t *testing.T) {
			d, spec := newStandIn(t)
			ctx, beforeRun := t.Context(), nothing
			switch spec.Root = fileOf(t, c.mood); c.mood {
			case "unready":
				beforeRun = func() error { return errors.New("no memory yet") }
			case "unwatched":
				ctx = machine.WithWatcher(ctx, refusingWatcher{machine.WatcherOf(ctx)})
			case "deaf":
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			_, err := d.Restore(ctx, spec, fileOf(t, c.mood), beforeRun)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), c.never) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAMissingProgramSaysWhereToGetIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, path := range []string{"", "/absent/firecracker", t.TempDir()} {
		if _, err := New(path); err == nil || !strings.Contains(err.Error(), Remedy) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	for _, start := range []string{"HTTP/1.1 200 OK\r\nEndless: ", "HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n"} {
		ours, theirs := net.Pipe()
		go io.Copy(io.Discard, theirs) //nolint:errcheck // ends with the pipe
		written := make(chan int)
		go func() {
			count, _ := io.WriteString(theirs, start+strings.Repeat("x", 4*maxReply))
			written <- count
		}()
		_, err := newAPI(ours).version()
		ours.Close()
		if count := <-written; err == nil || count > maxReply {
			t.Errorf("took %d bytes: %v", count, err)
		}
	}
}
