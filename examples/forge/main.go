// Forge plays the demo's forger. It copies a bundle, with another path in one
// recorded file read, into a zip file whose own checksums are all correct.
//
//	forge BUNDLE FORGED OLD-PATH NEW-PATH
package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/glassbox/glassbox/ledger/bundle"
	"github.com/glassbox/glassbox/ledger/record"
)

func main() {
	err := errors.New("usage: forge BUNDLE FORGED OLD-PATH NEW-PATH, with paths of equal length")
	if args := os.Args[1:]; len(args) == 4 && len(args[2]) == len(args[3]) {
		err = forge(args[0], args[1], []byte(args[2]), []byte(args[3]))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "forge:", err)
		os.Exit(1)
	}
}

func forge(from, to string, oldPath, newPath []byte) error {
	original, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	read, err := findRead(original, oldPath)
	if err != nil {
		return err
	}
	// The salt makes the stored bytes of this one event unique.
	stored := slices.Concat(read.Salt, read.Detail)
	forged, err := rezip(original, stored, bytes.ReplaceAll(stored, oldPath, newPath))
	if err != nil {
		return err
	}
	fmt.Printf("In %s, event %d now says that %s was read, not %s.\n", to, read.Seq, newPath, oldPath)
	return os.WriteFile(to, forged, 0o666)
}

func findRead(file, path []byte) (record.Event, error) {
	b, err := bundle.Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return record.Event{}, err
	}
	for e, err := range b.Events() {
		if err != nil || e.Kind == "file.read" && bytes.Contains(e.Detail, path) {
			return e, err
		}
	}
	return record.Event{}, fmt.Errorf("the bundle records no read of %s", path)
}

// rezip copies a zip file, replacing some bytes in its members.
func rezip(file, before, after []byte) ([]byte, error) {
	in, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	var forged bytes.Buffer
	out := zip.NewWriter(&forged)
	for _, member := range in.File {
		content, err := fs.ReadFile(in, member.Name)
		if err != nil {
			return nil, err
		}
		w, err := out.CreateHeader(&zip.FileHeader{Name: member.Name, Method: member.Method, Modified: member.Modified})
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(bytes.ReplaceAll(content, before, after)); err != nil {
			return nil, err
		}
	}
	err = out.Close()
	return forged.Bytes(), err
}
