package review

import (
	"crypto/sha256"
	"fmt"
	"path"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// Past maxUploads paths, what a caller uploads counts among the changes.
	maxUploads = 1 << 16
	// The type bits of stat(2), which not every system's syscall package has.
	typeBits, folderType, linkType = 0o170000, 0o040000, 0o120000
)

type digest = [sha256.Size]byte

// uploads holds what callers last put at each path, by the path's digest. The zero value is ready.
type uploads struct{ byPath map[digest]upload }

type upload struct {
	seq uint64
	// state is zero for a folder that was only on the way to an upload.
	state digest
}

func stateOf(mode uint32, content, target []byte) digest {
	if mode&typeBits == linkType {
		mode = linkType
	}
	return sha256.Sum256(fmt.Appendf(nil, "%o %x %s", mode, content, target))
}

func (u *uploads) add(seq uint64, t *glassboxv1.Transfer) {
	if u.byPath == nil {
		u.byPath = map[digest]upload{}
	}
	name := path.Clean(string(t.GetPath()))
	at := sha256.Sum256([]byte(name))
	if _, known := u.byPath[at]; known || len(u.byPath) < maxUploads {
		u.byPath[at] = upload{seq, stateOf(t.GetMode(), t.GetContent().GetSha256(), t.GetSymlinkTarget())}
	}
	for len(u.byPath) < maxUploads && len(name) <= longestText {
		name = path.Dir(name)
		at = sha256.Sum256([]byte(name))
		if _, known := u.byPath[at]; known {
			return
		}
		u.byPath[at] = upload{seq: seq}
	}
}

// match reports whether a change is just what an upload made, and which upload.
func (u *uploads) match(c *glassboxv1.DiskChange) (seq uint64, same bool) {
	last, known := u.byPath[sha256.Sum256(c.GetPath())]
	switch {
	case !known || c.GetChange() == event.Deleted:
		return 0, false
	case last.state == digest{}:
		return last.seq, c.GetChange() == event.Created && c.GetMode()&typeBits == folderType
	}
	return last.seq, last.state == stateOf(c.GetMode(), c.GetSha256(), c.GetSymlinkTarget())
}
