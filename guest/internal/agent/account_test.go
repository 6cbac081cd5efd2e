//go:build linux

package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

func TestAccountsAreReadFromRegularFilesOnly(t *testing.T) {
	dir := t.TempDir()
	folder, err := openOnDisk(dir, 0)
	if errors.Is(err, errOffDisk) {
		t.Skip("the temporary folder is on a file system that no guest has")
	} else if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	table, pipe := filepath.Join(dir, "passwd"), filepath.Join(dir, "pipe")
	if err := errors.Join(os.WriteFile(table, []byte("ada:x:1000:1000::/home/ada:/bin/sh\n"), 0o600), unix.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	if users, err := readTable(table, user.ParsePasswdFilter, nil); err != nil || len(users) != 1 || users[0].Name != "ada" {
		t.Errorf("a file gave %v, %v; want ada", users, err)
	}
	if _, err := readTable(pipe, user.ParsePasswdFilter, nil); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a pipe gave %v; want a refusal", err)
	}
}
