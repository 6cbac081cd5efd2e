//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/test/bench/paired"
)

const (
	fewEvents  = 10_000
	manyEvents = 1_000_000
)

func init() { register("console", benchConsole) }

// pageVisit and pageTimes are the request and the answer of test/browser/bench.mjs.
type pageVisit struct {
	URL     string `json:"url"`
	Key     string `json:"key"`
	Session string `json:"session"`
	// ScrollThrough, if set, is the session's number of events.
	ScrollThrough int `json:"scrollThrough"`
}

type pageTimes struct {
	ShownMillis, VerdictMillis float64
	Rows                       int
}

// consoleRig is a data folder and a browser.
type consoleRig struct {
	*bench
	key      string
	requests *json.Encoder
	answers  *json.Decoder
}

func benchConsole(ctx context.Context, b *bench) (err error) {
	few, err := b.madeUpSession(ctx, fewEvents)
	if err != nil {
		return err
	}
	many, err := b.madeUpSession(ctx, manyEvents)
	if err != nil {
		return err
	}
	c := &consoleRig{bench: b}
	key, err := c.glassbox(ctx, "apikey", "create", "--tenant", benchTenant).Output()
	if err != nil {
		return err
	}
	browser := exec.CommandContext(ctx, "node", "test/browser/bench.mjs")
	browser.Stderr = os.Stderr
	in, noInput := browser.StdinPipe()
	out, noOutput := browser.StdoutPipe()
	if err := errors.Join(noInput, noOutput, browser.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close(), browser.Wait()) }()
	c.key, c.requests, c.answers = strings.TrimSpace(string(key)), json.NewEncoder(in), json.NewDecoder(out)
	return c.measure(ctx, few, many)
}

func (c *consoleRig) measure(ctx context.Context, few, many string) error {
	// A server indexes its own sessions as they close. These it did not run, so their first opening does.
	if _, err := c.open(ctx, pageVisit{Session: few}); err != nil {
		return err
	}
	first, err := c.open(ctx, pageVisit{Session: many})
	if err != nil {
		return err
	}
	verdicts := map[string][]float64{}
	opening := func(session string) paired.Trial {
		return func(ctx context.Context) (time.Duration, error) {
			times, err := c.open(ctx, pageVisit{Session: session})
			verdicts[session] = append(verdicts[session], times.VerdictMillis)
			return time.Duration(times.ShownMillis * float64(time.Millisecond)), err
		}
	}
	if err := c.compare(ctx, "opening a million events / ten thousand, index on disk", 2, 12, opening(few), opening(many)); err != nil {
		return err
	}
	medianSeconds := func(millis []float64) float64 { return slices.Sorted(slices.Values(millis))[len(millis)/2] / 1000 }
	c.note("first opening of a million, which makes that index", first.ShownMillis/1000, "s")
	c.note("until the verdict on ten thousand, median", medianSeconds(verdicts[few]), "s")
	c.note("until the verdict on a million, median", medianSeconds(verdicts[many]), "s")
	scrolled, err := c.open(ctx, pageVisit{Session: many, ScrollThrough: manyEvents})
	if err == nil {
		c.bound("rows asked for, scrolling to the middle and the end", 100*float64(scrolled.Rows)/manyEvents, 1, "% of a million")
	}
	return err
}

func (b *bench) madeUpSession(ctx context.Context, events int) (id string, _ error) {
	err := withLedgerGuardIn(b.dir, func() (err error) {
		records, err := ledger.Open(ctx, filepath.Join(b.dir, "data"))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, records.Close()) }()
		jobs, err := (&rig{records: records}).startJobs(ctx, benchTenant, 1)
		if err != nil {
			return err
		}
		id = jobs[0].ID().String()
		return errors.Join(jobs[0].fromOpenToClose(ctx, events), closeJobs(ctx, jobs))
	})
	return id, err
}

// fromOpenToClose begins and ends as a real session does: no other gets a lasting index.
func (j *job) fromOpenToClose(ctx context.Context, events int) error {
	const eventsPerSeal = 5000
	add := func(kind string, detail *glassboxv1.Detail) error {
		encoded, err := proto.Marshal(detail)
		return errors.Join(err, j.Append(ledger.Entry{Kind: kind, Source: event.SourceAPI, Outcome: event.Success, Detail: encoded}))
	}
	err := add(event.SessionOpen, &glassboxv1.Detail{Body: &glassboxv1.Detail_SessionOpen{SessionOpen: &glassboxv1.SessionOpen{}}})
	for left := events - 2; left > 0 && err == nil; left -= eventsPerSeal {
		if err = j.append(min(left, eventsPerSeal)); err == nil {
			_, err = j.Receipt(ctx)
		}
	}
	closing := &glassboxv1.SessionClose{Reason: "destroyed"}
	return errors.Join(err, add(event.SessionClose, &glassboxv1.Detail{Body: &glassboxv1.Detail_SessionClose{SessionClose: closing}}))
}

func (c *consoleRig) glassbox(ctx context.Context, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bin/glassbox", arguments...)
	cmd.Env = append(os.Environ(), "GLASSBOX_DATA="+filepath.Join(c.dir, "data"), "XDG_STATE_HOME="+c.dir)
	return cmd
}

var listeningAt = regexp.MustCompile(`listening url=(\S+)`)

// open uses a new server and a new browser profile, so that neither remembers anything.
func (c *consoleRig) open(ctx context.Context, visit pageVisit) (times pageTimes, err error) {
	serving, err := startDaemon(c.glassbox(ctx, "serve", "--listen", "127.0.0.1:0"), "msg=listening")
	if err != nil {
		return times, err
	}
	defer func() { err = errors.Join(err, serving.stop()) }()
	visit.URL, visit.Key = listeningAt.FindStringSubmatch(serving.ready)[1], c.key
	if err := errors.Join(c.requests.Encode(visit), c.answers.Decode(&times)); err != nil {
		return times, fmt.Errorf("the browser gave no answer: %w", err)
	}
	return times, nil
}
