package ledger

import (
	"bytes"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// goldenDir was written by the first release, and must never change.
const goldenDir = "testdata/v1"

var writeGolden = flag.String("write-golden", "", "write the samples for a new format version to this new `folder`")

func golden(name string) []byte { return must(os.ReadFile(filepath.Join(goldenDir, name))) }

func goldenOptions() verify.Options {
	return verify.Options{Keys: must(verify.ParseKeys(golden("host.pub")))}
}

func goldenReceipt() Receipt { return must(record.ParseReceipt(golden("intact.receipt"))) }

func writeSamples(t *testing.T, dir string) {
	check(t, os.Mkdir(dir, 0o755))
	l := newLedger(t)
	intact, erased := session(t, l, 2, 3), session(t, l, 4)
	erase(t, l, erased.Stream, erased.Stream, 1, 2)
	child := clone(t, l, erased, 1)
	crashed := must(l.Create(t.Context(), "acme"))
	check(t, errors.Join(crashed.Append(numbered(0)), crashed.Sync()))
	crashed.end(func() (Receipt, error) { return Receipt{}, nil })
	m := unzip(export(t, l, intact.Stream))
	for name, content := range map[string][]byte{
		"host.pub":       []byte(l.keys[0] + "\n"),
		"intact.receipt": []byte(intact.String()),
		"intact.zip":     export(t, l, intact.Stream),
		"erased.zip":     export(t, l, erased.Stream),
		"descent.zip":    unzip(export(t, l, child.Stream)).with("ancestor1.", unzip(export(t, l, erased.Stream))).zip(),
		"withheld.zip":   m.blank("details", 3, record.Withheld).zip(),
		"cut.zip":        m.cut(1).zip(),
		"altered.zip":    m.edit(func(f [][]byte) [][]byte { f[2][len(f[2])-1]++; return f }, "details").zip(),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	check(t, l.Close())
	copyDir(t, l.dir, filepath.Join(dir, "data"))
}

func TestVersion1BundlesKeepTheirVerdicts(t *testing.T) {
	if *writeGolden != "" {
		writeSamples(t, *writeGolden)
	}
	options, receipt := goldenOptions(), goldenReceipt()
	expect(t, golden("erased.zip"), options, verify.Intact, "")
	expect(t, golden("descent.zip"), options, verify.Intact, "")
	expect(t, golden("withheld.zip"), options, verify.Incomplete, "withheld, at event 3")
	expect(t, golden("cut.zip"), options, verify.Incomplete, "open or cut after 2 events")
	expect(t, golden("altered.zip"), options, verify.Altered, "event 2: ")
	options.Receipt = &receipt
	expect(t, golden("intact.zip"), options, verify.Intact, "")
	expect(t, golden("cut.zip"), options, verify.Altered, "seal 2: ")
}

func TestVersion1DataFolderOpensRecoversAndGoesOn(t *testing.T) {
	root, receipt := t.TempDir(), goldenReceipt()
	copyDir(t, filepath.Join(goldenDir, "data"), filepath.Join(root, "data"))
	l := must(openIn(t, root, durable.Disk{}))
	if events := must(readAll(l, receipt.Stream, 0)); len(events) != 5 || !reflect.DeepEqual(events, must(bundleEvents(golden("intact.zip")))) {
		t.Errorf("got %+v", events)
	}
	crashed := must(l.Last())
	check(t, l.Recover(t.Context(), closeEvent))
	options := goldenOptions()
	expect(t, export(t, l, crashed), options, verify.Incomplete, "1 gap declared, at event 1")
	expect(t, export(t, l, session(t, l, 1).Stream), options, verify.Intact, "")
	options.Receipt = &receipt
	expect(t, export(t, l, receipt.Stream), options, verify.Intact, "")
}

var storedFiles = []string{"seals", "headers", "details", "leaves"}

// checkStoredFile replaces one file of a closed session. The session must then
// read as it was or as damaged: never as different, shorter or absent.
func checkStoredFile(t *testing.T, l *Ledger, options verify.Options, want []record.Event, name string, content []byte) {
	id := want[0].Stream
	path := filepath.Join(l.streamDir(id), name)
	original := must(os.ReadFile(path))
	check(t, os.WriteFile(path, content, 0o600))
	defer func() { check(t, os.WriteFile(path, original, 0o600)) }()

	events, err := readAll(l, id, 0)
	same := slices.EqualFunc(events, want, func(a, b record.Event) bool {
		return a.Hash == b.Hash && (a.State != record.Present || bytes.Equal(a.Detail, b.Detail))
	})
	if !errors.Is(err, ErrDamaged) && (err != nil || !same) {
		t.Fatalf("%s as %q: %d events, %v", name, content, len(events), err)
	}
	var b bytes.Buffer
	if err := l.WriteBundle(t.Context(), &b, id); err != nil {
		if !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s as %q: WriteBundle: %v", name, content, err)
		}
		return
	}
	r := must(verify.Bundle(bytes.NewReader(b.Bytes()), int64(b.Len()), options))
	if r.Verdict == verify.Intact && !reflect.DeepEqual(must(bundleEvents(b.Bytes())), want) {
		t.Fatalf("%s as %q: a changed record is intact", name, content)
	}
}

func goldenCopy(t testing.TB) (*Ledger, []record.Event) {
	dir := t.TempDir()
	copyDir(t, filepath.Join(goldenDir, "data"), dir)
	return must(OpenReadOnly(dir)), must(bundleEvents(golden("intact.zip")))
}

func TestDamagedFilesNeverReadAsAnotherRecordOrAsNone(t *testing.T) {
	l, want := goldenCopy(t)
	options := goldenOptions()
	for _, name := range storedFiles {
		path := filepath.Join(l.streamDir(want[0].Stream), name)
		content := must(os.ReadFile(path))
		for i := range content {
			flipped := slices.Clone(content)
			flipped[i] ^= 1 << (i % 8)
			checkStoredFile(t, l, options, want, name, flipped)
			checkStoredFile(t, l, options, want, name, content[:i])
		}
		check(t, os.Remove(path))
		if _, err := readAll(l, want[0].Stream, 0); !errors.Is(err, ErrDamaged) {
			t.Errorf("without %s: %v", name, err)
		}
		check(t, os.WriteFile(path, content, 0o600))
	}
}

func FuzzStoredFiles(f *testing.F) {
	l, want := goldenCopy(f)
	options := goldenOptions()
	for i, name := range storedFiles {
		f.Add(uint8(i), must(os.ReadFile(filepath.Join(l.streamDir(want[0].Stream), name))))
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		checkStoredFile(t, l, options, want, storedFiles[int(which)%len(storedFiles)], content)
	})
}

