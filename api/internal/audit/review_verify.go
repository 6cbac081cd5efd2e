//go:build linux

package audit

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/export/pipeline"
	"github.com/glassbox/glassbox/export/review"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/freespace"
	"github.com/glassbox/glassbox/ledger/verify"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// shortBundle is the size up to which a bundle is checked in a short record's turn.
const shortBundle = 8 << 20

var errLong = errors.New("the bundle is long")

// VerifyRecord checks a bundle that it has just written. It keeps no verdict.
func (r *Review) VerifyRecord(ctx context.Context, request *glassboxv1.VerifyRecordRequest) (*glassboxv1.VerifyRecordResponse, error) {
	of, err := r.admit(ctx, glassboxv1connect.ReviewServiceVerifyRecordProcedure, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	options, err := r.trusted(of)
	if err != nil {
		return nil, err
	}
	// Only writing it tells how large another host's is, or one with kept files.
	trust, err := (*glassboxv1.Trust)(nil), errLong
	if info, _ := r.audit.records.Info(of.id); info.Count < longRecord {
		trust, err = r.check(ctx, of, options, r.verifyingShort, shortBundle)
	}
	if errors.Is(err, errLong) {
		trust, err = r.check(ctx, of, options, r.verifyingLong, 0)
	}
	switch {
	case err == nil:
	case errors.Is(err, freespace.ErrLow):
		return nil, problem.HostAtCapacity.Errorf("%v, and a bundle needs room to be checked", freespace.ErrLow)
	case errors.Is(err, pipeline.ErrIncomplete):
		// Rows that are late or have expired say nothing against the record.
		trust = &glassboxv1.Trust{Verdict: "unchecked", Where: "ClickHouse", Why: escape.Line(err.Error()), CheckTime: timestamppb.Now()}
	case lost(err):
		trust = &glassboxv1.Trust{Verdict: "altered", Where: "the host's copy", Why: errDamaged.Error(), CheckTime: timestamppb.Now()}
	default:
		return nil, explain(err, of.id)
	}
	if len(options.Keys) == 0 && trust.GetWhy() == "" {
		trust.Why = "it ran on another host, whose key is not in this server's pipeline.hosts_file"
	}
	trust.KeysFromHost, trust.BundleSha256 = true, ""
	return &glassboxv1.VerifyRecordResponse{Trust: trust}, nil
}

// trusted asks no witnesses of another host, whose policy is not known here.
func (r *Review) trusted(of session) (options verify.Options, err error) {
	if of.elsewhere != "" {
		options.Keys, err = r.audit.pipeline.EnrolledKeys(of.elsewhere)
		return options, err
	}
	if options.Keys, err = r.hostKeys(); err == nil {
		options.Witnesses, err = r.audit.records.Witnesses()
	}
	return options, err
}

func (r *Review) hostKeys() ([]verify.Key, error) {
	return verify.ParseKeys([]byte(strings.Join(r.audit.records.PublicKeys(), "\n")))
}

// check fails with errLong past most bytes, unless that is 0.
func (r *Review) check(ctx context.Context, of session, options verify.Options, turn turns, most int64) (*glassboxv1.Trust, error) {
	done, err := turn.take(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	dir := r.audit.records.Dir()
	// With no name, it leaves nothing for an erasure to miss, even after a crash.
	file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		if file, err = os.CreateTemp(dir, ".bundle-"); err == nil {
			err = os.Remove(file.Name())
		}
	}
	if file != nil {
		defer file.Close()
	}
	if err != nil {
		return nil, err
	}
	to := &scratch{ctx: ctx, file: file, dir: dir, most: most}
	if of.elsewhere == "" {
		err = r.audit.records.WriteBundle(ctx, to, of.id)
	} else if err = r.audit.archive.WriteBundle(ctx, to, of.id); to.refusal == nil {
		err = r.audit.unreachable(ctx, err)
	}
	if err = cmp.Or(to.refusal, err); err != nil {
		return nil, err
	}
	return review.Check(to, to.size, options)
}

// scratch holds a bundle while it is checked, and leaves the disk's reserve to the ledger.
type scratch struct {
	ctx        context.Context //nolint:containedctx // the call's, for interfaces that take none
	file       *os.File
	dir        string
	size, most int64
	refusal    error
}

func (s *scratch) Write(p []byte) (int, error) {
	const step = 4 << 20
	before := s.size
	if s.size += int64(len(p)); s.most > 0 && s.size > s.most {
		s.refusal = errLong
	} else if s.refusal == nil && before/step != s.size/step {
		s.refusal = freespace.Check(s.dir)
	}
	if s.refusal != nil {
		return 0, s.refusal
	}
	return s.file.Write(p)
}

func (s *scratch) ReadAt(p []byte, offset int64) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.file.ReadAt(p, offset)
}
