package main

import (
	"iter"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

// readRemote asks for every event, whatever kinds are shown: a timeline needs
// the others to name processes.
func readRemote(cmd *cobra.Command, name string, follow bool, read eventReader) error {
	return withRemote(cmd, name, func(client *glassbox.Client, id string) error {
		if follow {
			return read(asRecord(client.FollowEvents(cmd.Context(), &glassboxv1.FollowEventsRequest{SessionId: id})))
		}
		got, err := client.Sessions.GetSession(cmd.Context(), &glassboxv1.GetSessionRequest{SessionId: id})
		// The server may have the record of a session that ran elsewhere.
		if err != nil && glassbox.Reason(err) != "not_found" {
			return err
		}
		if err == nil && got.GetSession().GetState() != glassboxv1.State_STATE_CLOSED {
			warnStillOpen(cmd, id)
		}
		return read(asRecord(client.Events(cmd.Context(), &glassboxv1.ListEventsRequest{SessionId: id, PageSize: 1000})))
	})
}

func warnStillOpen(cmd *cobra.Command, id string) {
	warn(cmd, "session %s is still open, so this is its record so far", id)
}

func asRecord(events iter.Seq2[*glassboxv1.Event, error]) iter.Seq2[record.Event, error] {
	return func(yield func(record.Event, error) bool) {
		for sent, err := range events {
			var e record.Event
			if err == nil {
				e, err = recordEvent(sent)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func recordEvent(sent *glassboxv1.Event) (e record.Event, err error) {
	e.Header = record.Header{Seq: sent.GetSeq(), Time: sent.GetTime().AsTime(), Kind: sent.GetKind(), Source: sent.GetSource(), Outcome: sent.GetOutcome()}
	e.Encoded = sent.GetEncodedHeader()
	copy(e.Hash[:], sent.GetHash())
	if e.Stream, err = record.ParseStreamID(sent.GetStreamId()); err != nil {
		return e, err
	}
	if sent.GetDetail() == nil {
		// Only a bundle can prove that it was erased.
		e.State = record.Withheld
		return e, nil
	}
	e.Detail, err = proto.Marshal(sent.GetDetail())
	return e, err
}
