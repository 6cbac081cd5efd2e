package ingest

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
)

func TestAKeyReplacedWithinOneTickOfTheFileClockIsSeen(t *testing.T) {
	hosts := Hosts{File: filepath.Join(t.TempDir(), "hosts")}
	tick := time.Now()
	for range 2 {
		_, key, err := note.GenerateKey(rand.Reader, "host.example")
		if err := errors.Join(err, os.WriteFile(hosts.File, []byte(key), 0o600), os.Chtimes(hosts.File, tick, tick)); err != nil {
			t.Fatal(err)
		}
		if keys, err := hosts.Keys(); err != nil || len(keys) != 1 || keys[0].String() != key {
			t.Fatalf("got %v, %v; want %s", keys, err, key)
		}
	}
}
