package ledger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/verify"
)

func TestAVersion1FolderRotatesAndItsOldBundlesKeepVerifying(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	copyDir(t, filepath.Join(goldenDir, "data"), filepath.Join(root, "data"))
	first := must(rotateIn(t, root, durable.Disk{}, Rotation{}))
	second := must(rotateIn(t, root, durable.Disk{}, Rotation{To: newKMS(t).source}))
	l, receipt := must(openIn(t, root, durable.Disk{})), goldenReceipt()

	statements := recordedRotations(l)
	if !slices.Equal(statements, []string{first.Statement(), second.Statement()}) {
		t.Fatalf("the host's stream has %q", statements)
	}
	followed := verify.Options{Keys: must(verify.Follow(goldenOptions().Keys, must(verify.ParseRotations([]byte(strings.Join(statements, ""))))))}
	fresh := export(t, l, session(t, l, 1).Stream)
	expect(t, fresh, followed, verify.Intact, "")
	expect(t, fresh, only(first.Old().String(), first.New().String()), verify.Altered, "not signed by a trusted key")
	expect(t, export(t, l, receipt.Stream), only(second.New().String()), verify.Intact, "")
	expect(t, export(t, l, must(l.HostStream())), followed, verify.Incomplete, "open")
	followed.Receipt = &receipt
	expect(t, golden("intact.zip"), followed, verify.Intact, "")
	expect(t, export(t, l, receipt.Stream), followed, verify.Intact, "")
}

func TestLiveSessionsGoOnUnderTheNewKey(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	for _, to := range []KeySource{{}, newKMS(t).source, newKMS(t).source, {File: true}} {
		s := must(l.Create(t.Context(), "acme"))
		before := must(s.Receipt(t.Context()))
		done := must(rotateIn(t, root, durable.Disk{}, Rotation{To: to}))
		file := export(t, l, fill(t, s, 2).Stream)
		expect(t, file, only(done.New().String()), verify.Intact, "")
		expect(t, file, withReceipt(l, before), verify.Intact, "")
	}
}

func TestRotationsAtOnceFormOneLine(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	var rotating sync.WaitGroup
	for range 4 {
		rotating.Go(func() {
			if _, err := rotateIn(t, root, durable.Disk{}, Rotation{}); err != nil {
				t.Error(err)
			}
		})
	}
	id := session(t, l, 1, 1, 1).Stream
	rotating.Wait()
	keys := must(verify.Follow(only(l.keys[0]).Keys, must(l.Rotations())))
	if len(keys) != 5 || len(recordedRotations(l)) != 4 {
		t.Errorf("%d keys, and %d rotations on record", len(keys), len(recordedRotations(l)))
	}
	expect(t, export(t, l, id), verify.Options{Keys: keys[4:]}, verify.Intact, "")
}

func TestACrashOrErrorAtEveryWriteOfARotationLeavesOneKeyThatSigns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to KeySource }{
		"file to file": {},
		"file to KMS":  {to: newKMS(t).source},
		"KMS to file":  {from: newKMS(t).source, to: KeySource{File: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base := t.TempDir()
			l := must(openIn(t, base, durable.Disk{}))
			if c.from.KMS != "" {
				must(rotateIn(t, base, durable.Disk{}, Rotation{To: c.from}))
			}
			receipt, keys := session(t, l, 1), l.PublicKeys()
			check(t, l.Close())
			secret, _ := os.ReadFile(l.path(keysFolder, "signer.pem"))

			outcomes := map[bool]int{}
			for step, reached := 1, true; reached; step++ {
				failed, killed := t.TempDir(), t.TempDir()
				copyDir(t, base, failed)
				reached = false
				breaking := breakAt(step, func() error {
					reached = true
					copyDir(t, failed, killed)
					return syscall.EIO
				})
				_, err := rotateIn(t, failed, durable.Disk{Before: func(s durable.Step) error {
					// The writes of the record are the same wherever the keys are.
					if name != "file to file" && !strings.Contains(s.Path, "/data/keys") {
						return nil
					}
					return breaking.Before(s)
				}}, Rotation{To: c.to})
				rotated := checkRotated(t, failed, keys, secret, receipt)
				if told := err == nil || strings.Contains(err.Error(), "the key is replaced"); told != rotated {
					t.Fatalf("step %d: rotated is %v after %v", step, rotated, err)
				}
				if reached {
					outcomes[checkRotated(t, killed, keys, secret, receipt)]++
				}
			}
			if t.Log(outcomes); outcomes[false] < 10 || outcomes[true] < 10 {
				t.Error("too few crashes fell on one side of the decision")
			}
		})
	}
}

