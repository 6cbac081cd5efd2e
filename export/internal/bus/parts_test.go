package bus

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"testing"
)

type partition struct {
	joiner
	next     int64
	received []Received
}

func (p *partition) put(key string, values ...[]byte) {
	if p.waiting == nil {
		p.waiting = map[string]*unfinished{}
	}
	for _, value := range values {
		p.add(key, value, p.next, func(r Received) { p.received = append(p.received, r) })
		p.next++
	}
}

var large = bytes.Repeat([]byte("0123456789"), partBytes/4)

func TestPartsJoinAmongOtherMessagesAndHoldTheCommitBack(t *testing.T) {
	var p partition
	parts := split(large)
	p.put("other", []byte("first"))
	p.put("key", parts[0], parts[0], parts[1])
	if p.put("other", []byte("second")); p.resumeAt(p.next) != 1 {
		t.Errorf("it would resume at %d, past a message that is not stored", p.resumeAt(p.next))
	}
	if p.put("key", parts[1], parts[2], parts[2]); len(p.received) != 3 || !bytes.Equal(p.received[2].Value, large) || p.resumeAt(p.next) != p.next {
		t.Errorf("%d messages came, and it would resume at %d", len(p.received), p.resumeAt(p.next))
	}
}

func TestAMessageThatIsSentAgainReplacesItsUnfinishedStart(t *testing.T) {
	var p partition
	p.put("key", split(large)[:2]...)
	if p.put("key", split(large)...); len(p.received) != 2 || !errors.Is(p.received[0].Err, errUnfinished) || !bytes.Equal(p.received[1].Value, large) {
		t.Errorf("%d messages came", len(p.received))
	}
}

func FuzzPartsGiveNoMoreThanCame(f *testing.F) {
	head := func(number byte) []byte {
		return slices.Concat([]byte(partMagic), make([]byte, 19), []byte{number, 0, 0, 0, 2, 'x'})
	}
	f.Add(head(0), head(1))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var p partition
		p.put("key", first, second)
		size := 0
		for _, r := range p.received {
			size += len(r.Value)
		}
		if size > len(first)+len(second) || p.resumeAt(p.next) > p.next {
			t.Errorf("got %v", p.received)
		}
	})
}

func TestUnfinishedMessagesCannotPileUp(t *testing.T) {
	var p partition
	start := split(large)[0][:partHead+1]
	for i := range maxWaiting + 5 {
		p.put(strconv.Itoa(i), start)
	}
	if len(p.waiting) != maxWaiting || len(p.received) != 5 || p.resumeAt(p.next) != 5 {
		t.Errorf("%d wait, %d were given up, and it would resume at %d", len(p.waiting), len(p.received), p.resumeAt(p.next))
	}
}
