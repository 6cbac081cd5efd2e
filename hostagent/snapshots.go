//go:build linux

package hostagent

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/hostagent/internal/saved"
	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// A manifest is this line and then an encoded Snapshot. It is written last: a folder without one is half made.
const (
	manifestFile = "manifest"
	manifestLine = "glassbox snapshot 1\n"
)

// Snapshots are those in a data folder. Any number of processes may list and delete them.
type Snapshots struct{ DataDir string }

// folder's name says whose it is, so that an erasure finds it however damaged it is.
func (s Snapshots) folder(of *glassboxv1.Snapshot) saved.Folder {
	name := of.GetSessionId() + "." + of.GetId()
	return saved.Folder{Dir: filepath.Join(s.DataDir, "snapshots", of.GetTenant(), name), KeyFile: filepath.Join(s.DataDir, "pause-keys", name)}
}

// names returns the id, session and tenant of each folder, whole or not.
func (s Snapshots) names(tenant string) (found []*glassboxv1.Snapshot, _ error) {
	entries, err := os.ReadDir(filepath.Join(s.DataDir, "snapshots", tenant))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		session, id, _ := strings.Cut(entry.Name(), ".")
		_, errSession := record.ParseStreamID(session)
		_, errID := record.ParseStreamID(id)
		switch {
		case !entry.IsDir():
		case tenant == "":
			more, unread := s.names(entry.Name())
			found, err = append(found, more...), errors.Join(err, unread)
		case errSession == nil && errID == nil:
			found = append(found, &glassboxv1.Snapshot{Id: id, SessionId: session, Tenant: tenant})
		}
	}
	return found, err
}

// read returns nil for a folder that is half made.
func (s Snapshots) read(name *glassboxv1.Snapshot) *glassboxv1.Snapshot {
	manifest, err := os.ReadFile(filepath.Join(s.folder(name).Dir, manifestFile))
	encoded, known := bytes.CutPrefix(manifest, []byte(manifestLine))
	whole := &glassboxv1.Snapshot{}
	switch line, _, _ := bytes.Cut(manifest, []byte("\n")); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		name.Message = text("its manifest cannot be read: " + err.Error())
	case !known:
		name.Message = fmt.Sprintf("its manifest begins with %.32q, and this release knows %q: it was altered on disk, or needs a later release", line, strings.TrimSpace(manifestLine))
	case proto.Unmarshal(encoded, whole) != nil || whole.GetId() != name.GetId() || whole.GetSessionId() != name.GetSessionId() || whole.GetTenant() != name.GetTenant():
		name.Message = "its manifest was altered on disk"
	default:
		digest := sha256.Sum256(manifest)
		whole.Sha256 = digest[:]
		return whole
	}
	return name
}

// write gives a snapshot its digest, and completes its folder once record has made that durable.
// The other way round, a crash would leave one that is listed and passes for altered.
func (s Snapshots) write(snapshot *glassboxv1.Snapshot, record func() error) error {
	manifest, err := proto.MarshalOptions{}.MarshalAppend([]byte(manifestLine), snapshot)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(manifest)
	snapshot.Sha256 = digest[:]
	if err := record(); err != nil {
		return err
	}
	return durable.Disk{}.WriteFile(filepath.Join(s.folder(snapshot).Dir, manifestFile), manifest)
}

// List returns a tenant's snapshots, or with no tenant everyone's, newest first.
// They are as their manifests say: only OpenSnapshot holds one against the record.
func (s Snapshots) List(tenant string) (all []*glassboxv1.Snapshot, _ error) {
	names, err := s.names(tenant)
	for _, name := range names {
		if found := s.read(name); found != nil {
			all = append(all, found)
		}
	}
	slices.SortFunc(all, func(a, b *glassboxv1.Snapshot) int {
		return cmp.Or(b.GetCreateTime().AsTime().Compare(a.GetCreateTime().AsTime()), cmp.Compare(a.GetId(), b.GetId()))
	})
	return all, err
}

// Find returns one of a tenant's snapshots, or nil.
func (s Snapshots) Find(tenant, id string) (*glassboxv1.Snapshot, error) {
	names, err := s.names(tenant)
	for _, name := range names {
		if name.GetId() == id && name.GetTenant() == tenant {
			return s.read(name), nil
		}
	}
	return nil, err
}

// Delete destroys a snapshot's key, and then its files. Repeating it is harmless.
func (s Snapshots) Delete(snapshot *glassboxv1.Snapshot) error { return s.folder(snapshot).Remove() }

// Erase deletes every snapshot of a session.
func (s Snapshots) Erase(session record.StreamID) error {
	return s.deleteEach(func(name *glassboxv1.Snapshot) bool { return name.GetSessionId() == session.String() })
}

// Collect deletes those that a crash left half made. Call it before any is taken.
func (s Snapshots) Collect() error {
	return s.deleteEach(func(name *glassboxv1.Snapshot) bool { return s.read(name) == nil })
}

func (s Snapshots) deleteEach(due func(name *glassboxv1.Snapshot) bool) error {
	names, err := s.names("")
	for _, name := range names {
		if due(name) {
			err = errors.Join(err, s.Delete(name))
		}
	}
	return err
}
