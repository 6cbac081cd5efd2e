package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/glassbox/glassbox/hostagent"
)

// parseCopy reads SRC:DST. DST is absolute, so the last ":/" divides them.
func parseCopy(argument string) (hostagent.Files, error) {
	at := strings.LastIndex(argument, ":/")
	if at <= 0 {
		return nil, fmt.Errorf("--copy %s: write SRC:DST with an absolute DST, such as ./job:/job", argument)
	}
	// Like cp, follow the link that was named, and no link inside a folder.
	source, err := filepath.EvalSymlinks(argument[:at])
	if err != nil {
		return nil, fmt.Errorf("--copy %s: %w", argument, err)
	}
	destination := argument[at+1:]
	if info, err := os.Stat(source); err == nil && !info.IsDir() && strings.HasSuffix(destination, "/") {
		destination += filepath.Base(argument[:at])
	}
	return func(visit func(hostagent.File) error) error {
		return filepath.Walk(source, func(local string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			inside, err := filepath.Rel(source, local)
			if err != nil {
				return err
			}
			return visitLocal(local, info, path.Join(destination, inside), visit)
		})
	}, nil
}

func visitLocal(local string, info fs.FileInfo, remote string, visit func(hostagent.File) error) (err error) {
	file := hostagent.File{Path: remote, Mode: uint32(info.Mode().Perm()), Modified: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		file.Mode |= syscall.S_IFDIR
	case fs.ModeSymlink:
		file.Mode |= syscall.S_IFLNK
		if file.SymlinkTarget, err = os.Readlink(local); err != nil {
			return err
		}
	case 0:
		content, err := os.Open(local)
		if err != nil {
			return err
		}
		defer content.Close()
		file.Mode, file.Content = file.Mode|syscall.S_IFREG, content
	default:
		return fmt.Errorf("%s is a device, pipe or socket; only files, folders and links can be copied", local)
	}
	return visit(file)
}
