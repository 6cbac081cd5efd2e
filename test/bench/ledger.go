package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
	"github.com/glassbox/glassbox/test/bench/paired"
)

const (
	appendedRecords = 200_000
	appendedSize    = 300
	// Both sides make records durable in batches of this many.
	appendBatch = 4096
	// verifiedSize is about the detail of a file event. Small details are the
	// verifier's worse case against plain hashing.
	verifiedSize = 100
)

func init() {
	register("ledger-append", benchLedgerAppend)
	register("ledger-session", benchLedgerSession)
	register("ledger-verify", benchLedgerVerify)
}

func benchLedgerAppend(ctx context.Context, b *bench) error {
	records := make([][]byte, appendedRecords)
	for i := range records {
		records[i] = make([]byte, appendedSize)
		rand.Read(records[i])
	}
	inNewFolder := func(work func(ctx context.Context, dir string) error) paired.Trial {
		return func(ctx context.Context) (time.Duration, error) {
			dir := filepath.Join(b.dir, "trial")
			took, err := paired.Timed(func(ctx context.Context) error { return work(ctx, dir) })(ctx)
			return took, errors.Join(err, os.RemoveAll(dir))
		}
	}
	return withLedgerGuardIn(b.dir, func() error {
		return b.compare(ctx, "durable appends / Tessera's own", 0.2, 10,
			inNewFolder(func(ctx context.Context, dir string) error { return appendToTessera(ctx, dir, records) }),
			inNewFolder(func(ctx context.Context, dir string) error {
				_, err := recordSession(ctx, dir, len(records), func(i int) []byte { return records[i] })
				return err
			}))
	})
}

// appendToTessera stops at durability, and does not wait for a checkpoint as
// the ledger's side does.
func appendToTessera(ctx context.Context, dir string, records [][]byte) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	private, _, err := note.GenerateKey(rand.Reader, "bench.example")
	if err != nil {
		return err
	}
	signer, err := note.NewSigner(private)
	if err != nil {
		return err
	}
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	if err != nil {
		return err
	}
	appender, _, _, err := tessera.NewAppender(ctx, driver, tessera.NewAppendOptions().
		WithCheckpointSigner(signer).WithBatching(appendBatch, 20*time.Millisecond))
	if err != nil {
		return err
	}
	futures := make([]tessera.IndexFuture, len(records))
	for i, r := range records {
		futures[i] = appender.Add(ctx, tessera.NewEntry(r))
	}
	for _, future := range futures {
		if _, err := future(); err != nil {
			return err
		}
	}
	return nil
}

// withLedgerGuardIn keeps throwaway logs out of the user's own fork guard.
func withLedgerGuardIn(dir string, work func() error) error {
	const name = "XDG_STATE_HOME"
	before := os.Getenv(name)
	if err := os.Setenv(name, dir); err != nil {
		return err
	}
	return errors.Join(work(), os.Setenv(name, before))
}

// recordSession does all of a run's ledger work, through to the signed checkpoint.
func recordSession(ctx context.Context, dir string, events int, detail func(int) []byte) (id record.StreamID, err error) {
	l, err := ledger.Open(ctx, dir)
	if err != nil {
		return id, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if err := l.Recover(ctx, nil); err != nil {
		return id, err
	}
	s, err := l.Create(ctx, "bench")
	if err != nil {
		return id, err
	}
	for i := range events {
		err := s.Append(ledger.Entry{Kind: event.FileWrite, Source: event.SourceGuestKernel, Outcome: event.Success, Detail: detail(i)})
		if err == nil && (i+1)%appendBatch == 0 {
			err = s.Sync()
		}
		if err != nil {
			return id, err
		}
	}
	_, err = s.Close(ctx)
	return s.ID(), err
}

func benchLedgerSession(ctx context.Context, b *bench) error {
	const past = 2000
	detail := make([]byte, appendedSize)
	in := func(name string) paired.Trial {
		return paired.Timed(func(ctx context.Context) error {
			_, err := recordSession(ctx, filepath.Join(b.dir, name), 12, func(int) []byte { return detail })
			return err
		})
	}
	return withLedgerGuardIn(b.dir, func() error {
		var total time.Duration
		for range past {
			took, err := in("old")(ctx)
			if err != nil {
				return err
			}
			total += took
		}
		b.bound("ledger work of a 12-event session, mean", total.Seconds()*1000/past, 50, "ms")
		return b.compare(ctx, fmt.Sprintf("the same after %d sessions / in a new folder", past), 1.25, 60, in("new"), in("old"))
	})
}

func benchLedgerVerify(ctx context.Context, b *bench) error {
	file, keyFile := filepath.Join(b.dir, "bundle.zip"), filepath.Join(b.dir, "host.pub")
	var peaks []float64
	for _, events := range []int{1_000_000, 10_000_000} {
		if err := withLedgerGuardIn(b.dir, func() error { return writeLargeBundle(ctx, file, keyFile, events) }); err != nil {
			return err
		}
		if len(peaks) == 0 {
			err := b.compare(ctx, "verifying a million events / reading and hashing", 4, 10,
				paired.Timed(func(context.Context) error { return hashFile(file) }),
				paired.Timed(func(context.Context) error { return verifyFile(file, keyFile, events) }))
			if err != nil {
				return err
			}
		}
		peak, err := peakResidentMiB(exec.CommandContext(ctx, "bin/glassbox", "verify", file, "--key", keyFile))
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	b.bound("peak memory of verify, a million events", peaks[0], 100, "MiB")
	b.bound("peak memory of verify, ten million / one million", peaks[1]/peaks[0], 1.25, "×")
	return nil
}

func writeLargeBundle(ctx context.Context, file, keyFile string, events int) (err error) {
	dir, detail := filepath.Join(filepath.Dir(file), "data"), make([]byte, verifiedSize)
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	id, err := recordSession(ctx, dir, events, func(int) []byte { return detail })
	if err != nil {
		return err
	}
	l, err := ledger.OpenReadOnly(dir)
	if err != nil {
		return err
	}
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	// Synced, so that write-back does not run during the measurement.
	return errors.Join(l.WriteBundle(ctx, f, id), f.Sync(), f.Close(), l.Close(),
		os.WriteFile(keyFile, []byte(strings.Join(l.PublicKeys(), "\n")), 0o600))
}

func hashFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(sha256.New(), f)
	return err
}

func verifyFile(path, keyFile string, events int) error {
	text, err := os.ReadFile(keyFile)
	if err != nil {
		return err
	}
	keys, err := verify.ParseKeys(text)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r, err := verify.Bundle(f, info.Size(), verify.Options{Keys: keys})
	if err == nil && (r.Verdict != verify.Intact || r.Events != uint64(events)) {
		return fmt.Errorf("%d events are %v: %s %s", r.Events, r.Verdict, r.Where, r.Why)
	}
	return err
}

// peakResidentMiB samples VmHWM while cmd runs. The figure that wait4 gives
// would include this process's own memory, from before the exec.
func peakResidentMiB(cmd *exec.Cmd) (float64, error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	var peakKiB float64
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // Gone once it has ended.
		if _, value, ok := strings.Cut(string(status), "VmHWM:"); ok {
			_, _ = fmt.Sscan(value, &peakKiB) // A zero is reported below.
		}
		select {
		case err := <-done:
			if err != nil {
				return 0, fmt.Errorf("%s: %w", cmd, err)
			}
			if peakKiB == 0 {
				return 0, fmt.Errorf("%s ended before its memory could be read", cmd)
			}
			return peakKiB / 1024, nil
		case <-time.After(2 * time.Millisecond):
		}
	}
}
