package witness

import (
	"context"
	"slices"
	"sync"
	"time"
)

// pollEvery is how soon new settings, and what other processes signed, are noticed.
const pollEvery = time.Second

// Client runs a courier for each party. Set its exported fields, then Start it.
type Client struct {
	Folder Folder
	Origin string
	// Keys returns the log's keys, oldest first.
	Keys func() []string
	// Settings returns those that hold now.
	Settings func() (Settings, error)

	remote  remote
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// hire starts couriers, until Stop.
	hire     func(Settings)
	settings Settings
	couriers []*courier
}

// Start has the client follow its settings until Stop, whatever becomes of ctx.
func (c *Client) Start(ctx context.Context) error {
	s, err := c.Settings()
	if err != nil {
		return err
	}
	c.remote = newRemote()
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	dismiss := func() {}
	c.hire = func(s Settings) {
		dismiss()
		employed, cancel := context.WithCancel(ctx)
		dismiss, c.settings, c.couriers = cancel, s, nil
		for _, p := range s.Parties {
			each := &courier{Party: p, client: c, settings: s, wake: make(chan struct{}, 1), urge: make(chan struct{}, 1)}
			c.couriers = append(c.couriers, each)
			c.running.Go(func() { each.run(employed) })
		}
	}
	c.hire(s)
	c.running.Go(func() {
		for pause(ctx, nil, pollEvery); ctx.Err() == nil; pause(ctx, nil, pollEvery) {
			c.refresh()
		}
	})
	return nil
}

// Stop abandons the requests that are under way.
func (c *Client) Stop() {
	c.mu.Lock()
	c.hire = nil
	c.mu.Unlock()
	c.stop()
	c.running.Wait()
	c.remote.CloseIdleConnections()
}

// refresh takes up new settings. While they cannot be read, the old ones hold.
func (c *Client) refresh() (Settings, []*courier) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hire == nil {
		return Settings{}, nil
	}
	if s, err := c.Settings(); err == nil && (s.Policy != c.settings.Policy || s.Timestamps != c.settings.Timestamps) {
		c.hire(s)
	}
	return c.settings, c.couriers
}

// Wake says that the log has a new checkpoint. It does not wait.
func (c *Client) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, each := range c.couriers {
		signal(each.wake)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Wait is a bounded wait for the parties. Those who fail meanwhile are given up.
type Wait struct {
	Limit time.Duration
	// Patient gives the whole limit even to a party that last took longer.
	// Otherwise it gets a tenth, so that one that hangs delays only the first caller.
	Patient bool
}

// Compared waits until each witness has been asked once.
func (c *Client) Compared(ctx context.Context, w Wait) {
	c.await(ctx, w, func(_ Settings, _ *Book, awaited []*courier) bool {
		return !slices.ContainsFunc(awaited, func(each *courier) bool { return each.IsWitness() && !each.note(func(*progress) {}).tried })
	})
}

// Signed waits until all parties have signed one checkpoint of at least a size.
func (c *Client) Signed(ctx context.Context, w Wait, size int64) {
	c.await(ctx, w, func(s Settings, b *Book, awaited []*courier) bool {
		best := b.Best(s, size)
		return !slices.ContainsFunc(awaited, func(each *courier) bool { return !best.signedBy(each.Party) })
	})
}

// Quorate waits until a checkpoint of at least a size has its quorum, or cannot get it.
func (c *Client) Quorate(ctx context.Context, w Wait, size int64) {
	c.await(ctx, w, func(s Settings, b *Book, awaited []*courier) bool {
		return b.Quorate(s).Size >= size || !s.enough(func(p Party) bool {
			return slices.ContainsFunc(awaited, func(each *courier) bool { return each.signer() == p.signer() })
		})
	})
}

func (c *Client) await(ctx context.Context, w Wait, done func(_ Settings, _ *Book, awaited []*courier) bool) {
	s, couriers := c.refresh()
	if len(couriers) == 0 {
		return
	}
	for began, first := time.Now(), true; ctx.Err() == nil; first = false {
		b := c.Folder.Book()
		awaited := slices.DeleteFunc(slices.Clone(couriers), func(each *courier) bool {
			p, limit := each.note(func(*progress) {}), w.Limit
			if !w.Patient && time.Duration(b.Standings[each.address()].Seconds)*time.Second >= limit {
				limit /= 10
			}
			return p.failed.After(began) || !w.Patient && !p.asked.IsZero() && time.Since(p.asked) >= limit
		})
		// The slack lets a request that was just sent use up the limit, and be remembered for it.
		if done(s, b, awaited) || time.Since(began) > w.Limit+w.Limit/4 {
			return
		}
		for i := 0; first && i < len(couriers); i++ {
			signal(couriers[i].wake)
			signal(couriers[i].urge)
		}
		pause(ctx, nil, 10*time.Millisecond)
	}
}
