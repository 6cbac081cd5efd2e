package sink

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glassbox/glassbox/export/internal/feed"
	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func newFileRig(t *testing.T, general, own string) (r *rig, folder string) {
	folder = filepath.Join(t.TempDir(), "out")
	return newRig(t, "%s file: {folder: %q, %s}", general, folder, own), folder
}

func filesIn(t *testing.T, folder string) (names, lines []string) {
	entries, err := os.ReadDir(folder)
	check(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		check(t, err)
		names = append(names, entry.Name())
		for line := range strings.Lines(string(content)) {
			lines = append(lines, line)
		}
	}
	return names, lines
}

func (in *inbox) keepFiles(t *testing.T, folder string) *inbox {
	_, lines := filesIn(t, folder)
	for _, line := range lines {
		in.keep(t, []byte(line))
	}
	return in
}

func TestCheckNamesTheSettingAtFault(t *testing.T) {
	t.Setenv("GOOD", token)
	t.Setenv("SHORT", "whsec_c2hvcnQ=")
	t.Setenv("LINES", "hunter2\nhunter2")
	const file, https = "file: {folder: out}", "url: 'https://siem.example'"
	for _, c := range [][2]string{
		{"tenants[1]", "tenants: [acme, 'a b'], " + file},
		{"filter.kinds", "filter: {kinds: [exce]}, " + file},
		{"filter.path", "filter: {path: etc}, " + file},
		{"format", "format: csv, " + file},
		{"format", "format: cef, otlp: {" + https + "}"},
		{"max_backoff", "max_backoff: 0s, " + file},
		{"tls", "tls: {}, " + file},
		{"tls", "tls: {ca_file: missing.pem}, syslog: {address: 'siem.example:6514'}"},
		{"file.folder", "file: {folder: sink.go}"},
		{"file.max_bytes", "file: {folder: out, max_bytes: 100}"},
		{"splunk.url", "splunk: {url: 'siem.example:8088', token: {env: GOOD}}"},
		{"splunk.url", "splunk: {url: 'https://me:hunter2@siem.example', token: {env: GOOD}}"},
		{"splunk.url", "tls: {}, splunk: {url: 'http://siem.example', token: {env: GOOD}}"},
		{"splunk.token", "splunk: {" + https + ", token: {env: GLASSBOX_UNSET}}"},
		{"splunk.token", "splunk: {" + https + ", token: {env: LINES}}"},
		{"elasticsearch.index", "elasticsearch: {" + https + ", index: 'a/b'}"},
		{"elasticsearch.password", "elasticsearch: {" + https + ", username: me}"},
		{"elasticsearch.username", "elasticsearch: {" + https + ", password: {env: GOOD}}"},
		{"elasticsearch.api_key", "elasticsearch: {" + https + ", username: me, api_key: {env: GOOD}}"},
		{"syslog.address", "syslog: {address: siem.example}"},
		{"syslog.max_bytes", "syslog: {address: 'siem.example:6514', max_bytes: 480}"},
		{"otlp.headers.a b", "otlp: {" + https + ", headers: {a b: {env: GOOD}}}"},
		{"webhook.secret", "webhook: {" + https + ", secret: {env: SHORT}}"},
	} {
		err := Check(parse(t, "{name: siem, "+c[1]+"}"))
		if field := (*settings.FieldError)(nil); !errors.As(err, &field) || !strings.HasPrefix(err.Error(), c[0]+": ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error about %s", c[1], err, c[0])
		}
	}
	wantError(t, Check(parse(t, "{name: ../up, "+file+"}")), "name: ")
	wantError(t, Check(parse(t, "{name: siem}")), "no receiver")
}

