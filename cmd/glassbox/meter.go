package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/glassbox/glassbox/internal/escape"
)

// meter shows long work: a line for each step, its output as text, and on a
// terminal a bar. One goroutine at a time may use it.
type meter struct {
	to       io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	// partial is output whose line has not ended.
	partial []byte
}

func newMeter(to io.Writer, quiet bool) *meter {
	if quiet {
		to = io.Discard
	}
	file, isFile := to.(*os.File)
	return &meter{to: to, terminal: isFile && term.IsTerminal(int(file.Fd()))}
}

func (m *meter) step(title string) {
	m.end()
	fmt.Fprintln(m.to, "glassbox:", escape.Line(title))
}

// reach moves the step's bar to done of total bytes. A total below 1 is unknown.
func (m *meter) reach(done, total int64) {
	if !m.terminal {
		return
	}
	if total < 1 {
		total = -1
	} else {
		done = min(done, total)
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(m.to), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
			progressbar.OptionUseIECUnits(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetWidth(20))
	}
	_ = m.bar.Set64(done) // A bar that cannot be drawn stops no work.
}

// output shows a guest's bytes, which must not steer the terminal or pass for our own lines.
func (m *meter) output(data []byte) {
	const longestLine = 64 << 10
	m.partial = append(m.partial, data...)
	for {
		line, rest, ended := bytes.Cut(m.partial, []byte("\n"))
		if !ended && len(line) < longestLine {
			return
		}
		// As on a terminal, what was written over is gone.
		line = bytes.TrimRight(line, "\r")
		line = line[bytes.LastIndexByte(line, '\r')+1:]
		fmt.Fprintln(m.to, "  |", escape.Line(strings.ReplaceAll(string(line), "\t", "  ")))
		m.partial = rest
	}
}

// end finishes the step.
func (m *meter) end() {
	if len(m.partial) > 0 {
		m.output([]byte("\n"))
	}
	if m.bar != nil {
		_ = m.bar.Finish()
		m.bar = nil
	}
}

// spin shows on a terminal that work goes on whose size only the server knows.
// Call stop before writing anything else there; it leaves the line empty.
func spin(to io.Writer, title string) (stop func()) {
	if !newMeter(to, false).terminal {
		return func() {}
	}
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(to), progressbar.OptionSetDescription("glassbox: "+escape.Line(title)),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetRenderBlankState(true))
	stopped := make(chan struct{})
	var turning sync.WaitGroup
	turning.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stopped:
				_ = bar.Finish()
				return
			case <-ticks:
				_ = bar.Add(1)
			}
		}
	})
	return func() {
		close(stopped)
		turning.Wait()
	}
}

// meteredReader moves a bar as it is read, and at its end begins the step next.
type meteredReader struct {
	from        io.Reader
	meter       *meter
	canceled    func() error
	done, total int64
	next        string
}

func (r *meteredReader) Read(buffer []byte) (int, error) {
	if err := r.canceled(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(buffer)
	if r.done += int64(n); n > 0 {
		r.meter.reach(r.done, r.total)
	}
	if errors.Is(err, io.EOF) && r.next != "" {
		r.meter.step(r.next)
		r.next = ""
	}
	return n, err
}
