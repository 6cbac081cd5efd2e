package sink

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/glassbox/glassbox/export/internal/sink/linefile"
	"github.com/glassbox/glassbox/export/internal/sink/receiver"
	"github.com/glassbox/glassbox/internal/durable"
)

// The first lines of NAME.cursor and NAME.set-aside. JSON follows, an object a line.
const (
	cursorMagic   = "glassbox-sink-cursor/1\n"
	setAsideMagic = "glassbox-sink-set-aside/1\n"
)

// Status is how far a sink has come.
type Status struct {
	// Cursor is the feed's; all before it is confirmed or set aside.
	Cursor string `json:"cursor"`
	// Delivered is when the receiver last confirmed something; zero if never.
	Delivered time.Time `json:"delivered,omitzero"`
	// Error is why the last try failed; empty if it did not.
	Error string `json:"error,omitempty"`
	// SetAside counts the records that the receiver refused for good.
	SetAside uint64 `json:"set_aside"`
}

// plainName fits the names of sinks and of tenants.
var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

func checkName(name string) error {
	if !plainName.MatchString(name) {
		return fmt.Errorf("%.80q is no name for a sink; give up to 63 lower-case letters and digits, and after the first also . _ or -", name)
	}
	return nil
}

// State reads a sink's status, also while it runs. One that never ran has the zero Status.
func State(stateDir, name string) (Status, error) {
	if err := checkName(name); err != nil {
		return Status{}, err
	}
	return store{dir: stateDir, name: name}.load()
}

// store is one sink's files.
type store struct {
	disk      durable.Disk
	dir, name string
}

func (s store) path(extension string) string { return filepath.Join(s.dir, s.name+"."+extension) }

func (s store) load() (status Status, err error) {
	content, err := os.ReadFile(s.path("cursor"))
	if errors.Is(err, fs.ErrNotExist) {
		return Status{}, nil
	} else if err != nil {
		return Status{}, err
	}
	if n := len(cursorMagic); len(content) < n || string(content[:n]) != cursorMagic || json.Unmarshal(content[n:], &status) != nil {
		return Status{}, fmt.Errorf("%s is damaged or from a later release; use that release, or remove the file to send everything again", s.path("cursor"))
	}
	return status, nil
}

func (s store) save(status Status) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return s.disk.WriteFile(s.path("cursor"), fmt.Appendf(nil, "%s%s\n", cursorMagic, encoded))
}

// setAside names records and does not copy them: the ledger has them, and a
// copy would outlive an erasure.
func (s store) setAside(refusals []receiver.Refusal) error {
	type named struct {
		ID      string `json:"id"`
		Session string `json:"session,omitempty"`
		Seq     uint64 `json:"seq"`
		Kind    string `json:"kind"`
	}
	file, err := linefile.Open(s.disk, s.path("set-aside"), 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	var lines []byte
	if file.Size == 0 {
		lines = []byte(setAsideMagic)
	}
	for _, refusal := range refusals {
		var records []named
		for _, r := range refusal.Records {
			records = append(records, named{r.ID, r.Stream, r.Seq, r.Kind})
		}
		line, err := json.Marshal(map[string]any{"time": time.Now().UTC(), "reason": refusal.Reason, "count": refusal.Count, "records": records})
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	return file.Append(lines)
}