func TestTheManualsExamplesPassCheck(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/siem.md")
	check(t, err)
	for _, name := range regexp.MustCompile(`env: (\w+)`).FindAllStringSubmatch(string(manual), -1) {
		t.Setenv(name[1], token)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(pipeline:.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) < 6 {
		t.Fatalf("found %d examples", len(examples))
	}
	for _, example := range examples {
		path, pipeline := filepath.Join(t.TempDir(), "example.yaml"), &glassboxv1.Pipeline{}
		check(t, os.WriteFile(path, example[1][len("pipeline:"):], 0o600))
		check(t, settings.Read(path, pipeline))
		check(t, Check(pipeline.GetSinks()[0]))
	}
}

func TestRoutineFileEventsGoAsSummariesUnlessAskedFor(t *testing.T) {
	for general, want := range map[string]int{"": 2, "every_file_event: true,": 501, "filter: {kinds: [exec]},": 1, "filter: {path: /lib/7},": 1, "tenants: [' Other'],": 1} {
		r, folder := newFileRig(t, "format: json, "+general, "")
		r.exec("pip", func(e *feed.Event) { e.Tenant = "other" })
		for i := range 500 {
			r.add(event.FileCreate, &glassboxv1.Detail{Body: &glassboxv1.Detail_File{File: &glassboxv1.FileAction{File: &glassboxv1.File{Path: fmt.Appendf(nil, "/lib/%d", i)}}}})
		}
		check(t, r.once())
		if _, lines := filesIn(t, folder); len(lines) != want || general == "" && !strings.Contains(lines[1], `"count":500`) {
			t.Errorf("%q: %d lines, want %d; the last is %s", general, len(lines), want, lines[len(lines)-1])
		}
	}
}

func TestAnIdleSinkPollsFiveTimesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newFileRig(t, "", "")
		r.start()
		time.Sleep(10*time.Second - 1)
		if status := r.status(); r.reads.Load() != 50 || !status.Delivered.IsZero() {
			t.Errorf("%d reads, and %+v", r.reads.Load(), status)
		}
	})
}

func TestWaitsGrowToTheLimitAndVary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, folder := newFileRig(t, "", "")
		r.config.MaxBackoff = nil
		check(t, os.MkdirAll(filepath.Join(folder, "siem-00000001.jsonl"), 0o700))
		r.execs(1)
		stop := r.start()
		time.Sleep(time.Hour)
		stop()
		distinct, ceiling := map[time.Duration]bool{}, firstBackoff
		for _, logged := range regexp.MustCompile(`wait=(\S+)`).FindAllStringSubmatch(r.logged.String(), -1) {
			wait, _ := time.ParseDuration(logged[1])
			if wait < ceiling/2 || wait > ceiling {
				t.Fatalf("waited %s, with a ceiling of %s", wait, ceiling)
			}
			distinct[wait], ceiling = true, min(2*ceiling, time.Minute)
		}
		if len(distinct) < 50 {
			t.Errorf("%d different waits", len(distinct))
		}
	})
}

func TestOnlyOneRunFeedsASink(t *testing.T) {
	r, folder := newFileRig(t, "", "")
	r.execs(3)
	stopFirst := r.start()
	r.awaitCaughtUp()
	wantError(t, r.once(), "another process")
	r.start()
	r.execs(3)
	r.awaitCaughtUp()
	stopFirst()
	r.execs(3)
	r.awaitCaughtUp()
	if _, lines := filesIn(t, folder); len(lines) != 9 {
		t.Errorf("%d lines for 9 events", len(lines))
	}
}

func TestACursorThatCannotBeUsedSaysHowToStartAgain(t *testing.T) {
	r, folder := newFileRig(t, "", "")
	r.execs(2)
	path := filepath.Join(r.dir, "siem.cursor")
	for _, content := range []string{"", "glassbox-sink-cursor/2\n{}", "glassbox-sink-cursor/1\n{", "glassbox-sink-cursor/1\n" + `{"cursor":"elsewhere"}`} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		err := r.run(t.Context(), false)
		wantError(t, err, path)
		wantError(t, err, "to send everything again")
	}
	if !strings.Contains(r.status().Error, feed.ErrCursor.Error()) {
		t.Errorf("status %+v", r.status())
	}
	check(t, os.WriteFile(path, []byte("glassbox-sink-cursor/1\n"+`{"cursor":"1","set_aside":4}`+"\n"), 0o600))
	check(t, r.once())
	if r.wantAll(new(inbox).keepFiles(t, folder), r.events[0].Hash.String()); r.status().SetAside != 4 {
		t.Errorf("status %+v", r.status())
	}
}

