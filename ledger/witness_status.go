package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/glassbox/glassbox/ledger/parcel"
	"github.com/glassbox/glassbox/ledger/verify"
)

// WitnessStatus is how far those who vouch for the log have come.
type WitnessStatus struct {
	// Witnesses is empty if none are set.
	Witnesses []Progress
	// Timestamps is nil if no authority is set.
	Timestamps *Progress
	// Size is the log's, and Witnessed that of the newest checkpoint with a quorum.
	Size, Witnessed uint64
	// Lag is how long the first seal past Witnessed has waited for these witnesses.
	Lag time.Duration
	// Fork is ErrFork, with its grounds, if the witnesses show the log to be one.
	Fork error
}

// Progress is how far one witness or authority has come.
type Progress struct {
	Name, URL string
	// Signed is the size of the last checkpoint that it signed.
	Signed uint64
	// Failure says why the last request to it failed. It may quote the answer.
	Failure string
}

// Witnesses returns the policy that SetWitnesses stored, or nil.
func (l *Ledger) Witnesses() (*verify.Witnesses, error) {
	s, err := l.witnessFolder().Settings()
	return s.Witnesses, err
}

// WitnessStatus returns what the data folder knows, and asks no one.
func (l *Ledger) WitnessStatus() (status WitnessStatus, _ error) {
	folder := l.witnessFolder()
	s, err := folder.Settings()
	if err != nil || len(s.Parties) == 0 {
		return status, err
	}
	book := folder.Book()
	g, err := l.ReadLog()
	if err != nil {
		return status, err
	}
	for _, p := range s.Parties {
		standing, signed := book.Standing(p)
		if progress := (Progress{p.Name, p.URL, uint64(signed), standing.Failure}); p.IsWitness() {
			status.Witnesses = append(status.Witnesses, progress)
		} else {
			status.Timestamps = &progress
		}
	}
	if status.Size = g.Size(); s.Witnesses == nil {
		return status, nil
	}
	if status.Witnessed, status.Fork = uint64(book.Quorate(s).Size), folder.Fork(s); status.Witnessed < status.Size {
		since := s.Since
		// A seal that cannot be read has waited as long as any can have.
		if made := g.SealTime(status.Witnessed); made.After(since) {
			since = made
		}
		status.Lag = max(time.Since(since), 0)
	}
	return status, nil
}

// AwaitWitnesses asks the witnesses now, even those who have been failing, and
// returns when all that is signed has its quorum, when it cannot get one, or
// after a few seconds.
func (l *Ledger) AwaitWitnesses(ctx context.Context) (WitnessStatus, error) {
	g, err := l.ReadLog()
	if err != nil {
		return WitnessStatus{}, err
	}
	if client := l.witnessing.client; client != nil {
		client.Quorate(ctx, forAnswer, int64(g.Size()))
	}
	return l.WitnessStatus()
}

// VouchedPieces returns, as its last leaf, each cosigned checkpoint that a copy of
// the log's first to entries needs for its bundles. Of the older ones, it leaves
// out those of at most from entries.
func (g *Log) VouchedPieces(from, to uint64) (pieces []*parcel.Piece, _ error) {
	folder := g.ledger.witnessFolder()
	s, _ := folder.Settings() // Without them, any signature will do.
	// The book is read first, so that what leaves it meanwhile is found among the kept.
	for _, c := range slices.AppendSeq(folder.Book().Milestones(s), folder.Kept(int64(from)+1, int64(to))) {
		view, err := g.view.At(c.Note())
		if err != nil {
			continue // It is newer than g, or damaged; a later one covers as much.
		}
		if size := uint64(view.Tree().N); size > 0 && size <= to {
			piece, err := parcel.CutPiece(view.Checkpoint, view.Tree(), view, size-1, size)
			if err != nil {
				return nil, err
			}
			pieces = append(pieces, piece)
		}
	}
	return pieces, nil
}
