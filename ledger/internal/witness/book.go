package witness

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// recent is how many of the newest checkpoints are kept for slower parties to add to.
const recent = 8

// Book is what the parties have signed and said.
type Book struct {
	// Checkpoints are in the order of their sizes.
	Checkpoints []Cosigned `json:"checkpoints"`
	// Round is the size of the checkpoint that each party signs before any later
	// one. A quorum needs one checkpoint, and on a busy host witnesses of
	// different speeds would otherwise never sign the same.
	Round     int64               `json:"round"`
	Standings map[string]Standing `json:"standings"`
	// Proof is a checkpoint that the log's key signed, and the log does not extend.
	Proof string `json:"proof,omitempty"`
}

// Cosigned is a checkpoint, and the lines that others have added to it.
type Cosigned struct {
	Size  int64             `json:"size"`
	Bare  string            `json:"bare"`
	Lines map[string]string `json:"lines,omitempty"`
	// Minute is when it was first offered, in minutes since 1970.
	Minute int64 `json:"minute"`
}

// Standing is how the last exchange with a party went.
type Standing struct {
	// Size is that of the tree that a witness holds, by its own word.
	Size int64 `json:"size"`
	// Asked is the size of the checkpoint that it was last sent, which stays in the book for its answer.
	Asked int64 `json:"asked,omitempty"`
	// Seconds is how long it took, rounded down.
	Seconds int64  `json:"seconds,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Objected is when it said that the log is a fork.
	Objected time.Time `json:"objected,omitzero"`
}

// Note returns the checkpoint with all its lines.
func (c Cosigned) Note() []byte {
	note := []byte(c.Bare)
	for _, signer := range slices.Sorted(maps.Keys(c.Lines)) {
		note = append(note, c.Lines[signer]...)
	}
	return note
}

func (c Cosigned) signedBy(p Party) bool { return c.Lines[p.signer()] != "" }

// Standing returns what is known of a party, and the size that it last signed.
func (b *Book) Standing(p Party) (_ Standing, signed int64) {
	return b.Standings[p.address()], b.newest(func(c Cosigned) bool { return c.signedBy(p) }).Size
}

// Quorate returns the newest checkpoint that has its quorum, or the zero value.
func (b *Book) Quorate(s Settings) Cosigned {
	return b.newest(func(c Cosigned) bool { return s.enough(c.signedBy) })
}

func (b *Book) newest(wanted func(Cosigned) bool) Cosigned {
	for _, c := range slices.Backward(b.Checkpoints) {
		if wanted(c) {
			return c
		}
	}
	return Cosigned{}
}

// rank is higher with a quorum, and then with more of the parties.
func (c Cosigned) rank(s Settings) (rank int) {
	for _, p := range s.Parties {
		if c.signedBy(p) {
			rank++
		}
	}
	if s.enough(c.signedBy) {
		rank += len(s.Parties)
	}
	return rank
}

// Best returns the first of the best signed checkpoints of at least a size, or the zero value.
func (b *Book) Best(s Settings, size int64) (best Cosigned) {
	for _, c := range b.Checkpoints {
		if c.Size >= size && len(c.Lines) > 0 && (best.Lines == nil || c.rank(s) > best.rank(s)) {
			best = c
		}
	}
	return best
}

// Milestones returns the signed checkpoints after which none of the same minute is signed as well.
func (b *Book) Milestones(s Settings) (milestones []Cosigned) {
	for i, c := range b.Checkpoints {
		replaces := func(later Cosigned) bool { return later.Minute == c.Minute && later.rank(s) >= max(c.rank(s), 1) }
		if len(c.Lines) > 0 && !slices.ContainsFunc(b.Checkpoints[i+1:], replaces) {
			milestones = append(milestones, c)
		}
	}
	return milestones
}

// enter returns the book's own copy of a checkpoint, which it adds if need be.
func (b *Book) enter(c Cosigned) *Cosigned {
	i, found := slices.BinarySearchFunc(b.Checkpoints, c.Size, func(c Cosigned, size int64) int { return cmp.Compare(c.Size, size) })
	if !found {
		b.Checkpoints = slices.Insert(b.Checkpoints, i, c)
	}
	if b.Checkpoints[i].Lines == nil {
		b.Checkpoints[i].Lines = map[string]string{}
	}
	return &b.Checkpoints[i]
}

// next returns the checkpoint that a party should sign, given the log's newest.
func (b *Book) next(s Settings, p Party, latest Cosigned) Cosigned {
	// A new key may have signed the same tree again.
	b.enter(latest).Bare = latest.Bare
	round := b.newest(func(c Cosigned) bool { return c.Size == b.Round })
	maySign := func(p Party) bool { return round.signedBy(p) || b.Standings[p.address()].Size <= round.Size }
	if round.Bare == "" || s.enough(round.signedBy) || !s.enough(maySign) {
		b.Round = latest.Size
	} else if maySign(p) && !round.signedBy(p) {
		return round
	}
	return latest
}

// prune returns the milestones among what it removes.
func (b *Book) prune(s Settings) []Cosigned {
	kept := map[int64]bool{b.Round: true, b.Quorate(s).Size: true}
	standings := map[string]Standing{}
	for _, p := range s.Parties {
		standing, signed := b.Standing(p)
		standings[p.address()], kept[signed], kept[standing.Asked] = standing, true, true
	}
	for _, c := range b.Checkpoints[max(len(b.Checkpoints)-recent, 0):] {
		kept[c.Size] = true
	}
	leaving := slices.DeleteFunc(b.Milestones(s), func(c Cosigned) bool { return kept[c.Size] })
	b.Standings, b.Checkpoints = standings, slices.DeleteFunc(b.Checkpoints, func(c Cosigned) bool { return !kept[c.Size] })
	return leaving
}
