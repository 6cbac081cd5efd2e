//go:build linux

package disk

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/collectors/disk/internal/debugfs"
	"github.com/glassbox/glassbox/internal/guestwire"
)

// VolumeTopMode is the mode of a new volume's top folder, which the workload's root owns.
const VolumeTopMode = unix.S_IFDIR | 0o1777

const indexHeader = "glassbox volume index 1\n"

// index is what a volume held at one reading, by path from its top.
type index map[string]*indexed

type indexed struct {
	file
	// unlisted means that there may be more below it than the index has.
	unlisted bool
}

// storedFile is a line of a stored index. Names are bytes, for they need not be UTF-8.
type storedFile struct {
	Path     []byte `json:"path"`
	Inode    uint32 `json:"inode"`
	Mode     uint32 `json:"mode"`
	UID      uint32 `json:"uid"`
	GID      uint32 `json:"gid"`
	Size     int64  `json:"size,omitempty"`
	SHA256   []byte `json:"sha256,omitempty"`
	Target   []byte `json:"target,omitempty"`
	Unlisted bool   `json:"unlisted,omitempty"`
}

// topOnly is the index of a new volume, or with unlisted of one of which nothing is known.
func topOnly(unlisted bool) index {
	top := debugfs.Entry{Inode: debugfs.RootInode, Mode: VolumeTopMode, UID: guestwire.IDBase, GID: guestwire.IDBase}
	return index{"/": {file: file{Entry: top}, unlisted: unlisted}}
}

// lacks reports whether a path was surely not there.
func (x index) lacks(name string) bool {
	if x[name] != nil {
		return false
	}
	for name != "/" {
		if name = path.Dir(name); x[name] != nil {
			return !x[name].unlisted
		}
	}
	return false
}

func (x index) encode(names []string) []byte {
	// Nothing here can fail: the values are plain, and go to memory.
	stored := bytes.NewBufferString(indexHeader)
	packed, _ := gzip.NewWriterLevel(stored, gzip.BestSpeed)
	lines := json.NewEncoder(packed)
	for _, name := range names {
		if f := x[name]; f != nil {
			_ = lines.Encode(storedFile{[]byte(name), f.Inode, f.Mode, f.UID, f.GID, f.Size, f.digest, []byte(f.target), f.unlisted})
		}
	}
	_ = packed.Close()
	return stored.Bytes()
}

func decodeIndex(stored []byte) (index, error) {
	if len(stored) == 0 {
		return topOnly(false), nil
	}
	stored, known := bytes.CutPrefix(stored, []byte(indexHeader))
	packed, err := gzip.NewReader(bytes.NewReader(stored))
	if !known || err != nil {
		return nil, errors.New("the index of what the volume held is damaged, or of a later release")
	}
	x := index{}
	for lines := json.NewDecoder(packed); ; {
		var f storedFile
		if err := lines.Decode(&f); errors.Is(err, io.EOF) {
			return x, nil
		} else if err != nil || !bytes.HasPrefix(f.Path, []byte("/")) {
			return nil, fmt.Errorf("the index of what the volume held is damaged after %d files", len(x))
		}
		entry := debugfs.Entry{Inode: f.Inode, Mode: f.Mode, UID: f.UID, GID: f.GID, Size: f.Size}
		x[string(f.Path)] = &indexed{file: file{Entry: entry, loaded: true, digest: f.SHA256, target: string(f.Target)}, unlisted: f.Unlisted}
	}
}
