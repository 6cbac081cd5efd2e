//go:build linux

package privacy

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/api/internal/indexes"
	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/api/internal/templates"
	"github.com/glassbox/glassbox/api/internal/volumes"
	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// sweep brings the rest of the data folder in line with the ledger's erasures.
// thorough is as for store.Purge.
func (s *Service) sweep(ctx context.Context, thorough bool) error {
	return s.Records.Sweep(func(ids []record.StreamID) error {
		var failures []error
		for _, id := range ids {
			if err := errors.Join(indexes.Erase(s.DataDir, id), s.sweepStream(ctx, id)); err != nil {
				failures = append(failures, fmt.Errorf("erasing what else is kept of %s: %w", id, err))
			}
		}
		return errors.Join(append(failures, s.Store.Purge(ctx, thorough))...)
	})
}

func (s *Service) sweepStream(ctx context.Context, id record.StreamID) error {
	info, err := s.Records.Info(id)
	if err == nil && !info.Session {
		shelf := templates.Shelf{DataDir: s.DataDir, Forget: s.ForgetImage}
		return errors.Join(hostagent.ErasePackages(s.DataDir, info.Tenant), shelf.Sweep(s.Records, info.Tenant, id), volumes.Sweep(s.Records, info.Tenant, id))
	}
	commands, session, err := s.survivors(id)
	if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, ledger.ErrNotFound) {
		// What was to stay can no longer be told, and something was to go: so all goes, unless it is held.
		holds, err := s.Records.Holds(info.Tenant)
		if holds.Cover(id) || err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
	} else if err != nil {
		return err
	}
	kept := map[string]bool{id.String(): session}
	for number, whole := range commands {
		kept[fmt.Sprintf("%s-%d", id, number)] = whole
	}
	// The rows come first, so that no reader takes erased output for none.
	if err := s.Store.Erase(ctx, id.String(), func(row string) bool { return kept[row] }); err != nil {
		return err
	}
	return errors.Join(hostagent.EraseSaved(s.DataDir, id), hostagent.Snapshots{DataDir: s.DataDir}.Erase(id), output.Open(s.DataDir, id.String(), 0).Erase(commands))
}

// survivors returns the commands whose start and end still have their details,
// and whether all events do that the session's own row was made from.
func (s *Service) survivors(id record.StreamID) (commands map[uint32]bool, session bool, _ error) {
	commands, session = map[uint32]bool{}, true
	ended, lostAnEnd := map[uint32]bool{}, false
	for e, err := range s.Records.Events(id, 0) {
		if err != nil {
			return nil, false, err
		}
		var detail glassboxv1.Detail
		switch present := e.State == record.Present; e.Kind {
		case event.SessionOpen, event.SessionClose, event.PolicyChange:
			session = session && present
		case event.CommandStart:
			if present && proto.Unmarshal(e.Detail, &detail) == nil {
				commands[detail.GetCommandStart().GetCommand()] = true
			}
		case event.CommandEnd:
			if present && proto.Unmarshal(e.Detail, &detail) == nil {
				ended[detail.GetCommandEnd().GetCommand()] = true
			} else {
				lostAnEnd = true
			}
		}
	}
	for number := range commands {
		commands[number] = ended[number] || !lostAnEnd
	}
	return commands, session, nil
}
