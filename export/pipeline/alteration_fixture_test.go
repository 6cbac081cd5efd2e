//go:build linux

package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// row has texts as their bytes, and other values as ClickHouse spells them.
type row map[string]string

// table is a copy of one, by session.
type table struct {
	from    string
	columns []string
	types   map[string]string
	rows    map[string][]row
}

func (t *table) isText(column string) bool {
	return strings.Contains(t.types[column], "String") && !strings.HasPrefix(t.types[column], "Array")
}

func (r *rig) readTable(from string) *table {
	t := &table{from: from, types: map[string]string{}, rows: map[string][]row{}}
	var picks []string
	for line := range strings.Lines(r.sql("DESCRIBE $." + strings.Fields(from)[0])) {
		cells := strings.Split(line, "\t")
		t.columns, t.types[cells[0]] = append(t.columns, cells[0]), cells[1]
		if t.isText(cells[0]) {
			cells[0] = "hex(" + cells[0] + ")"
		}
		picks = append(picks, cells[0])
	}
	// The third and fourth columns put a session's events in order, and the second its seals.
	for line := range strings.SplitSeq(r.sql("SELECT "+strings.Join(picks, ", ")+" FROM $."+from+" ORDER BY 2, 3, 4"), "\n") {
		each := row{}
		for i, cell := range strings.Split(line, "\t") {
			if each[t.columns[i]] = cell; t.isText(t.columns[i]) {
				each[t.columns[i]] = string(must(hex.DecodeString(cell)))
			}
		}
		t.rows[each["session"]] = append(t.rows[each["session"]], each)
	}
	return t
}

func (r *rig) writeTable(t *table) {
	name := r.config.Clickhouse.Database + "." + strings.Fields(t.from)[0]
	insert := []byte("INSERT INTO " + name + " FORMAT TSV\n")
	for _, rows := range t.rows {
		for _, each := range rows {
			for _, column := range t.columns {
				if t.isText(column) {
					for _, b := range []byte(each[column]) {
						insert = hex.AppendEncode(append(insert, `\x`...), []byte{b})
					}
				} else {
					insert = append(insert, each[column]...)
				}
				insert = append(insert, '\t')
			}
			insert[len(insert)-1] = '\n'
		}
	}
	must(engine.Query("TRUNCATE TABLE " + name))
	must(engine.Query(string(insert)))
}

func (t *table) clone() *table {
	copied := *t
	copied.rows = map[string][]row{}
	for session, rows := range t.rows {
		for _, each := range rows {
			copied.rows[session] = append(copied.rows[session], maps.Clone(each))
		}
	}
	return &copied
}

// transport says how a seal came, which is no part of the record.
var transport = []string{"bytes", "lane", "position", "arrived"}

// shown is the set of a session's rows.
func (t *table) shown(s subject) map[string]bool {
	set := map[string]bool{}
	for _, stream := range s.streams {
		for _, each := range t.rows[stream] {
			each = maps.Clone(each)
			maps.DeleteFunc(each, func(column, _ string) bool { return slices.Contains(transport, column) })
			set[fmt.Sprintf("%q", each)] = true
		}
	}
	return set
}

// forger can write to every table, and has no key.
type forger struct {
	*rand.Rand
	donor subject
}

func (f forger) oneOf(names ...string) string { return names[f.IntN(len(names))] }

// placing are the columns that say where a row belongs.
var placing = []string{"tenant", "recency", "session", "seq", "number", "leaf"}