// checkRotated restarts on a folder, whose rotation must have happened wholly or not at all.
func checkRotated(t *testing.T, root string, before []string, secret []byte, receipt Receipt) bool {
	t.Helper()
	l := must(openIn(t, root, durable.Disk{}))
	check(t, l.AppendTenant(t.Context(), "acme", numbered(0)))
	check(t, l.Close())
	keys, rotations := l.PublicKeys(), must(l.Rotations())
	if followed := must(verify.Follow(only(keys[0]).Keys, rotations)); len(followed) != len(keys) || !slices.Equal(keys[:len(before)], before) {
		t.Fatalf("the statements lead to %v, and the keys are %q", followed, keys)
	}
	if !slices.EqualFunc(recordedRotations(l), rotations, func(s string, r verify.Rotation) bool { return s == r.Statement() }) {
		t.Fatalf("%d rotations, and on record %q", len(rotations), recordedRotations(l))
	}
	file := export(t, l, receipt.Stream)
	expect(t, file, only(keys[len(keys)-1]), verify.Intact, "")
	expect(t, file, withReceipt(l, receipt), verify.Intact, "")
	if len(keys) == len(before) {
		return false
	}
	expect(t, export(t, l, must(l.HostStream())), trusting(l), verify.Incomplete, "open")
	for _, f := range must(os.ReadDir(l.path(keysFolder))) {
		if secret != nil && bytes.Equal(must(os.ReadFile(l.path(keysFolder, f.Name()))), secret) {
			t.Fatalf("the old key is still in %s", f.Name())
		}
	}
	return true
}

func TestARetiredKeyNeverSignsAgain(t *testing.T) {
	t.Parallel()
	root, vault := t.TempDir(), newKMS(t)
	file := must(openIn(t, root, durable.Disk{})).path(keysFolder, "signer.pem")
	old := must(os.ReadFile(file))
	must(rotateIn(t, root, durable.Disk{}, Rotation{To: vault.source}))
	_, err := rotateIn(t, root, durable.Disk{}, Rotation{})
	wantError(t, err, "leave the KMS with --file")
	must(rotateIn(t, root, durable.Disk{}, Rotation{To: KeySource{File: true}}))
	_, err = rotateIn(t, root, durable.Disk{}, Rotation{To: vault.source})
	wantError(t, err, "has signed for this log before")
	check(t, os.WriteFile(file, old, 0o600))
	_, err = openIn(t, root, durable.Disk{})
	wantError(t, err, "a key that this log has retired")
}

func TestALostKeyIsReplacedOnlyIfItIsLostAndNobodyFollows(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l := must(openIn(t, root, durable.Disk{}))
	id := session(t, l, 1).Stream
	_, err := rotateIn(t, root, durable.Disk{}, Rotation{OldKeyLost: true})
	wantError(t, err, "the old key still signs")
	check(t, os.Remove(l.path(keysFolder, "signer.pem")))
	_, err = rotateIn(t, root, durable.Disk{}, Rotation{})
	wantError(t, err, "--old-key-lost")

	done := must(rotateIn(t, root, durable.Disk{}, Rotation{OldKeyLost: true}))
	_, err = verify.Follow(only(l.keys[0]).Keys, []verify.Rotation{done})
	wantError(t, err, "did not vouch")
	expect(t, export(t, l, id), only(done.New().String()), verify.Intact, "")
	if !decoded(must(readAll(l, must(l.HostStream()), 0))[0]).GetKeyRotation().GetOldKeyLost() {
		t.Error("the record does not say that the key was lost")
	}
}

// onKMS returns a ledger that signs with a KMS, and a live session.
func onKMS(t *testing.T, root string, patience time.Duration) (*Ledger, *Stream, *memoryKMS) {
	l, vault := must(openIn(t, root, durable.Disk{})), newKMS(t)
	l.logger.log.Patience = patience
	must(rotateIn(t, root, durable.Disk{}, Rotation{To: vault.source}))
	s := must(l.Create(t.Context(), "acme"))
	must(s.Receipt(t.Context()))
	return l, s, vault
}

