//go:build linux

package logcheck

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/verify"
)

// signer makes logs of any size and content, as a host with its key could.
type signer struct {
	note.Signer
	trust verify.Options
}

func newSigner(origin string) signer {
	private, public, err := note.GenerateKey(rand.NewChaCha8([32]byte{byte(len(origin))}), origin)
	must(0, err)
	return signer{must(note.NewSigner(private)), verify.Options{Keys: must(verify.ParseKeys([]byte(public)))}}
}

var operator = newSigner("host.example")

// entries returns leaves with different tags. Those of two branches all differ.
func entries(branch string, from, to int) (all [][]byte) {
	for i := from; i < to; i++ {
		name := fmt.Append(nil, branch, i)
		all = append(all, leaf{tag: hash("tag", name), seal: hash("seal", name)}.encode())
	}
	return all
}

// files is a log by path. Like a host's, it lacks the partial versions of full tiles.
type files map[string][]byte

func (s signer) log(entries [][]byte) files {
	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, i := range indexes {
			found = append(found, stored[i])
		}
		return found, nil
	})
	for i, entry := range entries {
		stored = append(stored, must(tlog.StoredHashes(int64(i), entry, hashes))...)
	}
	size := int64(len(entries))
	text := fmt.Sprintf("%s\n%d\n%s\n", s.Name(), size, must(tlog.TreeHash(size, hashes)))
	f := files{checkpointPath: must(note.Sign(&note.Note{Text: text}, s))}
	for _, tile := range tlog.NewTiles(tileHeight, 0, size) {
		f[layout.TilePath(uint64(tile.L), uint64(tile.N), uint8(tile.W))] = must(tlog.ReadTileData(tile, hashes))
		if path := layout.EntriesPath(uint64(tile.N), uint8(tile.W)); tile.L == 0 {
			for _, entry := range entries[tile.N*tileWidth:][:tile.W] {
				f[path] = append(binary.BigEndian.AppendUint16(f[path], uint16(len(entry))), entry...)
			}
		}
	}
	return f
}

func (f files) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, found := f[strings.TrimPrefix(r.URL.Path, "/")]; found {
		_, _ = w.Write(content)
	} else {
		http.NotFound(w, r)
	}
}

func (f files) inFolder(t testing.TB, dir string) *Log {
	for path, content := range f {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, path), content, 0o600))
	}
	return must(Open(dir))
}
