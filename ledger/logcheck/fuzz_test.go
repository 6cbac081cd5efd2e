//go:build linux

package logcheck

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func FuzzEntriesHaveOneSpelling(f *testing.F) {
	f.Add(operator.log(entries("a", 0, 3))["tile/entries/000.p/3"])
	f.Add(make([]byte, 2*tileWidth+2))
	f.Fuzz(func(t *testing.T, content []byte) {
		entries, ok := splitEntries(content)
		var again []byte
		for _, entry := range entries {
			again = append(binary.BigEndian.AppendUint16(again, uint16(len(entry))), entry...)
		}
		if len(entries) > tileWidth || ok != bytes.Equal(again, content) {
			t.Errorf("%d entries, whole: %v", len(entries), ok)
		}
	})
}

func FuzzAStateHoldsOnlyWhatWasSigned(f *testing.F) {
	stored := must(os.ReadFile("testdata/state-v1"))
	want := must(parseState(stored)).tree
	f.Add(stored)
	f.Fuzz(func(t *testing.T, content []byte) {
		if got, err := parseState(content); err == nil && got.tree != want {
			t.Errorf("it holds %v", got.tree)
		}
	})
}

func FuzzAScanYieldsOnlyWhatWasSigned(f *testing.F) {
	all := entries("a", 0, 259)
	honest := operator.log(all)
	paths, log := slices.Sorted(maps.Keys(honest)), honest.inFolder(f, f.TempDir())
	for i := range paths {
		f.Add(uint8(i), uint16(0), uint8(0), []byte{})
		f.Add(uint8(i), uint16(40), uint8(1), []byte{0})
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, drop uint8, insert []byte) {
		path := paths[int(which)%len(paths)]
		head, tail := honest[path][:int(at)%len(honest[path])], honest[path][int(at)%len(honest[path]):]
		content := slices.Concat(head, insert, tail[min(int(drop), len(tail)):])
		check(t, os.WriteFile(filepath.Join(log.folder, path), content, 0o600))
		defer files{path: honest[path]}.inFolder(t, log.folder)
		var got [][]byte
		now, err := log.newest(t.Context(), operator.trust.Keys)
		if err == nil {
			err = log.hashes(t.Context(), now.tree).scan(0, func(leaves []leaf, _ int64) error {
				for _, l := range leaves {
					got = append(got, l.encode())
				}
				return nil
			})
		}
		if err == nil && !slices.EqualFunc(got, all, bytes.Equal) || err != nil && bytes.Equal(content, honest[path]) {
			t.Errorf("with this %s: %d entries, %v", path, len(got), err)
		}
	})
}
