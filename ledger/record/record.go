// Package record holds the values that readers of the ledger see: ids, events
// and receipts. It does no I/O and builds on every platform.
package record

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// MaxDetail is the size of the largest detail that an event can have.
const MaxDetail = 8 << 20

// StreamID names a stream. A session's id is the id of its stream. It cannot
// be guessed, and whoever knows it can find the stream's seals in the host log.
type StreamID [16]byte

// NewStreamID returns a random id.
func NewStreamID() StreamID {
	var id StreamID
	rand.Read(id[:])
	return id
}

// ParseStreamID reads the 32 hexadecimal digits that String writes, in either
// case and with any space around them.
func ParseStreamID(s string) (StreamID, error) {
	b, err := hex.DecodeString(strings.TrimSpace(s))
	if err != nil || len(b) != len(StreamID{}) {
		return StreamID{}, fmt.Errorf("%.48q is not a session id, which is 32 hexadecimal digits", s)
	}
	return StreamID(b), nil
}

// String returns the id as 32 lower-case hexadecimal digits.
func (id StreamID) String() string { return hex.EncodeToString(id[:]) }

// Hash is a SHA-256 digest.
type Hash [32]byte

// String returns the hash as 64 lower-case hexadecimal digits.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Header is the part of an event that is never withheld or erased. It holds
// all that a verdict depends on.
type Header struct {
	Stream StreamID
	// Seq counts from 0 within the stream.
	Seq uint64
	// Time is the host's clock when the event was appended, in UTC.
	Time time.Time
	// Kind, Source and Outcome hold only a-z, 0-9, '.', '_' and '-'.
	Kind, Source, Outcome string
	// Prev is the hash of the event before, or of the stream's charter.
	Prev Hash
	// Commitment is the salted hash of the detail.
	Commitment Hash
	// Ref is binary, and empty for most kinds. It names what the event is about
	// where that must outlive the detail: a listed session, or erased events.
	Ref string
}

// DetailState says whether an event comes with its detail.
type DetailState uint8

// The states of a detail. Their numbers are stored.
const (
	Present DetailState = iota
	// Withheld was left out of this copy, and may exist elsewhere.
	Withheld
	// Erased was destroyed. Only the verifier checks that this was recorded.
	Erased
)

// String returns "present", "withheld" or "erased".
func (s DetailState) String() string {
	switch s {
	case Present:
		return "present"
	case Withheld:
		return "withheld"
	case Erased:
		return "erased"
	}
	return fmt.Sprintf("state %d", uint8(s))
}

// Event is an event as readers get it. Its slices are the reader's to keep.
type Event struct {
	Header
	// Encoded is the header exactly as it was hashed and sealed.
	Encoded []byte
	// Hash identifies the event.
	Hash  Hash
	State DetailState
	// Salt and Detail open the commitment. They are nil unless State is Present.
	Salt, Detail []byte
}

// Anchor names one seal of one stream, and so all of its history up to there.
type Anchor struct {
	Stream StreamID
	Seal   uint64
	Hash   Hash
}
