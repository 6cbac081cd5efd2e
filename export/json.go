package export

import (
	"bufio"
	"io"
	"strconv"

	"github.com/glassbox/glassbox/export/internal/jsonview"
	"github.com/glassbox/glassbox/ledger/record"
)

// timeLayout is RFC 3339 at a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000000000Z"

// jsonLines writes one object a line.
type jsonLines struct {
	out   *bufio.Writer
	kinds Kinds
	line  []byte
}

func newJSON(w io.Writer, options Options) view {
	return &jsonLines{out: bufio.NewWriterSize(w, 64<<10), kinds: options.Kinds}
}

func (j *jsonLines) add(e record.Event) error {
	if !j.kinds.Match(e.Kind) {
		return nil
	}
	detail, state := decode(e)
	line := strconv.AppendUint(append(j.line[:0], `{"seq":`...), e.Seq, 10)
	for _, member := range [][2]string{
		{"time", e.Time.UTC().Format(timeLayout)},
		{"kind", e.Kind},
		{"source", e.Source},
		{"outcome", e.Outcome},
		{"session", e.Stream.String()},
		{"hash", e.Hash.String()},
		{"detail_state", state},
	} {
		line = jsonview.AppendString(jsonview.AppendKey(line, member[0]), member[1])
	}
	if e.Ref != "" {
		line = jsonview.AppendHex(jsonview.AppendKey(line, "ref"), []byte(e.Ref))
	}
	if detail != nil {
		line = jsonview.AppendMessage(jsonview.AppendKey(line, "detail"), detail.ProtoReflect())
	} else if state == undecodable {
		line = jsonview.AppendBase64(jsonview.AppendKey(line, "detail"), e.Detail)
	}
	line = append(line, "}\n"...)
	j.line = line
	_, err := j.out.Write(line)
	return err
}

func (j *jsonLines) end(bool) error { return j.out.Flush() }