func TestSessionsOutliveAShortOutageOfTheKMS(t *testing.T) {
	t.Parallel()
	l, s, vault := onKMS(t, t.TempDir(), time.Hour)
	vault.down.Store(true)
	check(t, errors.Join(s.Append(numbered(0)), s.Sync()))
	for vault.refused.Load() < 6 {
		time.Sleep(10 * time.Millisecond)
	}
	check(t, errors.Join(s.Append(numbered(1)), s.Sync()))
	vault.down.Store(false)
	receipt := must(s.Close(t.Context()))
	if r := expect(t, export(t, l, s.ID()), withReceipt(l, receipt), verify.Intact, ""); r.Events != 2 {
		t.Errorf("%d events", r.Events)
	}
}

func TestALongOutageOrAWrongSignatureStopsSessionsAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"sealed", "does not verify"} {
		root := t.TempDir()
		l, s, vault := onKMS(t, root, 100*time.Millisecond)
		closed := session(t, l, 1)
		checkpoint := must(os.ReadFile(l.path(checkpointFile)))
		vault.down.Store(cause == "sealed")
		vault.wrong.Store(true)
		check(t, errors.Join(s.Append(numbered(0)), s.Sync()))
		<-s.Failed()
		wantError(t, s.Err(), cause)
		if _, err := l.Create(t.Context(), "acme"); !errors.Is(err, ErrKMS) || !bytes.Equal(checkpoint, must(os.ReadFile(l.path(checkpointFile)))) {
			t.Fatalf("a session began, or the checkpoint changed: %v", err)
		}
		expect(t, export(t, must(openIn(t, root, durable.Disk{})), closed.Stream), withReceipt(l, closed), verify.Intact, "")

		_, _ = s.Close(t.Context()) // It only lets go of the session.
		vault.down.Store(false)
		vault.wrong.Store(false)
		check(t, l.Recover(t.Context(), closeEvent))
		expect(t, export(t, l, s.ID()), trusting(l), verify.Incomplete, "1 gap declared, at event 1")
		expect(t, export(t, l, session(t, l, 1).Stream), trusting(l), verify.Intact, "")
	}
}

func TestReplacingAKMSThatIsGoneSavesLiveSessions(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	l, s, vault := onKMS(t, root, time.Hour)
	vault.down.Store(true)
	check(t, s.Append(numbered(0)))
	for vault.refused.Load() == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	done := must(rotateIn(t, root, durable.Disk{}, Rotation{To: KeySource{File: true}, OldKeyLost: true}))
	expect(t, export(t, l, fill(t, s).Stream), only(done.New().String()), verify.Intact, "")
}

func TestADamagedHostStreamStopsNeitherARotationNorOpening(t *testing.T) {
	t.Parallel()
	flip := func(name string, fromEnd int) func(*Ledger, string) error {
		return func(_ *Ledger, dir string) error {
			content := must(os.ReadFile(filepath.Join(dir, name)))
			content[len(content)-fromEnd]++
			return os.WriteFile(filepath.Join(dir, name), content, 0o600)
		}
	}
	for name, damage := range map[string]func(l *Ledger, dir string) error{
		"a detail":   flip("details", 9),
		"a header":   flip("headers", 9),
		"its seals":  func(_ *Ledger, dir string) error { return os.Truncate(filepath.Join(dir, "seals"), 5) },
		"its leaves": func(_ *Ledger, dir string) error { return os.Remove(filepath.Join(dir, "leaves")) },
		"its folder": func(_ *Ledger, dir string) error { return os.RemoveAll(dir) },
		"its name":   func(l *Ledger, _ string) error { return os.WriteFile(l.path(hostFile), []byte("junk"), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			l := must(openIn(t, root, durable.Disk{}))
			must(rotateIn(t, root, durable.Disk{}, Rotation{}))
			check(t, damage(l, l.streamDir(must(l.HostStream()))))
			done, err := rotateIn(t, root, durable.Disk{}, Rotation{})
			if !errors.Is(err, ErrUnrecorded) {
				t.Fatalf("got %v", err)
			}
			l, err = openIn(t, root, durable.Disk{})
			check(t, err)
			expect(t, export(t, l, session(t, l, 1).Stream), only(done.New().String()), verify.Intact, "")
			check(t, l.Close())
		})
	}
}

func TestARotationOnlyUnlinksALinkedKey(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	link, target := must(openIn(t, root, durable.Disk{})).path(keysFolder, "signer.pem"), filepath.Join(root, "kept.pem")
	old := must(os.ReadFile(link))
	check(t, errors.Join(os.Rename(link, target), os.Symlink(target, link)))
	must(rotateIn(t, root, durable.Disk{}, Rotation{}))
	if !bytes.Equal(must(os.ReadFile(target)), old) || !must(os.Lstat(link)).Mode().IsRegular() {
		t.Error("the link's target changed, or the link is still there")
	}
}
