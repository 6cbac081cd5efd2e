//go:build linux

package disk

import (
	"crypto/sha256"
	"os"
	"testing"
)

// Never make testdata/files.v1 anew.
func TestAVolumesIndexInTheFirstFormatIsStillRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/files.v1")
	if err != nil {
		t.Fatal(err)
	}
	x, err := decodeIndex(stored)
	if err != nil || len(x) != 4 {
		t.Fatalf("got %v: %v", x, err)
	}
	f, digest := x["/a\xff"], sha256.Sum256([]byte("one\n"))
	if f.Inode != 12 || f.Mode != 0o100644 || f.UID != 101000 || f.GID != 101001 || f.Size != 4 || string(f.digest) != string(digest[:]) {
		t.Errorf("the file is %+v", f)
	}
	if x["/link"].target != "old" || !x.lacks("/new") || x.lacks("/old/unknown") {
		t.Errorf("the link is %+v, and the folder %+v", x["/link"], x["/old"])
	}
}
