// Package export turns a session's record into the forms that people and
// programs read. docs/events.md describes them.
//
// Every view streams in bounded memory, shows events of kinds it does not know
// and events without their detail, and treats all text as hostile. A view
// shows a record; it does not verify one.
package export

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Options choose what a view shows.
type Options struct {
	Kinds Kinds
	// All and Colour apply to the text format. All folds and shortens nothing.
	All, Colour bool
	// Live writes each event at once, for a record that is still growing.
	Live bool
	// Mixed is for events picked from many sessions. The text format then gives
	// each one line, with its session and time, and has no header or summary.
	Mixed bool
}

// view is one format being written.
type view interface {
	add(record.Event) error
	// end finishes the output. If the record was not whole, it sums up nothing,
	// and more may be added.
	end(whole bool) error
}

// Format is a way to write a record. Only ParseFormat makes one.
type Format struct {
	newView func(io.Writer, Options) view
}

var formats = map[string]Format{
	"json": {newJSON},
	"text": {newText},
}

// ParseFormat returns the format of that name.
func ParseFormat(name string) (Format, error) {
	format, ok := formats[strings.ToLower(name)]
	if !ok {
		return format, fmt.Errorf("unknown format %q; the formats are %s", name, strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
	}
	return format, nil
}

// Write writes the events to w. If they end in an error, it writes those that
// came before and returns it.
func (f Format) Write(w io.Writer, events iter.Seq2[record.Event, error], options Options) error {
	v := f.newView(w, options)
	for e, err := range events {
		if err != nil {
			_ = v.end(false) // The damage matters more than a failed write.
			return err
		}
		if err = v.add(e); err == nil && options.Live {
			err = v.end(false)
		}
		if err != nil {
			return err
		}
	}
	return v.end(true)
}

// undecodable is the state of a detail that is present but not a Detail.
const undecodable = "undecodable"

// decode returns the event's detail, or nil and why there is none.
func decode(e record.Event) (*glassboxv1.Detail, string) {
	if e.State != record.Present {
		return nil, e.State.String()
	}
	detail := &glassboxv1.Detail{}
	if proto.Unmarshal(e.Detail, detail) != nil {
		return nil, undecodable
	}
	return detail, e.State.String()
}
