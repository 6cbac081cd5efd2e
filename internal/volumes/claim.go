//go:build linux

package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A VMM runs as a stranger, and opens the disk anew through its descriptor. The
// folder keeps others out, and the mode keeps a reader's VMM from writing.
const readable, writable = 0o444, 0o666

// Claim is the right to read a volume, or the sole right to use it. It must be released.
type Claim struct {
	Volume
	// Disk is set by Open.
	Disk *os.File

	lock      *os.File
	exclusive bool
}

// Claim returns ErrBusy at once if another claim stands in the way.
func (v Volume) Claim(exclusive bool) (*Claim, error) {
	lock, err := os.OpenFile(v.path(claimFile), os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w %q", ErrNotFound, v.Name)
	} else if err != nil {
		return nil, err
	}
	c := &Claim{Volume: v, lock: lock, exclusive: exclusive}
	wanted := unix.Flock_t{Type: unix.F_RDLCK}
	if exclusive {
		wanted.Type = unix.F_WRLCK
	}
	if err = unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &wanted); errors.Is(err, unix.EAGAIN) {
		err = v.busy()
	} else if _, gone := os.Stat(v.dir); err == nil && gone != nil {
		err = fmt.Errorf("%w %q", ErrNotFound, v.Name)
	}
	if err != nil {
		c.Release()
		return nil, err
	}
	return c, nil
}

func (v Volume) busy() error {
	if now := v.Describe(); now.GetState() == Writing && now.GetWriterSessionId() != "" {
		return fmt.Errorf("volume %s is %w: session %s writes to it; destroy that first", v.Name, ErrBusy, now.GetWriterSessionId())
	}
	return fmt.Errorf("volume %s is %w by other sessions; destroy them first", v.Name, ErrBusy)
}

// use asks who has the volume without taking a lock, which could turn a session away.
func (v Volume) use() (state string, last time.Time, _ error) {
	lock, err := os.Open(v.path(claimFile))
	if err != nil {
		return "", last, err
	}
	defer lock.Close()
	held := unix.Flock_t{Type: unix.F_WRLCK}
	info, err := lock.Stat()
	if err := errors.Join(err, unix.FcntlFlock(lock.Fd(), unix.F_OFD_GETLK, &held)); err != nil {
		return "", last, err
	}
	return map[int16]string{unix.F_UNLCK: Free, unix.F_RDLCK: Reading, unix.F_WRLCK: Writing}[held.Type], info.ModTime(), nil
}

// Expired reports whether no session has had the volume for as long as its owner allowed.
func (v Volume) Expired(now time.Time) bool {
	kept, unread := v.read()
	_, used, unknown := v.use()
	return unread == nil && unknown == nil && kept.ExpireAfter > 0 && now.Sub(used) >= kept.ExpireAfter
}

// Renew counts as a use of a volume that is claimed. A claim that ends with its
// process leaves no time behind, and the volume would expire as counted from its mounting.
func (v Volume) Renew() error {
	if state, _, _ := v.use(); state != Reading && state != Writing {
		return nil
	}
	return v.touch()
}

func (v Volume) touch() error { return os.Chtimes(v.path(claimFile), time.Time{}, time.Now()) }

// Open opens the disk: for writing too, if the claim is exclusive.
func (c *Claim) Open() error {
	mode, access := fs.FileMode(readable), os.O_RDONLY
	if c.exclusive {
		mode, access = writable, os.O_RDWR
	}
	err := os.Chmod(c.path(diskFile), mode)
	if errors.Is(err, fs.ErrNotExist) {
		return c.damaged()
	}
	if err == nil {
		c.Disk, err = os.OpenFile(c.path(diskFile), access, 0)
	}
	return errors.Join(err, c.touch())
}

// Begin notes, durably, that a session is about to write. The claim is exclusive.
func (c *Claim) Begin(session string) error {
	kept, err := c.read()
	if err != nil {
		return err
	}
	kept.Writers = append(kept.Writers, Writer{Session: session, Unsettled: true})
	return c.write(kept)
}

// Index returns what the last Settle stored, which is empty for a new volume.
func (c *Claim) Index() ([]byte, error) { return os.ReadFile(c.path(indexFile)) }

// Settle stores the index of what the last writer left. from becomes that Writer's From.
func (c *Claim) Settle(index []byte, from uint64) error {
	kept, err := c.read()
	if err != nil || len(kept.Writers) == 0 {
		return err
	}
	if err := disk.WriteFile(c.path(indexFile), index); err != nil {
		return err
	}
	last := &kept.Writers[len(kept.Writers)-1]
	last.From, last.Unsettled = from, false
	return c.write(kept)
}

// Release gives the claim up.
func (c *Claim) Release() {
	if c.Disk != nil {
		c.Disk.Close()
		_ = c.touch() // at worst it expires as counted from its last renewal
	}
	// Closing alone would leave the lock with any child that is between fork and exec.
	_ = unix.FcntlFlock(c.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	c.lock.Close()
}
