//go:build linux

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/user"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// account is who a command runs as.
type account struct {
	name, home string
	credential syscall.Credential
}

// lookUp finds USER or USER:GROUP, each by name or number. Root needs no /etc/passwd,
// so that a workload that breaks that file can still be inspected.
func lookUp(spec string) (account, error) {
	name, group, _ := strings.Cut(spec, ":")
	found, err := lookUpUser(cmp.Or(name, "root"))
	if err != nil || group == "" {
		return found, err
	}
	gid, isNumber := parseID(group)
	if !isNumber {
		groups, err := readTable("/etc/group", user.ParseGroupFilter, func(g user.Group) bool { return g.Name == group })
		if err != nil || len(groups) == 0 {
			return account{}, cmp.Or(err, fmt.Errorf("no group %q in the session", group))
		}
		gid = uint32(groups[0].Gid)
	}
	found.credential.Gid, found.credential.Groups = gid, []uint32{gid}
	return found, nil
}

func lookUpUser(name string) (account, error) {
	if name == "root" {
		return account{name: "root", home: "/root"}, nil
	}
	users, err := readTable("/etc/passwd", user.ParsePasswdFilter, func(u user.User) bool { return u.Name == name || strconv.Itoa(u.Uid) == name })
	if err != nil {
		return account{}, err
	}
	if len(users) == 0 {
		// As in a container, a number needs no entry.
		if uid, isNumber := parseID(name); isNumber {
			return account{name, "/", syscall.Credential{Uid: uid}}, nil
		}
		return account{}, fmt.Errorf("no user %q in the session", name)
	}
	found := users[0]
	groups, err := readTable("/etc/group", user.ParseGroupFilter, func(g user.Group) bool { return slices.Contains(g.List, found.Name) })
	credential := syscall.Credential{Uid: uint32(found.Uid), Gid: uint32(found.Gid), Groups: []uint32{uint32(found.Gid)}}
	for _, group := range groups {
		credential.Groups = append(credential.Groups, uint32(group.Gid))
	}
	return account{found.Name, found.Home, credential}, err
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id < guestwire.IDCount
}

// readTable is wary, since the workload could put a pipe or an endless file there.
func readTable[Row any](path string, parse func(io.Reader, func(Row) bool) ([]Row, error), wanted func(Row) bool) ([]Row, error) {
	const most = 1 << 20
	place, err := openOnDisk(path, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %v", path, err) //nolint:errorlint // its errno is not the command's
	}
	defer place.Close()
	if info, err := place.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	// Without O_NONBLOCK, the workload's lease on the file would hold this up.
	file, err := os.OpenFile(procPath(place), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %v", path, errors.Unwrap(err)) //nolint:errorlint // as above
	}
	defer file.Close()
	return parse(io.LimitReader(file, most), wanted)
}
