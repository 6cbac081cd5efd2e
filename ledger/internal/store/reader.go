package store

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/glassbox/glassbox/ledger/internal/chain"
	"github.com/glassbox/glassbox/ledger/internal/wire"
	"github.com/glassbox/glassbox/ledger/record"
)

// openEvents opens the files of a stream that is known to reach at.
func openEvents(dir string, flag int, at chain.Position) (headers, details file, err error) {
	if headers, err = openFile(dir, headersFile, flag); err == nil {
		details, err = openFile(dir, detailsFile, flag)
	}
	for _, f := range []file{headers, details} {
		if err == nil && at.Count > 0 {
			err = f.checkMagic()
		}
	}
	if err != nil {
		headers.close()
		details.close()
	}
	return headers, details, err
}

func checkLength(dir string, headers, details file, at chain.Position) error {
	headerBytes, err := headers.size()
	if err != nil {
		return err
	}
	detailBytes, err := details.size()
	if err == nil && (headerBytes < at.Headers || detailBytes < at.Details) {
		return damaged(dir, errors.New("sealed events are missing from its end"))
	}
	return err
}

// Events yields the events from the sequence number from up to end, until yield
// returns false. It starts reading at the nearest seal.
func (s *Seals) Events(from uint64, end chain.Position, yield func(record.Event) bool) error {
	if from >= end.Count {
		return nil
	}
	start, err := s.before(from)
	if err != nil {
		return err
	}
	headers, details, err := openEvents(s.dir, os.O_RDONLY, end)
	if err != nil {
		return err
	}
	defer headers.close()
	defer details.close()
	r := chain.NewReader(s.Charter.Stream, start, headers.from(start.Headers), details.from(start.Details))
	err = r.Until(end.Count, end.Head, func(e record.Event) bool { return e.Seq < from || yield(e) })
	if err != nil && !isIOError(err) {
		return damaged(s.dir, err)
	}
	return err
}

// CopyHeaders writes the framed headers before end as they are stored. If they
// were altered, the copy is the evidence of that.
func (s *Seals) CopyHeaders(w io.Writer, end chain.Position) error {
	headers, details, err := openEvents(s.dir, os.O_RDONLY, end)
	if err != nil {
		return err
	}
	defer headers.close()
	defer details.close()
	if err := checkLength(s.dir, headers, details, end); err != nil {
		return err
	}
	_, err = io.Copy(w, headers.between(0, end.Headers))
	return err
}

// CopyDetails writes the framed details before end, without the space that
// erased ones still take up.
func (s *Seals) CopyDetails(w io.Writer, end chain.Position) error {
	details, err := openFile(s.dir, detailsFile, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer details.close()
	frames := wire.NewFrames(details.between(0, end.Details))
	var prefix []byte
	for seq := range end.Count {
		state, body, err := frames.Detail()
		if isIOError(err) {
			return err
		}
		if err != nil {
			return damaged(s.dir, fmt.Errorf("the detail of event %d: %w", seq, err))
		}
		if state != record.Present {
			body = nil
		}
		prefix = wire.AppendDetailPrefix(prefix[:0], state, len(body))
		if _, err := w.Write(prefix); err != nil {
			return err
		}
		if _, err := w.Write(body); err != nil {
			return err
		}
	}
	return nil
}
