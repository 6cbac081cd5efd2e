package decode

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/glassbox/glassbox/collectors/guestkernel/internal/bpf"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxPathBytes = 4096
	typeBits     = 0o170000
	regularFile  = 0o100000
	symbolicLink = 0o120000
)

var fileKinds = map[uint16]string{
	bpf.RecordCreate: event.FileCreate, bpf.RecordWrite: event.FileWrite, bpf.RecordTruncate: event.FileTruncate,
	bpf.RecordDelete: event.FileDelete, bpf.RecordRename: event.FileRename, bpf.RecordLink: event.FileLink,
	bpf.RecordChmod: event.FileChmod, bpf.RecordChown: event.FileChown, bpf.RecordRead: event.FileRead,
}

func file(in *input, o *event.Observation) {
	r := take[bpf.SensorFileRecord](in)
	o.Kind = lookup(in, fileKinds, r.Head.Type, "type")
	a := &glassboxv1.FileAction{Via: lookup(in, vias, r.Head.Via, "way"), Mode: r.Mode}
	o.Detail.Body = &glassboxv1.Detail_File{File: a}
	switch {
	case o.Kind == event.FileLink && r.Head.Via == bpf.ViaSymlink:
		a.File, a.Mode = in.file(r.File), symbolicLink|0o777
		a.SymlinkTarget, _ = in.text(r.Other)
	case o.Kind == event.FileLink && r.File.Flags&bpf.NameReversed != 0:
		components, _ := in.text(r.File)
		dir, leaf := in.text(r.Other)
		a.File, a.Destination = linkSource(r, components, dir), newFile(r.Other, dir, leaf)
	case o.Kind == event.FileLink || o.Kind == event.FileRename:
		a.File = in.file(r.File)
		a.Destination = in.file(r.Other)
	default:
		a.File = in.file(r.File)
	}
	switch o.Kind {
	case event.FileCreate:
		if a.Mode&typeBits == 0 {
			a.Mode |= regularFile
		}
	case event.FileChown:
		a.Uid, a.Gid = changedID(r.Uid), changedID(r.Gid)
	case event.FileRead:
		o.Outcome = event.Success
	}
}

func changedID(id uint32) *uint32 {
	if id == math.MaxUint32 {
		return nil
	}
	return &id
}

func (in *input) text(name bpf.SensorName) (path, leaf []byte) {
	if int(name.PathLen) > bpf.PathBytes {
		in.fail(errors.New("of an impossible path"))
	}
	return in.bytes(uint64(name.PathLen)), in.bytes(uint64(name.LeafLen))
}

func (in *input) file(name bpf.SensorName) *glassboxv1.File {
	path, leaf := in.text(name)
	return newFile(name, path, leaf)
}

func newFile(name bpf.SensorName, path, leaf []byte) *glassboxv1.File {
	// The kernel packs device numbers differently from stat(2).
	major, minor := uint64(name.Device>>20), uint64(name.Device&0xfffff)
	f := &glassboxv1.File{
		Path: path, Inode: name.Inode, Device: minor&0xff | major<<8 | minor&^0xff<<12,
		PathCut: name.Flags&bpf.NameCut != 0, Unlinked: name.Flags&bpf.NameUnlinked != 0,
	}
	switch {
	case f.PathCut:
		f.Path = leaf
	case len(leaf) > 0:
		f.Path = slices.Concat(bytes.TrimSuffix(path, []byte("/")), []byte("/"), leaf)
	case f.Unlinked:
		f.Path = bytes.TrimSuffix(path, []byte(" (deleted)"))
	}
	if len(f.Path) > maxPathBytes {
		f.Path, f.PathCut = f.Path[bytes.LastIndexByte(f.Path, '/')+1:], true
	}
	return f
}

// linkSource undoes put_link_source in name.h.
func linkSource(r bpf.SensorFileRecord, reversed, newDir []byte) *glassboxv1.File {
	components := bytes.Split(bytes.TrimSuffix(reversed, []byte{0}), []byte{0})
	folders := bytes.Split(bytes.TrimSuffix(newDir, []byte("/")), []byte("/"))
	if r.Other.Flags&bpf.NameCut != 0 || uint64(r.Depth) >= uint64(len(folders)) {
		r.File.Flags |= bpf.NameCut
		return newFile(r.File, nil, components[0])
	}
	slices.Reverse(components)
	mountPoint := folders[:len(folders)-int(r.Depth)]
	return newFile(r.File, bytes.Join(append(mountPoint, components...), []byte("/")), nil)
}
