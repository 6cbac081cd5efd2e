//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

// inMemory never reaches the session's disk.
const inMemory = "/dev/shm"

// placeSecrets writes a command's secret files, for its user alone, and adds
// their variables to the request. Call remove whether or not it fails.
func placeSecrets(request *guestv1.Exec) (remove func(), _ error) {
	remove = func() {}
	if len(request.GetSecretFiles()) == 0 {
		return remove, nil
	}
	account, err := lookUp(request.GetUser())
	if err != nil {
		return remove, err
	}
	folder, err := os.MkdirTemp(inMemory, "secrets-")
	if err != nil {
		return remove, fmt.Errorf("no place for secret files: %v", err) //nolint:errorlint // its errno is not the command's
	}
	remove = func() { _ = os.RemoveAll(folder) } // the workload may have removed it
	uid, gid := int(account.credential.Uid), int(account.credential.Gid)
	for variable, value := range request.GetSecretFiles() {
		path := filepath.Join(folder, variable)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
		if err != nil {
			return remove, err
		}
		_, err = file.Write(value)
		if err := errors.Join(err, file.Chown(uid, gid), file.Close()); err != nil {
			return remove, err
		}
		request.Environment = append(request.Environment, []byte(variable+"="+path))
	}
	return remove, os.Lchown(folder, uid, gid)
}
