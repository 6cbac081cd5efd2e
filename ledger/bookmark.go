package ledger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/glassbox/glassbox/ledger/record"
)

// bookmark saves reading a tenant's stream from its start again. It holds how
// far a reader came, and which of the events before that still matter. One
// that is missing, or does not fit the stream, is the start.
type bookmark struct {
	next uint64
	// head is the hash of the event before next.
	head string
	kept []uint64
}

func readBookmark(path string, s *snapshot) bookmark {
	text, _ := readNote(path, "bookmark")
	head, rest, _ := strings.Cut(text, " ")
	var numbers []uint64
	for field := range strings.FieldsSeq(rest) {
		number, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return bookmark{}
		}
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		return bookmark{}
	}
	if last, err := s.event(numbers[0] - 1); err != nil || last.Hash.String() != head {
		return bookmark{}
	}
	return bookmark{numbers[0], head, numbers[1:]}
}

func (l *Ledger) writeBookmark(path string, b bookmark) error {
	return l.writeNote(path, "bookmark", b.head+" "+strings.Trim(fmt.Sprint(slices.Concat([]uint64{b.next}, b.kept)), "[]"))
}

func (b *bookmark) pass(e record.Event) { b.next, b.head = e.Seq+1, e.Hash.String() }

// event returns one sealed event.
func (s *snapshot) event(seq uint64) (found record.Event, err error) {
	if seq >= s.Last.Count {
		return found, fmt.Errorf("%w: %d in %s", ErrNoEvent, seq, s.Charter.Stream)
	}
	err = s.Events(seq, s.Last.At, func(e record.Event) bool {
		found = e
		return false
	})
	return found, err
}

func (l *Ledger) tenantSnapshot(tenant string) (*snapshot, error) {
	id, err := l.TenantStream(tenant)
	if err != nil {
		return nil, err
	}
	return l.snapshot(id)
}
