//go:build linux

package audit

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/export/review"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// Live is what a server knows of the caller's sessions beyond their records.
type Live interface {
	// State is "" for a session that is neither running nor paused there.
	State(ctx context.Context, id string) string
	Forks(ctx context.Context, id string) ([]string, error)
	StoredOutput(ctx context.Context, id string, command uint32) (_ *output.Folder, ended bool, _ error)
}

// Review implements ReviewService. Call Run beside it.
type Review struct {
	// Live must be set before the first call.
	Live  Live
	audit *Service
	reads reads

	// opening makes callers of one session share it.
	opening sync.Mutex
	open    *cache[owned, *opened]
	cards   *cache[owned, *card]
	runs    *cache[runKey, *run]
	chores  chan chore
	// warming has the tenants whose cards are queued to be read.
	warming sync.Map

	// Short records have their own turns, so that a list's verdicts never wait for a long one's.
	indexing, verifyingShort, verifyingLong turns
	// patience is how long a call goes on looking at more sessions.
	patience time.Duration
}

var _ glassboxv1connect.ReviewServiceHandler = (*Review)(nil)

// NewReview presents what s serves.
func NewReview(s *Service) *Review {
	return &Review{
		audit: s, reads: reads{records: s.records, recorded: newCache[read, time.Time](8<<20, nil)},
		open: newCache[owned](256<<20, (*opened).release), cards: newCache[owned, *card](64<<20, nil), runs: newCache[runKey, *run](16<<20, nil),
		chores: make(chan chore, 1024), indexing: make(turns, 2), verifyingShort: make(turns, 4), verifyingLong: make(turns, 1),
		patience: 500 * time.Millisecond,
	}
}

// turns bounds how many do a thing at once.
type turns chan struct{}

func (t turns) take(ctx context.Context) (done func(), _ error) {
	select {
	case t <- struct{}{}:
		return func() { <-t }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// admit is Service.admit for a page that polls.
func (r *Review) admit(ctx context.Context, procedure, name string) (session, error) {
	id, err := record.ParseStreamID(name)
	if err != nil {
		return r.audit.admit(ctx, procedure, name, nil)
	}
	found, err := r.audit.find(ctx, id)
	return found, r.reads.note(ctx, procedure, id.String(), err)
}

// answer asks one of the caller's sessions.
func answer[Request interface{ GetSessionId() string }, Response any](
	ctx context.Context, r *Review, procedure string, request Request, ask func(*review.Session, context.Context, Request) (Response, error),
) (response Response, _ error) {
	of, err := r.admit(ctx, procedure, request.GetSessionId())
	if err == nil {
		err = r.use(ctx, of, func(s *review.Session) (err error) {
			response, err = ask(s, ctx, request)
			return err
		})
	}
	return response, err
}

// GetOverview adds to the record's account what the server knows.
func (r *Review) GetOverview(ctx context.Context, request *glassboxv1.GetOverviewRequest) (*glassboxv1.GetOverviewResponse, error) {
	of, err := r.admit(ctx, glassboxv1connect.ReviewServiceGetOverviewProcedure, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	// The state comes first: a page stops asking at "closed", so that must come with every event.
	state := r.state(ctx, of)
	var overview *glassboxv1.Overview
	if err := r.use(ctx, of, func(s *review.Session) (err error) {
		overview, err = s.Overview(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	overview.Card.State = cmp.Or(state, overview.GetCard().GetState())
	overview.ForkSessionIds, err = r.Live.Forks(ctx, of.id.String())
	return &glassboxv1.GetOverviewResponse{Overview: overview}, err
}

// GetTimeline implements ReviewService.
func (r *Review) GetTimeline(ctx context.Context, request *glassboxv1.GetTimelineRequest) (*glassboxv1.GetTimelineResponse, error) {
	return answer(ctx, r, glassboxv1connect.ReviewServiceGetTimelineProcedure, request, (*review.Session).Timeline)
}

// ListRows implements ReviewService.
func (r *Review) ListRows(ctx context.Context, request *glassboxv1.ListRowsRequest) (*glassboxv1.ListRowsResponse, error) {
	return answer(ctx, r, glassboxv1connect.ReviewServiceListRowsProcedure, request, (*review.Session).Rows)
}

// GetRow implements ReviewService.
func (r *Review) GetRow(ctx context.Context, request *glassboxv1.GetRowRequest) (*glassboxv1.GetRowResponse, error) {
	return answer(ctx, r, glassboxv1connect.ReviewServiceGetRowProcedure, request,
		func(s *review.Session, ctx context.Context, request *glassboxv1.GetRowRequest) (*glassboxv1.GetRowResponse, error) {
			return s.Row(ctx, request.GetSeq())
		})
}

// ListProcesses implements ReviewService.
func (r *Review) ListProcesses(ctx context.Context, request *glassboxv1.ListProcessesRequest) (*glassboxv1.ListProcessesResponse, error) {
	return answer(ctx, r, glassboxv1connect.ReviewServiceListProcessesProcedure, request, (*review.Session).Processes)
}
