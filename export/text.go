package export

import (
	"io"

	"github.com/glassbox/glassbox/export/internal/timeline"
	"github.com/glassbox/glassbox/ledger/record"
)

// text writes the timeline.
type text struct {
	timeline *timeline.Timeline
}

func newText(w io.Writer, options Options) view {
	chosen := timeline.Options{All: options.All, Colour: options.Colour}
	if len(options.Kinds.names) > 0 {
		chosen.Only = options.Kinds.Match
	}
	return text{timeline.New(w, chosen)}
}

func (t text) add(e record.Event) error {
	detail, state := decode(e)
	return t.timeline.Add(timeline.Event{
		Session: e.Stream, Seq: e.Seq, Time: e.Time,
		Kind: e.Kind, Source: e.Source, Outcome: e.Outcome,
		Detail: detail, Absent: state,
	})
}

func (t text) end(whole bool) error {
	if whole {
		return t.timeline.Close()
	}
	return t.timeline.Flush()
}
