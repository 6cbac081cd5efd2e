//go:build linux

package agent

import (
	"cmp"
	"fmt"
	"os/user"
	"strconv"
	"syscall"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// account is who a command runs as.
type account struct {
	name, home string
	credential syscall.Credential
}

// lookUp finds a user by name or number. Root needs no /etc/passwd, so that a
// workload that breaks that file can still be inspected.
func lookUp(name string) (account, error) {
	if cmp.Or(name, "root") == "root" {
		return account{name: "root", home: "/root"}, nil
	}
	find := user.Lookup
	if _, err := parseID(name); err == nil {
		find = user.LookupId
	}
	found, err := find(name)
	if err != nil {
		return account{}, fmt.Errorf("no user %q in the session", name)
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, err
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := parseID(text)
		if err != nil {
			return account{}, fmt.Errorf("user %q: %w", name, err)
		}
		ids = append(ids, id)
	}
	return account{found.Username, found.HomeDir, syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}}, nil
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id >= guestwire.IDCount {
		return 0, fmt.Errorf("%q is not an id below %d", text, guestwire.IDCount)
	}
	return uint32(id), nil
}
