package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/glassbox/glassbox/export/internal/sink/linefile"
	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// files writes NAME-00000001.jsonl and so on. No file is ever renamed, so a
// program that follows the folder cannot lose its place.
type files struct {
	disk                    durable.Disk
	folder, name, extension string
	maxBytes                int64
	keep                    int
	own                     *regexp.Regexp
	// number is the current file's, or 0 until the folder has been read.
	number int
}

func newFiles(config *glassboxv1.Sink, format string) (*Receiver, error) {
	given := config.GetFile()
	f := &files{
		folder: given.GetFolder(), name: config.GetName(), extension: "jsonl", keep: int(given.GetKeep()),
		maxBytes: int64(min(cmp.Or(given.GetMaxBytes(), 100<<20), math.MaxInt64)),
		own:      regexp.MustCompile(`^` + regexp.QuoteMeta(config.GetName()) + `-(\d{8,18})\.(?:jsonl|cef)$`),
	}
	if format == "cef" {
		f.extension = "cef"
	}
	switch info, err := os.Stat(f.folder); {
	case config.GetTls() != nil:
		return nil, settings.At(errors.New("files have no use for it; remove the line"), "tls")
	case f.folder == "" || err == nil && !info.IsDir():
		return nil, settings.At(errors.New("give a folder, which is made if it is missing"), "file", "folder")
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return nil, settings.At(err, "file", "folder")
	case f.maxBytes < 64<<10:
		return nil, settings.At(errors.New("give 64Ki or more, such as 100Mi"), "file", "max_bytes")
	}
	return &Receiver{protocol: f, requestBytes: 4 << 20, recordBytes: math.MaxInt32}, nil
}

func (f *files) frame(_ *Record, line []byte) []byte { return append(line, '\n') }

type numberedFile struct {
	number int
	path   string
}

// list returns this sink's files, oldest first.
func (f *files) list() (found []numberedFile, err error) {
	entries, err := os.ReadDir(f.folder)
	for _, entry := range entries {
		if match := f.own.FindStringSubmatch(entry.Name()); match != nil {
			number, _ := strconv.Atoi(match[1])
			found = append(found, numberedFile{number, filepath.Join(f.folder, entry.Name())})
		}
	}
	slices.SortFunc(found, func(a, b numberedFile) int { return cmp.Compare(a.number, b.number) })
	return found, err
}

func (f *files) path() string {
	return filepath.Join(f.folder, fmt.Sprintf("%s-%08d.%s", f.name, f.number, f.extension))
}

// resume finds the file to go on with.
func (f *files) resume() error {
	if err := f.disk.MkdirAll(f.folder); err != nil {
		return err
	}
	found, err := f.list()
	if f.number = 1; err != nil || len(found) == 0 {
		return err
	}
	last := found[len(found)-1]
	if f.number = last.number; last.path != f.path() { // The format has changed.
		f.number++
	}
	return nil
}

func (f *files) post(_ context.Context, records []*Record) ([]Refusal, error) {
	if f.number == 0 {
		if err := f.resume(); err != nil {
			return nil, err
		}
	}
	for {
		n, err := f.write(records)
		if records = records[n:]; err != nil || len(records) == 0 {
			return nil, err
		}
		f.number++
	}
}

// write appends the records that fit the current file. One that fits no file gets its own.
func (f *files) write(records []*Record) (n int, err error) {
	// The group may read, so that a forwarder need not run as the same user.
	file, err := linefile.Open(f.disk, f.path(), 0o640)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	isNew := file.Size == 0
	for size := file.Size; n < len(records) && (size == 0 || size+int64(len(records[n].framed)) <= f.maxBytes); n++ {
		size += int64(len(records[n].framed))
	}
	if err := file.Append(join(nil, records[:n], "")); err != nil {
		return 0, err
	}
	for _, r := range records[:n] {
		r.Settled = true
	}
	if isNew && f.keep > 0 {
		err = f.prune()
	}
	return n, err
}

func (f *files) prune() error {
	found, err := f.list()
	for _, old := range found[:max(0, len(found)-f.keep)] {
		err = errors.Join(err, f.disk.RemoveAll(old.path))
	}
	return err
}
