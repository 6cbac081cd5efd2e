package verify

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	// No key's name has a space, so a statement cannot pass for a checkpoint.
	statementHeading = "glassbox key rotation 1"
	statementLines   = 6
	statementRemedy  = "use the output of `glassbox key statements` on the host"
)

// Rotation is a log's statement that it has passed from one key to another.
// Only ParseRotations makes one, and the keys that it names have signed it.
// Whether those are to be trusted is for Follow to say.
type Rotation struct {
	from, to  Key
	lost      bool
	tree      tlog.Tree
	time      time.Time
	statement string
}

// Old is the key that was retired.
func (r Rotation) Old() Key { return r.from }

// New is the key that signs from then on.
func (r Rotation) New() Key { return r.to }

// OldKeyLost means that only the new key signed.
func (r Rotation) OldKeyLost() bool { return r.lost }

// Tree is the log as it then was.
func (r Rotation) Tree() tlog.Tree { return r.tree }

// Time is by the host's clock.
func (r Rotation) Time() time.Time { return r.time }

// Statement is the signed note.
func (r Rotation) Statement() string { return r.statement }

// ID is the key's id, which tells it from its log's other keys.
func (k Key) ID() string {
	_, rest, _ := strings.Cut(k.text, "+")
	id, _, _ := strings.Cut(rest, "+")
	return id
}

// ParseRotations reads one or more statements, as editors and mail leave them.
func ParseRotations(file []byte) ([]Rotation, error) {
	if len(file) > maxKeyFile {
		return nil, fmt.Errorf("it is too large to hold statements; %s", statementRemedy)
	}
	var notes [][]string
	for line := range strings.FieldsFuncSeq(decodeText(file), func(c rune) bool { return c == '\r' || c == '\n' }) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line == "glassbox rotations 1": // the first line of the host's own file
		case line == statementHeading:
			notes = append(notes, []string{line})
		case len(notes) == 0:
			return nil, fmt.Errorf("it does not begin with %q; %s", statementHeading, statementRemedy)
		default:
			notes[len(notes)-1] = append(notes[len(notes)-1], line)
		}
	}
	if len(notes) == 0 {
		return nil, fmt.Errorf("it holds no statement; %s", statementRemedy)
	}
	rotations := make([]Rotation, len(notes))
	for i, lines := range notes {
		var err error
		if rotations[i], err = parseRotation(lines); err != nil {
			return nil, fmt.Errorf("statement %d %w; %s", i+1, err, statementRemedy)
		}
	}
	return rotations, nil
}

func parseRotation(lines []string) (r Rotation, _ error) {
	if len(lines) <= statementLines {
		return r, errors.New("is cut short")
	}
	var values [statementLines]string
	var labels string
	for i := 1; i < statementLines; i++ {
		label, value, _ := strings.Cut(lines[i], " ")
		labels, values[i] = labels+label+" ", value
	}
	var errs [5]error
	r.from, errs[0] = parseKey(values[1])
	r.to, errs[1] = parseKey(values[2])
	r.tree.N, errs[2] = strconv.ParseInt(values[3], 10, 64)
	r.tree.Hash, errs[3] = tlog.ParseHash(values[4])
	r.time, errs[4] = time.Parse(time.RFC3339, values[5])
	r.lost = labels == "lost new size root time "
	if errors.Join(errs[:]...) != nil || r.tree.N < 0 || !r.lost && labels != "old new size root time " {
		return r, errors.New("is damaged")
	}
	if r.from.verifier.Name() != r.to.verifier.Name() || r.from.verifier.KeyHash() == r.to.verifier.KeyHash() {
		return r, errors.New("does not name two keys of one log")
	}
	signers := []note.Verifier{r.to.verifier}
	if !r.lost {
		signers = append(signers, r.from.verifier)
	}
	r.statement = strings.Join(lines[:statementLines], "\n") + "\n\n" + strings.Join(lines[statementLines:], "\n") + "\n"
	n, err := note.Open([]byte(r.statement), note.VerifierList(signers...))
	if err != nil || len(n.Sigs) != len(signers) || len(lines) != statementLines+len(signers) {
		return r, errors.New("was changed, or is not signed by exactly the keys that it names")
	}
	return r, nil
}

// Follow returns the trusted keys, and after them each that a trusted key has
// handed its log to. It never adds an earlier key, which may have been stolen
// since. It is an error if a key named two successors, or if a statement neither
// follows from the trusted keys nor leads up to them.
func Follow(trusted []Key, rotations []Rotation) ([]Key, error) {
	keys, known := []Key{}, map[string]bool{}
	add := func(k Key) {
		if !known[k.text] {
			keys, known[k.text] = append(keys, k), true
		}
	}
	for _, k := range trusted {
		add(k)
	}
	for i := 0; i < len(keys); i++ {
		var successor Key
		for _, r := range rotations {
			// Anyone can say that another's key is lost.
			if r.from.text != keys[i].text || r.lost && !known[r.to.text] {
				continue
			}
			if successor.text != "" && successor.text != r.to.text {
				return nil, fmt.Errorf("the key %s has two successors, %s and %s, so it was stolen or the log was forked; trust neither on its word",
					r.from.ID(), successor.ID(), r.to.ID())
			}
			if successor = r.to; !r.lost {
				add(r.to)
			}
		}
	}
	// What leads up to a trusted key is only history.
	for line := slices.Clone(keys); len(line) > 0; line = line[1:] {
		for _, r := range rotations {
			if r.to.text == line[0].text && !known[r.from.text] {
				line, known[r.from.text] = append(line, r.from), true
			}
		}
	}
	for _, r := range rotations {
		if r.lost && !known[r.to.text] {
			return nil, fmt.Errorf("the key %s is said to be lost, and did not vouch for %s; get that key by the route that you got the first", r.from.ID(), r.to.ID())
		}
	}
	for _, r := range rotations {
		if !known[r.to.text] {
			return nil, fmt.Errorf("no trusted key leads to %s, which handed over to %s; check that these are one host's key and all its statements", r.from.ID(), r.to.ID())
		}
	}
	return keys, nil
}
