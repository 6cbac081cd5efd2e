package review

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const maxSamples = 1000

// usage keeps evenly spaced reports, and the latest.
type usage struct {
	kept   []report
	latest report
	seen   int
	// thinned is how often the kept reports were halved.
	thinned int
	// The VMM's own counts at its latest report. They start again when a session resumes.
	cpu, wall time.Duration
}

// report has seconds since the session began.
type report struct {
	at        time.Time
	cpu, wall float64
	peak      uint64
}

func (u *usage) add(at time.Time, use *glassboxv1.ResourceUse) {
	cpu, wall := max(use.GetCpuTime().AsDuration(), 0), max(use.GetWallTime().AsDuration(), 0)
	if cpu < u.cpu || wall < u.wall {
		u.cpu, u.wall = 0, 0
	}
	u.latest = report{at, u.latest.cpu + (cpu - u.cpu).Seconds(), u.latest.wall + (wall - u.wall).Seconds(), use.GetPeakMemoryBytes()}
	u.cpu, u.wall = cpu, wall
	if u.seen++; u.seen%(1<<u.thinned) != 0 {
		return
	}
	if u.kept = append(u.kept, u.latest); len(u.kept) == maxSamples {
		for i := range maxSamples / 2 {
			u.kept[i] = u.kept[2*i+1]
		}
		u.kept, u.thinned = u.kept[:maxSamples/2], u.thinned+1
	}
}

func (u *usage) samples() (samples []*glassboxv1.UsageSample) {
	reports := u.kept
	if u.seen%(1<<u.thinned) != 0 {
		reports = append(reports, u.latest)
	}
	var before report
	for _, r := range reports {
		sample := &glassboxv1.UsageSample{Time: timestamppb.New(r.at), PeakMemoryBytes: r.peak}
		if r.wall > before.wall {
			sample.Cpu = (r.cpu - before.cpu) / (r.wall - before.wall)
		}
		samples, before = append(samples, sample), r
	}
	return samples
}
