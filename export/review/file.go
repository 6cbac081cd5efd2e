package review

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	indexMagic = "glassbox review index 2\n"
	// chunk is how many values are converted at a time.
	chunk = 8192
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// indexFile is where an index is kept, and the key that it must bear.
type indexFile struct{ path, key string }

// columns lists the sections from texts on.
func (x *index) columns() []any {
	e, p, g := &x.events, &x.processes, &x.programs
	return []any{
		&x.texts, &e.time, &e.mark, &e.process, &e.program,
		&p.id, &p.pid, &p.parent, &p.first, &p.program, &p.exit,
		&g.seq, &g.name, &g.line, &g.replaced,
	}
}

// save does not sync: the checksums catch what a power cut leaves.
func (f indexFile) save(x *index) error {
	if f.path == "" {
		return nil
	}
	part, err := os.CreateTemp(filepath.Dir(f.path), "."+filepath.Base(f.path)+".*")
	if err != nil {
		return err
	}
	if err = errors.Join(x.write(part, f.key), part.Close()); err == nil {
		err = os.Rename(part.Name(), f.path)
	}
	if err != nil {
		_ = os.Remove(part.Name()) // The first error is the one to report.
	}
	return err
}

func (x *index) write(w io.Writer, key string) error {
	card, cardErr := proto.Marshal(x.overview.GetCard())
	overview, overviewErr := proto.Marshal(x.overview)
	kept, err := proto.Marshal(&glassboxv1.ListRowsResponse{Rows: x.kept})
	if err := errors.Join(cardErr, overviewErr, err); err != nil {
		return err
	}
	out := &encoder{w: bufio.NewWriter(w)}
	out.put([]byte(indexMagic))
	for _, section := range [][]byte{[]byte(key), card, overview, kept, []byte(x.opener), []byte(strings.Join(x.kinds, "\n"))} {
		encode(out, section)
	}
	for _, column := range x.columns() {
		switch column := column.(type) {
		case *[]byte:
			encode(out, *column)
		case *[]uint16:
			encode(out, *column)
		case *[]uint32:
			encode(out, *column)
		case *[]uint64:
			encode(out, *column)
		case *[]int64:
			encode(out, *column)
		}
	}
	return out.w.Flush()
}

type value interface {
	byte | uint16 | uint32 | uint64 | int64
}

type encoder struct {
	w      *bufio.Writer
	sum    uint32
	buffer []byte
}

func (e *encoder) put(b []byte) {
	e.sum = crc32.Update(e.sum, castagnoli, b)
	_, _ = e.w.Write(b) // Flush returns the first error.
}

func encode[T value](e *encoder, values []T) {
	e.put(binary.LittleEndian.AppendUint32(nil, uint32(len(values))))
	for part := range slices.Chunk(values, chunk) {
		e.buffer, _ = binary.Append(e.buffer[:0], binary.LittleEndian, part) // It takes every type of value.
		e.put(e.buffer)
	}
	_, _ = e.w.Write(binary.LittleEndian.AppendUint32(nil, e.sum))
}

// decoder keeps its first error, and reads nothing after it.
type decoder struct {
	r io.Reader
	// left bounds what a count can make it allocate.
	left   int64
	sum    uint32
	buffer []byte
	err    error
}

// take returns n bytes, which last until the next call.
func (d *decoder) take(n int) []byte {
	d.buffer = slices.Grow(d.buffer[:0], n)[:n]
	if d.err == nil {
		_, d.err = io.ReadFull(d.r, d.buffer)
	}
	d.left -= int64(n)
	d.sum = crc32.Update(d.sum, castagnoli, d.buffer)
	return d.buffer
}

func (d *decoder) require(holds bool, otherwise string) bool {
	if d.err == nil && !holds {
		d.err = errors.New(otherwise)
	}
	return d.err == nil
}

func decode[T value](d *decoder) []T {
	n, width := binary.LittleEndian.Uint32(d.take(4)), binary.Size(T(0))
	if !d.require(int64(n)*int64(width) <= d.left, "a section is longer than the file") {
		return nil
	}
	values := make([]T, n)
	for part := range slices.Chunk(values, chunk) {
		_, _ = binary.Decode(d.take(len(part)*width), binary.LittleEndian, part) // It is given just enough.
	}
	sum := d.sum
	d.require(binary.LittleEndian.Uint32(d.take(4)) == sum, "a checksum is wrong")
	d.sum = sum
	return values
}

func (d *decoder) message(m proto.Message) {
	if encoded := decode[byte](d); d.err == nil {
		d.err = proto.Unmarshal(encoded, m)
	}
}

// card reads a file up to the end of its card.
func (d *decoder) card(key string) *glassboxv1.RecordCard {
	card := &glassboxv1.RecordCard{}
	d.require(string(d.take(len(indexMagic))) == indexMagic, "it is no index of this version")
	d.require(string(decode[byte](d)) == key, "it is of another session, or from before an erasure")
	d.message(card)
	return card
}

// index reads a whole file. What it returns is safe to query, whatever the file held.
func (d *decoder) index(key string) *index {
	x := &index{overview: &glassboxv1.Overview{}}
	d.card(key)
	d.message(x.overview)
	var kept glassboxv1.ListRowsResponse
	d.message(&kept)
	x.kept, x.opener = kept.GetRows(), string(decode[byte](d))
	x.kinds = strings.SplitN(string(decode[byte](d)), "\n", maxKinds)
	for _, column := range x.columns() {
		switch column := column.(type) {
		case *[]byte:
			*column = decode[byte](d)
		case *[]uint16:
			*column = decode[uint16](d)
		case *[]uint32:
			*column = decode[uint32](d)
		case *[]uint64:
			*column = decode[uint64](d)
		case *[]int64:
			*column = decode[int64](d)
		}
	}
	if !d.require(d.left == 0, "bytes follow its end") || !d.require(x.fits() && x.sum(), "its tables do not fit together") {
		return nil
	}
	return x
}

// fits reports whether each table's columns are of one length, and name only rows that exist.
func (x *index) fits() bool {
	e, p, g := &x.events, &x.processes, &x.programs
	events, processes, programs := len(e.time), len(p.id), len(g.seq)
	within := func(column []uint32, rows, limit int) bool {
		return len(column) == rows && (rows == 0 || uint64(slices.Max(column)) < uint64(limit))
	}
	return events > 0 && processes > 0 && programs > 0 &&
		len(e.mark) == events && !slices.ContainsFunc(e.mark, func(mark uint16) bool { return int(mark&^alertMark) >= len(x.kinds) }) &&
		within(e.process, events, processes) && within(e.program, events, programs) &&
		len(p.pid) == processes && len(p.exit) == processes &&
		within(p.parent, processes, processes) && within(p.first, processes, events) && within(p.program, processes, programs) &&
		len(g.name) == programs && len(g.line) == programs && within(g.seq, programs, events) && within(g.replaced, programs, programs)
}

func (f indexFile) read(parse func(*decoder)) error {
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	d := &decoder{r: bufio.NewReader(file), left: info.Size()}
	if parse(d); d.err != nil {
		return fmt.Errorf("%s: %w", f.path, d.err)
	}
	return nil
}

func (f indexFile) card() (card *glassboxv1.RecordCard, err error) {
	err = f.read(func(d *decoder) { card = d.card(f.key) })
	return card, err
}

func (f indexFile) load() (x *index, err error) {
	err = f.read(func(d *decoder) { x = d.index(f.key) })
	return x, err
}
