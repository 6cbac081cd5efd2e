package report

import (
	"math"
	"slices"
	"time"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// In the units of the SVG's viewBox, which is 700 wide.
const (
	plotLeft, plotWidth = 64, 580
	laneHeight          = 18
	axisHeight          = 18
	ticks               = 4
)

type chart struct {
	Lanes          []lane
	Ticks          []tick
	Bottom, Height int
}

type lane struct {
	Name   string
	Base   int
	Events uint64
	Bars   []bar
}

type bar struct {
	X, Width, Y, Height int
	Alert               bool
}

type tick struct {
	X     int
	Label string
}

// draw lays out the lanes that have events, and returns nil if none has.
func draw(t *glassboxv1.GetTimelineResponse) *chart {
	c := &chart{}
	for _, counts := range t.GetLanes() {
		if drawn := drawLane(counts, c.Bottom+laneHeight); drawn.Events > 0 {
			c.Lanes, c.Bottom = append(c.Lanes, drawn), drawn.Base
		}
	}
	if c.Lanes == nil {
		return nil
	}
	c.Height = c.Bottom + axisHeight
	period := t.GetUntil().AsTime().Sub(t.GetSince().AsTime())
	for i := range ticks + 1 {
		c.Ticks = append(c.Ticks, tick{plotLeft + plotWidth*i/ticks, span(period / ticks * time.Duration(i))})
	}
	return c
}

// drawLane scales by the logarithm, so that one event shows beside a flood.
func drawLane(counts *glassboxv1.LaneCounts, base int) lane {
	drawn, events, alerts := lane{Name: counts.GetLane(), Base: base}, counts.GetEvents(), counts.GetAlerts()
	if len(events) == 0 {
		return drawn
	}
	const lowest, highest = 5, laneHeight - 4
	scale := (highest - lowest) / math.Log(max(float64(slices.Max(events)), 2))
	for i, count := range events {
		if count == 0 {
			continue
		}
		b := bar{X: plotLeft + plotWidth*i/len(events), Width: max(plotWidth/len(events)-1, 1), Height: lowest + int(scale*math.Log(float64(count)))}
		// An alert stands taller than any count, for printers that have no red.
		if b.Alert = i < len(alerts) && alerts[i] > 0; b.Alert {
			b.Height = laneHeight - 2
		}
		b.Y = base - b.Height
		drawn.Bars, drawn.Events = append(drawn.Bars, b), drawn.Events+uint64(count)
	}
	return drawn
}
