package ship

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/glassbox/glassbox/internal/durable"
)

const cursorFormat = "glassbox shipper 1\n%s\n%d %d\n"

// Cursor is how far Kafka has acknowledged the host log.
type Cursor struct {
	// Pieces and Parcels count leaves. The log goes first, so that every seal
	// that arrives can be proved even if the host is never heard from again.
	Pieces, Parcels uint64
}

func (s *Shipper) cursorFile() string { return filepath.Join(s.Dir, "shipper."+s.Bus.Topic) }

// Cursor is zero for a topic that has been sent nothing of this log.
func (s *Shipper) Cursor(origin string) (c Cursor, _ error) {
	text, err := os.ReadFile(s.cursorFile())
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	var of string
	if _, err := fmt.Sscanf(string(text), cursorFormat, &of, &c.Pieces, &c.Parcels); err != nil {
		return c, fmt.Errorf("%s is not a version 1 cursor; delete it to send everything again", s.cursorFile())
	}
	if of != origin {
		return Cursor{}, nil
	}
	return c, nil
}

func (s *Shipper) save(origin string, c Cursor) error {
	return durable.Disk{}.WriteFile(s.cursorFile(), fmt.Appendf(nil, cursorFormat, origin, c.Pieces, c.Parcels))
}
