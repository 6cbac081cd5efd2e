package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/witness"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const witnessFolder = "ledger/witness"

// How long witnesses are waited for: on opening and closing, for a bundle, and
// where the answer depends on them.
var (
	inPassing = witness.Wait{Limit: time.Second}
	forBundle = witness.Wait{Limit: 3 * time.Second}
	forAnswer = witness.Wait{Limit: 3 * time.Second, Patient: true}
)

// witnessing takes the host log's checkpoints to its witnesses.
type witnessing struct {
	// client is nil if the ledger is read-only.
	client *witness.Client
	// signed is the size of the last checkpoint that this process signed.
	signed atomic.Int64
}

func (l *Ledger) witnessFolder() witness.Folder {
	return witness.Folder{Disk: l.disk, Dir: l.path(witnessFolder), Log: l.path(logFolder)}
}

// proposed is the context key for settings that are about to replace the stored ones.
type proposed struct{}

// startWitnessing runs when a ledger is opened for writing. An error stops that.
func (l *Ledger) startWitnessing(ctx context.Context) error {
	folder := l.witnessFolder()
	client := &witness.Client{Folder: folder, Origin: l.origin, Keys: l.PublicKeys, Settings: folder.Settings}
	if s, ok := ctx.Value(proposed{}).(witness.Settings); ok {
		client.Settings = func() (witness.Settings, error) { return s, nil }
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	client.Compared(ctx, inPassing)
	s, err := client.Settings()
	if err == nil {
		err = folder.Fork(s)
	}
	if err != nil {
		client.Stop()
		return err
	}
	l.witnessing.client = client
	return nil
}

// offer hands a new checkpoint to the witnesses, and does not wait.
func (w *witnessing) offer(size uint64) {
	w.signed.Store(int64(size))
	w.client.Wake()
}

// stopWitnessing comes after the last seal is logged. No other process may be
// there to have that witnessed.
func (l *Ledger) stopWitnessing() {
	if size := l.witnessing.signed.Load(); size > 0 {
		l.witnessing.client.Signed(context.Background(), inPassing, size)
	}
	l.witnessing.client.Stop()
}

// SetWitnesses records, for the caller in ctx, who vouches for the log in the data
// folder dir from now on, and every process there takes it up. The policy is a
// text for verify.ParseWitnesses, and timestamps the URL of an RFC 3161 authority;
// either may be empty. It is the new witnesses with whom the log is compared
// first, so one that wrongly objects can be replaced.
func SetWitnesses(ctx context.Context, dir, policy, timestamps string) error {
	s, err := witness.NewSettings(policy, timestamps, time.Now())
	if err != nil {
		return err
	}
	l, err := Open(context.WithValue(ctx, proposed{}, s), dir)
	if err != nil {
		return err
	}
	return errors.Join(l.setWitnesses(ctx, s), l.Close())
}

func (l *Ledger) setWitnesses(ctx context.Context, s witness.Settings) error {
	if s.Witnesses != nil && !s.Witnesses.Allows(l.origin) {
		return fmt.Errorf("the policy's log lines do not name this log, %s; add its key, or remove them", l.origin)
	}
	detail, err := proto.Marshal(&glassboxv1.Detail{Caller: caller.Of(ctx), Body: &glassboxv1.Detail_WitnessChange{
		WitnessChange: &glassboxv1.WitnessChange{Policy: s.Policy, Timestamps: s.Timestamps},
	}})
	if err != nil {
		return err
	}
	return explain(l.witnessFolder().Set(ctx, s, func() error {
		return l.appendHost(ctx, Entry{Kind: event.WitnessChange, Source: event.SourceAPI, Outcome: event.Success, Detail: detail})
	}))
}

// bundleView returns the log under the first well-signed checkpoint that covers these streams; one may be nil.
func (l *Ledger) bundleView(ctx context.Context, streams ...*snapshot) (*hostlog.View, error) {
	var size int64
	for _, s := range streams {
		if s == nil || s.Logged == 0 {
			continue
		}
		index, err := s.LeafIndex(s.Logged - 1)
		if err != nil {
			return nil, err
		}
		size = max(size, int64(index)+1)
	}
	if client := l.witnessing.client; client != nil {
		client.Signed(ctx, forBundle, size)
	}
	folder := l.witnessFolder()
	s, _ := folder.Settings() // Without them, any signature will do.
	return l.viewAt(folder.Earliest(s, size))
}

// viewAt returns the log at a cosigned checkpoint or, failing that, at its newest.
func (l *Ledger) viewAt(c witness.Cosigned) (*hostlog.View, error) {
	if view, err := l.witnessFolder().View(c.Note()); err == nil {
		return view, nil
	}
	return hostlog.Read(l.path(logFolder))
}

// VouchedCheckpoint returns the newest checkpoint that has its quorum or, if there
// is none, the newest. It does not wait.
func (l *Ledger) VouchedCheckpoint() ([]byte, error) {
	folder := l.witnessFolder()
	s, _ := folder.Settings() // Without them there is no quorum.
	view, err := l.viewAt(folder.Book().Quorate(s))
	if err != nil {
		return nil, err
	}
	return view.Checkpoint, nil
}