// alter changes a session's rows in one way.
func (f forger) alter(t *table, s subject) (how, where string) {
	stream := f.oneOf(s.streams...)
	rows, foreign := t.rows[stream], t.rows[f.oneOf(f.donor.streams...)]
	i, column := f.IntN(len(rows)), f.oneOf(t.columns...)
	victim, other := rows[i], rows[(i+1+f.IntN(max(1, len(rows)-1)))%len(rows)]
	ways := []string{"change", "change", "change", "repeat", "repeat changed", "drop", "cut", "swap", "append", "splice"}
	if victim["header"] != "" {
		ways = append(ways, "blank", "rewrite")
	}
	if how = f.oneOf(ways...); how == "swap" && len(rows) == 1 || (how == "blank" || how == "rewrite") && victim["state"] != "present" {
		how = "change"
	}
	where = fmt.Sprint(t.from, ", row ", i, " of ", len(rows))
	switch how {
	case "change":
		victim[column], where = f.garble(t, column, victim[column]), where+", "+column
	case "repeat", "repeat changed":
		if rows = append(rows, maps.Clone(victim)); how != "repeat" {
			rows[len(rows)-1][column], where = f.garble(t, column, victim[column]), where+", "+column
		}
	case "drop":
		rows = slices.Delete(rows, i, i+1)
	case "cut":
		rows = rows[:i]
	case "swap":
		first, second := inPlaceOf(victim, other), inPlaceOf(other, victim)
		maps.Copy(victim, first)
		maps.Copy(other, second)
	case "append":
		added := inPlaceOf(rows[len(rows)-1], slices.Concat(rows, foreign)[f.IntN(len(rows)+len(foreign))])
		added["seq"], added["number"] = strconv.Itoa(len(rows)), strconv.Itoa(len(rows))
		rows = append(rows, added)
	case "splice":
		rows[i] = inPlaceOf(victim, foreign[min(i, len(foreign)-1)])
	case "blank":
		f.blank(t, victim)
	default:
		f.rewrite(rows[i:])
	}
	t.rows[stream] = rows
	return how, where
}

// inPlaceOf returns what one row holds, in the place of another.
func inPlaceOf(place, content row) row {
	moved := maps.Clone(content)
	for _, column := range placing {
		moved[column] = place[column]
	}
	return moved
}

func (f forger) garble(t *table, column, value string) string {
	kind := t.types[column]
	switch b := []byte(value); {
	case strings.HasPrefix(kind, "Array") && (value == "[]" || f.IntN(2) == 0):
		return "['innocent']"
	case strings.HasPrefix(kind, "Array"):
		return "[]"
	case strings.HasPrefix(kind, "DateTime"):
		// The year's last digit, a second's, or the very last.
		b[[]int{3, 18, len(b) - 1}[f.IntN(3)]] ^= 1
		return string(b)
	case !t.isText(column):
		return strconv.FormatInt(must(strconv.ParseInt(value, 10, 64))^1<<f.IntN(8), 10)
	case value == "":
		return "x"
	case !strings.HasPrefix(kind, "Fixed") && f.IntN(4) == 0:
		return value[:f.IntN(len(value))]
	default:
		b[f.IntN(len(b))] ^= 1 << f.IntN(8)
		return string(b)
	}
}

// blank empties a detail, and at most leaves the row just as an erasure would.
func (f forger) blank(t *table, victim row) {
	victim["detail"], victim["salt"], victim["state"] = "", "", f.oneOf("present", "withheld", "erased", "erased")
	if f.IntN(3) == 0 {
		return
	}
	victim["version"] = f.oneOf("0", "2")
	for _, column := range t.columns[slices.Index(t.columns, "process"):slices.Index(t.columns, "state")] {
		if victim[column] = "0"; t.isText(column) {
			victim[column] = ""
		} else if strings.HasPrefix(t.types[column], "Array") {
			victim[column] = "[]"
		}
	}
}

// rewrite adds a field to the first event's detail, and makes its commitment and
// hash right, and perhaps the chain after it. docs/ledger-format.md has the places.
func (f forger) rewrite(rows []row) {
	const prevAt, commitmentAt = 33, 65
	hash := func(domain, data string) string {
		sum := sha256.Sum256([]byte("glassbox/v1/" + domain + "\x00" + data))
		return string(sum[:])
	}
	rows[0]["detail"] += string(binary.AppendUvarint([]byte{0xf8, 0x07}, f.Uint64()))
	if f.IntN(2) == 0 {
		rows = rows[:1]
	}
	at, value := commitmentAt, hash("detail", rows[0]["salt"]+rows[0]["detail"])
	for _, each := range rows {
		each["header"] = each["header"][:at] + value + each["header"][at+len(value):]
		each["hash"] = hash("event", each["header"])
		at, value = prevAt, each["hash"]
	}
}
