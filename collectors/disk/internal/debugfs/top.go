//go:build linux

package debugfs

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// Top returns the entry of the top folder, which no listing has.
func (r *Reader) Top() (Entry, error) {
	said, err := r.ask("stat <%d>", RootInode)
	if err != nil {
		return Entry{}, err
	}
	// Ids are printed as signed.
	var mode uint16
	var uid, gid int64
	_, rest, _ := strings.Cut(said, "Type: directory")
	_, noMode := fmt.Sscanf(rest, " Mode: %o", &mode)
	_, rest, _ = strings.Cut(rest, "\nUser:")
	if _, noOwner := fmt.Sscanf(rest, " %d Group: %d", &uid, &gid); noMode != nil || noOwner != nil {
		return Entry{}, corrupt("debugfs says %s", Excerpt(r.Mask, said))
	}
	return Entry{Inode: RootInode, Mode: unix.S_IFDIR | uint32(mode&0o7777), UID: uint32(uid), GID: uint32(gid)}, nil
}
