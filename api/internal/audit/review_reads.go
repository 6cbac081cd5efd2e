//go:build linux

package audit

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/glassbox/glassbox/api/internal/trail"
	"github.com/glassbox/glassbox/internal/caller"
	"github.com/glassbox/glassbox/ledger"
)

const recordEvery = time.Minute

type read struct{ tenant, key, procedure, target string }

// reads records a read once a minute, since a page polls and scrolls.
type reads struct {
	records  *ledger.Ledger
	recorded *cache[read, time.Time]
	// writing makes a read wait for the record that is to stand for it.
	writing singleflight.Group
}

// note is trail.Call. Every refusal is recorded.
func (r *reads) note(ctx context.Context, procedure, target string, failure error) error {
	if failure != nil {
		return trail.Call(ctx, r.records, procedure, target, failure)
	}
	this := read{tenant(ctx), caller.Of(ctx).GetKeyId(), procedure, target}
	_, err, _ := r.writing.Do(fmt.Sprintf("%q", this), func() (any, error) {
		now := time.Now()
		if last, found := r.recorded.get(this); found && now.Sub(last) < recordEvery {
			return nil, nil
		}
		err := trail.Call(ctx, r.records, procedure, target, nil)
		if err == nil {
			r.recorded.put(this, now, 400)
		}
		return nil, err
	})
	return err
}
