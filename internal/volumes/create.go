//go:build linux

package volumes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"
)

const (
	minBytes = 16 << 20
	// maxBytes is as much as the host hashes in one reading.
	maxBytes   = 32 << 30
	blockBytes = 4096
)

// Order asks for a volume.
type Order struct {
	Tenant, Name string
	Bytes        uint64
	ExpireAfter  time.Duration
	// Quota bounds the sizes of all the tenant's volumes.
	Quota uint64
	// Format puts a file system on the disk.
	Format func(context.Context, *os.File) error
	// Record is called last before the volume appears.
	Record func(Volume) error
}

// Create makes an empty volume, which appears by one rename.
func (s Shelf) Create(ctx context.Context, order Order) (Volume, error) {
	switch {
	case !validName.MatchString(order.Name) || !validName.MatchString(order.Tenant):
		return Volume{}, fmt.Errorf("%w name %.80q: use up to 63 of a-z, 0-9, '.', '_' and '-', starting with a letter or digit", ErrInvalid, order.Name)
	case order.Bytes < minBytes || order.Bytes > maxBytes:
		return Volume{}, fmt.Errorf("%w size %s: choose from %s to %s", ErrInvalid, size(order.Bytes), size(minBytes), size(maxBytes))
	}
	if err := disk.MkdirAll(s.path(order.Tenant)); err != nil {
		return Volume{}, err
	}
	order.Bytes -= order.Bytes % blockBytes
	id := make([]byte, 16)
	rand.Read(id)
	v := Volume{Tenant: order.Tenant, Name: order.Name, ID: fmt.Sprintf("%x", id)}
	draft := v
	v.dir, draft.dir = s.path(v.Tenant, v.Name+"@"+v.ID), s.path(v.Tenant, ".draft-"+v.ID)
	return v, s.Locked(ctx, v.Tenant, func() (err error) {
		if err := s.checkRoom(order); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, disk.RemoveAll(draft.dir)) }()
		if err := draft.fill(ctx, order); err != nil {
			return err
		}
		if err := order.Record(v); err != nil {
			return err
		}
		return disk.Rename(draft.dir, v.dir)
	})
}

func (s Shelf) checkRoom(order Order) error {
	others, err := s.List(order.Tenant)
	if err != nil {
		return err
	}
	var taken uint64
	for _, other := range others {
		if taken += other.GetSizeBytes(); other.GetName() == order.Name {
			return fmt.Errorf("%w: there is a volume %s already; delete it, or choose another name", ErrExists, order.Name)
		}
	}
	if taken+order.Bytes > order.Quota {
		return fmt.Errorf("%s more is %w of %s, of which its volumes have %s; delete one, or ask for less",
			size(order.Bytes), ErrQuota, size(order.Quota), size(taken))
	}
	return nil
}

func (v Volume) fill(ctx context.Context, order Order) error {
	if err := disk.MkdirAll(v.dir); err != nil {
		return err
	}
	image, err := disk.Create(v.path(diskFile))
	if err != nil {
		return err
	}
	defer image.Close()
	if err := disk.Truncate(image, int64(order.Bytes)); err != nil {
		return err
	}
	if err := order.Format(ctx, image); err != nil {
		return err
	}
	return errors.Join(
		image.Chmod(readable), disk.Sync(image), disk.WriteFile(v.path(claimFile), nil), disk.WriteFile(v.path(indexFile), nil),
		v.write(notes{Created: time.Now().UTC(), ExpireAfter: order.ExpireAfter}),
	)
}

func size(bytes uint64) string { return units.BytesSize(float64(bytes)) }