// checkHostile reads and verifies any file. Only events that the golden host
// really sealed may pass, and nothing of the file may reach a terminal raw.
func checkHostile(t *testing.T, file []byte, options verify.Options, genuine *Ledger) {
	events, readErr := bundleEvents(file)
	r, _ := verify.Bundle(bytes.NewReader(file), int64(len(file)), options)
	if text := r.Where + r.Why + r.Tenant + r.Origin; strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }) {
		t.Fatalf("unsafe text %q", text)
	}
	if r.Verdict == verify.Altered {
		return
	}
	check(t, readErr)
	want := must(readAll(genuine, r.Session, 0))
	for i, e := range events {
		if e.Hash != want[i].Hash || (e.State == record.Present && !bytes.Equal(e.Detail, want[i].Detail)) {
			t.Fatalf("event %d is forged, and the verdict is %v", i, r.Verdict)
		}
	}
	if r.Verdict == verify.Intact && !reflect.DeepEqual(events, want) {
		t.Fatal("a partial record is intact")
	}
}

func FuzzBundle(f *testing.F) {
	options, genuine := goldenOptions(), must(OpenReadOnly(filepath.Join(goldenDir, "data")))
	for _, name := range []string{"intact.zip", "erased.zip", "descent.zip", "cut.zip"} {
		f.Add(golden(name))
	}
	f.Fuzz(func(t *testing.T, file []byte) { checkHostile(t, file, options, genuine) })
}

// FuzzBundleMember gets past the zip's checksums, which stop most of FuzzBundle.
func FuzzBundleMember(f *testing.F) {
	options, genuine := goldenOptions(), must(OpenReadOnly(filepath.Join(goldenDir, "data")))
	m := unzip(golden("descent.zip"))
	for name, content := range m {
		f.Add(name, content)
	}
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		if changed := maps.Clone(m); m[name] != nil {
			changed[name] = content
			checkHostile(t, changed.zip(), options, genuine)
		}
	})
}
