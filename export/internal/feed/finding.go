package feed

import (
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Finding makes an event of something that the pipeline itself has found.
func Finding(id record.Hash, at time.Time, reason, message string) Event {
	detail, _ := proto.Marshal(&glassboxv1.Detail{Body: &glassboxv1.Detail_Finding{ // valid text always encodes
		Finding: &glassboxv1.Finding{Reason: strings.ToValidUTF8(reason, "\uFFFD"), Message: strings.ToValidUTF8(message, "\uFFFD")},
	}})
	return Event{Event: record.Event{
		Header: record.Header{Time: at.UTC(), Kind: event.Finding, Source: event.SourcePipeline, Outcome: event.Failure}, Hash: id, Detail: detail,
	}}
}
