package ledger

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/glassbox/glassbox/ledger/record"
)

// writeNote durably writes a small text file whose first line names its format.
func (l *Ledger) writeNote(path, format, body string) error {
	return l.disk.WriteFile(path, fmt.Appendf(nil, "glassbox %s 1\n%s\n", format, body))
}

func readNote(path, format string) (string, error) {
	b, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	body, ok := strings.CutPrefix(string(b), "glassbox "+format+" 1\n")
	if body = strings.TrimSpace(body); !ok || body == "" {
		return "", fmt.Errorf("%w, or from a newer release: %s begins with %.32q", ErrDamaged, path, b)
	}
	return body, nil
}

func readID(path string) (record.StreamID, error) {
	body, err := readNote(path, "stream")
	if err != nil {
		return record.StreamID{}, err
	}
	id, err := record.ParseStreamID(body)
	if err != nil {
		return id, fmt.Errorf("%w: %s: %w", ErrDamaged, path, err)
	}
	return id, nil
}

// explain adds the remedy to a full disk's error. It goes by the text, since
// Tessera does not wrap its causes.
func explain(err error) error {
	const remedy = "free some space on the data folder's disk"
	if err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), remedy) {
		return err
	}
	return fmt.Errorf("%w; %s", err, remedy)
}
