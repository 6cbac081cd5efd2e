package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

const childEnv = "GLASSBOX_LEDGER_TEST_CHILD"

// TestMain lets the test binary stand in for a `glassbox run`. Its arguments are
// the root, the write at which to die (or 0), and how many sessions to record.
func TestMain(m *testing.M) {
	if os.Getenv(childEnv) == "" {
		os.Exit(m.Run())
	}
	disk := breakAt(must(strconv.Atoi(os.Args[2])), func() error {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	})
	for range must(strconv.Atoi(os.Args[3])) {
		if err := work(os.Args[1], disk, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

func child(root string, dieAt, sessions int, out io.Writer) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), root, strconv.Itoa(dieAt), strconv.Itoa(sessions))
	cmd.Env = append(os.Environ(), childEnv+"=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	return cmd
}

// breakAt calls fail at the nth step. An append gets half way first.
func breakAt(n int, fail func() error) durable.Disk {
	if n == 0 {
		return durable.Disk{}
	}
	var steps atomic.Int64
	return durable.Disk{Before: func(s durable.Step) error {
		if steps.Add(1) != int64(n) {
			return nil
		}
		// The guard's write lies within one sector, and cannot be torn.
		if s.Op == "write" && filepath.Base(filepath.Dir(s.Path)) != "guard" {
			f := must(os.OpenFile(s.Path, os.O_WRONLY, 0))
			must(f.WriteAt(s.Data[:len(s.Data)*3/4], s.Offset))
			_ = f.Close()
		}
		return fail()
	}}
}

func closeEvent(s *Stream) error {
	return s.Append(Entry{Kind: event.SessionClose, Source: event.SourceAPI})
}

// work records one session, and prints each acknowledgement that it gets.
func work(root string, disk durable.Disk, out io.Writer) (err error) {
	ctx := context.Background()
	l, err := open(ctx, filepath.Join(root, "data"), filepath.Join(root, "guard"), disk)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if disk.Before != nil {
		l.logger.cancel() // Steps are numbered, so no timer may reorder them.
	}
	if err := l.Recover(ctx, closeEvent); err != nil {
		return err
	}
	s, err := l.Create(ctx, "acme")
	if err != nil {
		return err
	}
	fmt.Fprintln(out, s.ID(), 0)
	for n := 0; n < 4; n += 2 {
		if err := errors.Join(s.Append(numbered(n), numbered(n+1)), s.Sync()); err != nil {
			return err
		}
		fmt.Fprintln(out, s.ID(), n+2)
		if n == 0 {
			r, err := s.Receipt(ctx)
			if err != nil {
				return err
			}
			fmt.Fprintln(out, s.ID(), 2, strings.Join(strings.Fields(r.String()), " "))
		}
	}
	if err := closeEvent(s); err != nil {
		return err
	}
	r, err := s.Close(ctx)
	if err == nil {
		fmt.Fprintln(out, s.ID(), 4, strings.Join(strings.Fields(r.String()), " "))
	}
	return err
}

// checkRecovered restarts on a folder. Nothing acknowledged may be missing,
// nothing may read as tampering, and each session is listed and closed. It
// returns how many sessions have a gap.
func checkRecovered(t *testing.T, root, acknowledged string) (gaps int) {
	t.Helper()
	l := must(openIn(t, root, durable.Disk{}))
	check(t, l.Recover(t.Context(), closeEvent))
	session(t, l, 1)
	tenant := must(l.TenantStream("acme"))
	expect(t, export(t, l, tenant), trusting(l), verify.Incomplete, "open")
	listed := map[record.StreamID]bool{}
	for _, e := range must(readAll(l, tenant, 0)) {
		if e.Kind == event.SessionListed {
			listed[record.StreamID([]byte(e.Ref))] = true
		}
	}
	for _, dir := range must(os.ReadDir(l.path(streamsFolder))) {
		id := must(record.ParseStreamID(dir.Name()))
		if info, err := l.Info(id); !listed[id] && (info.Session || (err != nil && !errors.Is(err, ErrNotFound))) {
			t.Fatalf("session %s is not listed: %v", id, err)
		}
	}
	for id := range listed {
		events := must(readAll(l, id, 0))
		if len(events) > 1 && events[len(events)-2].Kind == event.Gap {
			gaps++
			expect(t, export(t, l, id), trusting(l), verify.Incomplete, "declared")
		} else if r := expect(t, export(t, l, id), trusting(l), verify.Intact, ""); r.Events != 5 && id != must(l.Last()) {
			t.Fatalf("session %s has %d events and no gap", id, r.Events)
		}
	}
	for line := range strings.Lines(acknowledged) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		id := must(record.ParseStreamID(fields[0]))
		events := must(readAll(l, id, 0))
		for n := range must(strconv.Atoi(fields[1])) {
			if !bytes.Equal(events[n].Detail, numbered(n).Detail) {
				t.Fatalf("acknowledged event %d is lost", n)
			}
		}
		if len(fields) == 3 {
			file := export(t, l, id)
			r := must(verify.Bundle(bytes.NewReader(file), int64(len(file)), withReceipt(l, must(record.ParseReceipt([]byte(fields[2]))))))
			if r.Verdict == verify.Altered {
				t.Fatalf("a receipt no longer holds: %s: %s", r.Where, r.Why)
			}
		}
	}
	if open := must(os.ReadDir(l.path(openFolder))); len(open) > 0 {
		t.Fatalf("still open: %v", open)
	}
	check(t, l.Close())
	return gaps
}