func TestNoFailedWriteOfTheStateLosesARefusal(t *testing.T) {
	for broken, reached := 0, true; reached; broken++ {
		collector := &hec{}
		r := newRig(t, "splunk: {url: %q, token: TOKEN}", serve(t, collector.handler(t)))
		r.execs(2)
		bad := r.exec("poison")
		plan, err := newPlan(r.config)
		check(t, err)
		steps := 0
		disk := durable.Disk{Before: func(durable.Step) error {
			if steps++; steps == broken+1 {
				return errors.New("broken")
			}
			return nil
		}}
		p := &pusher{plan: plan, source: r, store: store{disk, r.dir, "siem"}, log: slog.New(slog.DiscardHandler), once: true}
		if err := p.run(t.Context()); err != nil {
			check(t, r.once())
		}
		if r.wantAll(&collector.inbox, bad); r.setAside()[bad] == "" || r.status().SetAside != 1 || r.status().Cursor != "3" {
			t.Fatalf("with step %d broken: %+v", broken, r.status())
		}
		reached = steps > broken
	}
}

func TestFilesSurviveAnOutage(t *testing.T) {
	t.Parallel()
	r, folder := newFileRig(t, "", "max_bytes: 8Mi")
	in, away := &inbox{}, folder+".away"
	check(t, os.Mkdir(away, 0o700))
	r.surviveOutage(in, 8<<20, func() func() {
		// A link to nowhere stands for a volume that is not mounted.
		_ = os.Remove(folder)
		check(t, os.Symlink(away, folder))
		return func() {
			in.keepFiles(t, away)
			check(t, errors.Join(os.Symlink("nowhere", folder+".new"), os.Rename(folder+".new", folder)))
		}
	})
}

func TestFilesRotateAndOnlyTheSinksOwnArePruned(t *testing.T) {
	r, folder := newFileRig(t, "", "max_bytes: 64Ki, keep: 3")
	check(t, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "siem-00000001-00000001.jsonl"), nil, 0o600)))
	r.execs(1000)
	check(t, r.once())
	names, lines := filesIn(t, folder)
	if len(names) != 4 || names[0] != "siem-00000001-00000001.jsonl" {
		t.Fatalf("files %q", names)
	}
	for _, name := range names[1:3] {
		if info, _ := os.Stat(filepath.Join(folder, name)); info.Size() > 64<<10 || info.Size() < 62<<10 || info.Mode() != 0o640 {
			t.Errorf("%s has %d bytes and mode %s", name, info.Size(), info.Mode())
		}
	}
	for i, line := range lines {
		if !strings.Contains(line, r.events[1000-len(lines)+i].Hash.String()) {
			t.Fatalf("line %d is out of order", i)
		}
	}
	r.config.Format = "CEF"
	r.exec(hostile)
	check(t, r.once())
	if names, lines = filesIn(t, folder); !strings.HasSuffix(names[3], ".cef") || !strings.HasPrefix(lines[len(lines)-1], "CEF:") {
		t.Errorf("after a change of format: %q", names)
	}
}

func TestATornLastLineIsMended(t *testing.T) {
	for _, c := range []struct{ whole, torn int }{{0, 10}, {2, 1}, {2, 4095}, {2, 4096}, {2, 10_000}} {
		r, folder := newFileRig(t, "", "")
		check(t, os.Mkdir(folder, 0o700))
		r.execs(c.whole)
		check(t, r.once())
		_, lines := filesIn(t, folder)
		check(t, os.WriteFile(filepath.Join(folder, "siem-00000001.jsonl"), []byte(strings.Join(lines, "")+strings.Repeat("{", c.torn)), 0o600))
		r.execs(1)
		check(t, r.once())
		r.wantAll(new(inbox).keepFiles(t, folder))
	}
}
