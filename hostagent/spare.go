//go:build linux

package hostagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	"github.com/glassbox/glassbox/internal/jail"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// sparePatience is how long a spare may take to answer before another VM starts in its place.
const sparePatience = 5 * time.Second

// Spare is a VM that runs before its session is asked for: jailed and watched,
// with no tenant, record or workload. Give it to StartOn or Discard it, once.
type Spare struct {
	// id is that of its future session, and names its jail.
	id       record.StreamID
	tenant   string
	image    Image
	size     template.Size
	snapshot *template.Snapshot
	session  *Session
	clone    *template.Clone
	lost     chan struct{}
	// marker is a file that names the jail for ClearSpares, until a record does.
	marker string
}

// Warm starts a spare for sessions of an image, of the size that limits need, and
// of one tenant unless that is empty. ctx bounds only the start.
func (h *Host) Warm(ctx context.Context, tenant string, from Image, limits *glassboxv1.Limits) (*Spare, error) {
	limits, err := CompleteLimits(limits)
	if err != nil {
		return nil, err
	}
	p := &Spare{id: record.NewStreamID(), tenant: tenant, image: from, size: template.SizeFor(limits), lost: make(chan struct{})}
	if p.snapshot, err = h.snapshot(ctx, from, p.size); err != nil {
		return nil, err
	}
	s, err := h.newSession()
	if err != nil {
		return nil, err
	}
	p.session, p.marker = s, filepath.Join(h.sparesDir(), p.id.String())
	// Not synced: cgroups do not outlast a power cut either.
	if err := errors.Join(os.MkdirAll(h.sparesDir(), 0o700), os.WriteFile(p.marker, nil, 0o600)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errSlowStart)
	defer cancel()
	if p.clone, err = s.restore(ctx, p.snapshot, p.id); err == nil {
		err = p.rehearse(ctx, limits)
	}
	if err != nil {
		return nil, errors.Join(err, p.Discard())
	}
	return p, nil
}

// Suits reports whether the spare can serve spec.
func (p *Spare) Suits(spec Spec) bool {
	limits, err := CompleteLimits(spec.Limits)
	return err == nil && spec.size(limits) == p.size && p.Runs(spec.Image) && (p.tenant == "" || p.tenant == spec.Caller.GetTenant())
}

// Runs reports whether the spare started from that image.
func (p *Spare) Runs(from Image) bool {
	return from.Dir == p.image.Dir && proto.Equal(from.Identity, p.image.Identity)
}

// Lost is closed once its VMM has ended, or its sensor has fallen silent or seen anything run.
func (p *Spare) Lost() <-chan struct{} { return p.lost }

// Discard frees the spare. It reports why it was lost, if it was, and what could not be freed.
func (p *Spare) Discard() error {
	s := p.session
	var loss error
	select {
	case cause := <-s.ends:
		loss = errors.New(cause.Message)
	default:
	}
	err := s.stopVM()
	if err == nil {
		err = os.Remove(p.marker)
	}
	if p.clone != nil {
		if ending := p.clone.Ending(); !ending.Requested {
			loss = fmt.Errorf("its VMM ended with code %d, signal %d", ending.Code, ending.Signal)
		}
		p.clone.Discard()
	}
	if escape := s.endWatch(); escape != nil {
		loss = fmt.Errorf("%s: %s", escape.Reason, escape.Message)
	}
	return errors.Join(loss, err)
}

// ErrSpareUnfit is a spare that failed before any record began. Start may take its place.
var ErrSpareUnfit = errors.New("the pooled VM is unfit")

// StartOn is Start on a spare, which it uses up whatever the outcome.
func (h *Host) StartOn(ctx context.Context, records *ledger.Ledger, spec Spec, spare *Spare) (*Session, error) {
	s := spare.session
	limits, secret, err := h.checkSpec(ctx, records, spec)
	if err == nil && !spare.Suits(spec) {
		err = fmt.Errorf("%w: it is of another tenant, template or size", ErrSpareUnfit)
	}
	if err == nil {
		err = h.assign(s, spec, limits, spare.snapshot)
	}
	if err == nil {
		if err = spare.handOut(ctx); err != nil {
			err = fmt.Errorf("%w: %w", ErrSpareUnfit, err)
		}
	}
	if err == nil {
		s.record.Stream, err = records.CreateAs(ctx, spec.Caller.GetTenant(), spare.id)
	}
	if err != nil {
		return nil, errors.Join(err, spare.Discard())
	}
	_ = os.Remove(spare.marker) // or else ClearSpares does
	return s.launch(ctx, spec, spare.snapshot, secret)
}

// handOut gives the guest its session's clock, randomness, limits and policy.
// That comes before the record begins, so a spare that fails is no session's failure.
func (p *Spare) handOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, sparePatience, fmt.Errorf("it did not answer within %v", sparePatience))
	defer cancel()
	before, throttled := p.clone.Usage()
	p.clone.Machine = sinceHandOut{p.clone.Machine, before, throttled}
	p.session.opening.Runtime, p.session.opening.StartedFrom = p.clone.Runtime(), FromPool
	if err := p.session.beginGuest(ctx, func() error { return p.session.sensor.Restart(ctx, p.session.policy) }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// sinceHandOut charges a session nothing for its VM's time as a spare.
type sinceHandOut struct {
	machine.Machine
	before    *glassboxv1.ResourceUse
	throttled time.Duration
}

func (m sinceHandOut) Usage() (*glassboxv1.ResourceUse, time.Duration) {
	use, throttled := m.Machine.Usage()
	use.WallTime = durationpb.New(use.GetWallTime().AsDuration() - m.before.GetWallTime().AsDuration())
	use.CpuTime = durationpb.New(use.GetCpuTime().AsDuration() - m.before.GetCpuTime().AsDuration())
	use.DiskWrittenBytes -= min(use.GetDiskWrittenBytes(), m.before.GetDiskWrittenBytes())
	return use, throttled - m.throttled
}

func (h *Host) sparesDir() string { return filepath.Join(h.config.DataDir, "spares") }

// ClearSpares removes the cgroups of spares whose process was killed; their VMs
// and disks went with it. Call it only while no process has spares in this data folder.
func (h *Host) ClearSpares() error {
	markers, err := os.ReadDir(h.sparesDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, marker := range markers {
		failure := jail.Remove(marker.Name())
		if failure == nil {
			failure = os.Remove(filepath.Join(h.sparesDir(), marker.Name()))
		}
		err = errors.Join(err, failure)
	}
	return err
}
