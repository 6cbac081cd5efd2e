package witness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/verify"
)

// objectionLasts is how long a witness's word holds without being repeated.
const objectionLasts = 10 * time.Minute

// Fork returns hostlog.ErrFork if the witnesses show the log to be one. A checkpoint
// under the log's own key is proof. A refusal is only somebody's word: it counts
// while it is repeated, and only if there can be no quorum without those who refuse.
func (f Folder) Fork(s Settings) error {
	b := f.Book()
	view, err := hostlog.Read(f.Log)
	if err != nil {
		return err
	}
	if err := b.extendedBy(view); err != nil {
		return err
	}
	objects := func(p Party) bool { return time.Since(b.Standings[p.address()].Objected).Abs() < objectionLasts }
	if s.Witnesses == nil || s.enough(func(p Party) bool { return !objects(p) }) {
		return nil
	}
	var objections []string
	for _, p := range s.Parties {
		if objects(p) {
			objections = append(objections, fmt.Sprintf("witness %s: %s", p.Name, b.Standings[p.address()].Failure))
		}
	}
	return fmt.Errorf("%w; if the witness is wrong, `glassbox witness set` a policy without it", view.Fork(errors.New(strings.Join(objections, "; "))))
}

// extendedBy returns hostlog.ErrFork if the book, which was read before the log, has another history.
func (b *Book) extendedBy(view *hostlog.View) error {
	for _, signed := range []string{b.Proof, b.newest(func(Cosigned) bool { return true }).Bare} {
		if _, err := view.At([]byte(signed)); errors.Is(err, hostlog.ErrFork) {
			return err
		}
	}
	return nil
}

// findProof asks a witness that objects for the checkpoint that it holds. Only
// the key in use counts: a retired one may have been stolen.
func (c *Client) findProof(ctx context.Context, p Party) []byte {
	all := c.Keys()
	keys, err := verify.ParseKeys([]byte(all[len(all)-1]))
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	held := c.remote.held(ctx, p, c.Origin)
	if origin, _, err := verify.Checkpoint(held, keys); err != nil || origin != c.Origin {
		return nil
	}
	if _, err := c.Folder.View(held); !errors.Is(err, hostlog.ErrFork) {
		return nil
	}
	return held
}
