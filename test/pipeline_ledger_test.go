//go:build linux

package test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// scribe records sessions in a host's data folder without a VM.
type scribe struct {
	*host
	records *ledger.Ledger
}

// opening keeps parallel tests from racing over the variable that names the fork guard's folder.
var opening sync.Mutex

func (h *host) scribe() scribe {
	h.t.Helper()
	opening.Lock()
	defer opening.Unlock()
	if err := os.Setenv("XDG_STATE_HOME", filepath.Join(h.dir, "state")); err != nil {
		h.t.Fatal(err)
	}
	records := succeeds(ledger.Open(h.t.Context(), h.data))(h.t)
	h.t.Cleanup(func() { _ = records.Close() })
	return scribe{h, records}
}

// appendSteps adds events like those of a build: a program starts, and writes three files.
func appendSteps(to *ledger.Stream, count int) error {
	entries := make([]ledger.Entry, count)
	for i := range entries {
		path := fmt.Appendf(nil, "/work/out/%d.o", i)
		kind, detail := event.FileWrite, &glassboxv1.Detail{Body: &glassboxv1.Detail_File{File: &glassboxv1.FileAction{File: &glassboxv1.File{Path: path}}}}
		if i%4 == 0 {
			digest := sha256.Sum256(path)
			kind, detail.Body = event.ProcessExec, &glassboxv1.Detail_Exec{Exec: &glassboxv1.Exec{
				Executable: &glassboxv1.File{Path: []byte("/usr/bin/cc")}, Argv: [][]byte{[]byte("cc"), []byte("-o"), path}, Sha256: digest[:],
			}}
		}
		encoded, err := proto.Marshal(detail)
		if err != nil {
			return err
		}
		entries[i] = ledger.Entry{Kind: kind, Source: event.SourceGuestKernel, Outcome: event.Success, Detail: encoded}
	}
	return to.Append(entries...)
}

func closeStream(ctx context.Context, stream *ledger.Stream) error {
	_, err := stream.Close(ctx)
	return err
}

// session records a whole session, and returns its events' hashes.
func (s scribe) session(tenant string, events int) []string {
	s.t.Helper()
	stream := succeeds(s.records.Create(s.t.Context(), tenant))(s.t)
	noError(s.t, errors.Join(appendSteps(stream, events), closeStream(s.t.Context(), stream)))
	return s.hashes(stream.ID())
}

func (s scribe) hashes(id record.StreamID) (all []string) {
	s.t.Helper()
	for e, err := range s.records.Events(id, 0) {
		noError(s.t, err)
		all = append(all, e.Hash.String())
	}
	return all
}

// everything returns the hashes in a tenant's own stream and in its sessions.
func (s scribe) everything(tenant string) []string {
	s.t.Helper()
	all := s.hashes(succeeds(s.records.TenantStream(tenant))(s.t))
	for before := uint64(math.MaxUint64); before > 0; {
		listings, next, err := s.records.Sessions(tenant, before)
		noError(s.t, err)
		for _, listing := range listings {
			all = append(all, s.hashes(listing.Session)...)
		}
		before = next
	}
	return all
}
