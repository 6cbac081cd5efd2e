package witness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second
	// maxConflicts allows for other processes that reach the witness first.
	maxConflicts = 5
)

// courier keeps one party up to date.
type courier struct {
	Party
	client   *Client
	settings Settings
	// wake says that there may be a new checkpoint; urge also cuts a pause short.
	wake, urge chan struct{}

	mu       sync.Mutex
	progress progress
}

// progress is what those who wait for a courier go by.
type progress struct {
	// tried means that a first attempt has ended.
	tried bool
	// asked is when the request that is under way was sent.
	asked, failed time.Time
}

func (c *courier) note(change func(*progress)) progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.progress)
	return c.progress
}

func (c *courier) run(ctx context.Context) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = firstPause, longestPause, 2
	// A witness is asked even if it seems up to date: another copy of the data
	// folder may have been there since.
	for insist := c.IsWitness(); ctx.Err() == nil; {
		busy, err := c.attempt(ctx, insist)
		c.note(func(p *progress) {
			if p.tried = true; err != nil {
				p.failed = time.Now()
			}
		})
		if err != nil {
			pause(ctx, nil, firstPause)
			pause(ctx, c.urge, pauses.NextBackOff()-firstPause)
			continue
		}
		pauses.Reset()
		if insist = false; !busy {
			pause(ctx, c.wake, pollEvery)
		}
	}
}

func pause(ctx context.Context, until <-chan struct{}, atMost time.Duration) {
	select {
	case <-ctx.Done():
	case <-until:
	case <-time.After(atMost):
	}
}

// attempt has the party sign one checkpoint, unless it has signed the newest.
func (c *courier) attempt(ctx context.Context, insist bool) (busy bool, err error) {
	folder := c.client.Folder
	standing, signed := folder.Book().Standing(c.Party)
	view, err := hostlog.Read(folder.Log)
	if err != nil || !insist && signed == view.Tree().N && standing.Failure == "" {
		return false, err
	}
	var target Cosigned
	var line string
	var failure error
	for tries, pastRound := 0, false; tries < maxConflicts; tries++ {
		if target, view, err = c.choose(ctx, standing.Size, pastRound); err != nil {
			return false, err
		}
		line, failure = c.ask(ctx, view, &standing)
		if size, ok := errors.AsType[conflict](failure); ok {
			if failure = c.judge(size); errors.Is(failure, size) {
				standing.Size = int64(size)
				continue
			}
		}
		// The round's checkpoint may be by a key that the witness has given up.
		if !errors.Is(failure, errStranger) || pastRound {
			break
		}
		pastRound = true
	}
	return true, errors.Join(failure, c.record(ctx, target, line, standing, failure))
}

func (c *courier) choose(ctx context.Context, held int64, pastRound bool) (target Cosigned, view *hostlog.View, err error) {
	folder := c.client.Folder
	err = folder.update(ctx, c.settings, func(b *Book) error {
		// Read under the lock, it is no older than any that a party was sent.
		if view, err = hostlog.Read(folder.Log); err != nil {
			return err
		}
		if err := b.extendedBy(view); err != nil {
			return err
		}
		standing := b.Standings[c.address()]
		standing.Size = held
		b.Standings[c.address()] = standing
		latest := Cosigned{Size: view.Tree().N, Bare: string(view.Checkpoint), Minute: time.Now().Unix() / 60}
		if target = b.next(c.settings, c.Party, latest); pastRound {
			target = latest
		}
		standing.Asked = target.Size
		b.Standings[c.address()] = standing
		// Were a power cut to take back what a witness has seen, the log would look like an old copy.
		return folder.Disk.SyncPath(folder.Log)
	})
	if err == nil {
		view, err = view.At([]byte(target.Bare))
	}
	return target, view, err
}

func (c *courier) ask(ctx context.Context, view *hostlog.View, standing *Standing) (string, error) {
	began := c.note(func(p *progress) { p.asked = time.Now() }).asked
	defer func() {
		c.note(func(p *progress) { p.asked = time.Time{} })
		if took := int64(time.Since(began) / time.Second); ctx.Err() == nil || took > standing.Seconds {
			standing.Seconds = took
		}
	}()
	if !c.IsWitness() {
		return c.client.remote.stamp(ctx, c.Party, view.Checkpoint)
	}
	if standing.Size > view.Tree().N {
		standing.Size = 0
	}
	return c.client.remote.cosign(ctx, c.Party, standing.Size, view)
}

// judge returns size, unless the log as it is now has never been that long.
func (c *courier) judge(size conflict) error {
	view, err := hostlog.Read(c.client.Folder.Log)
	if err != nil {
		return err
	}
	if int64(size) > view.Tree().N {
		return fmt.Errorf("%w (%d entries, and this log has %d)", errInconsistent, int64(size), view.Tree().N)
	}
	return size
}

// record keeps the outcome, also of an exchange that the process's end cut off.
func (c *courier) record(ctx context.Context, target Cosigned, line string, standing Standing, failure error) error {
	var proof []byte
	switch {
	case failure == nil:
		standing.Failure, standing.Objected = "", time.Time{}
		if c.IsWitness() {
			standing.Size = target.Size
		}
	case errors.Is(failure, errInconsistent):
		standing.Failure, standing.Objected = failure.Error(), time.Now()
		proof = c.client.findProof(ctx, c.Party)
	case ctx.Err() == nil:
		standing.Failure, standing.Objected = c.explain(failure), time.Time{}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
	defer cancel()
	return c.client.Folder.update(ctx, c.settings, func(b *Book) error {
		if b.Standings[c.address()] = standing; proof != nil {
			b.Proof = string(proof)
		}
		// Of two signatures, the earlier says more.
		if failure == nil && !b.enter(target).signedBy(c.Party) {
			b.enter(target).Lines[c.signer()] = line
		}
		return nil
	})
}

func (c *courier) explain(failure error) string {
	switch keys := c.client.Keys(); {
	case !errors.Is(failure, errStranger):
		return fmt.Sprintf("%.300s", failure)
	case len(keys) > 1:
		return fmt.Sprintf("%v, which was rotated; its operator must add the new key, %s", failure, keys[len(keys)-1])
	}
	return fmt.Sprintf("%v; check its URL, and give its operator what `glassbox witness identity` prints", failure)
}
