//go:build linux

package hostagent

import (
	"context"
	"net/netip"
	"slices"

	"github.com/glassbox/glassbox/hostagent/internal/examine"
	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// owner asks the guest whose a socket is. A TCP connection that is nobody's is a finding.
func (s *Session) owner(ctx context.Context, localPort uint16, remote netip.AddrPort) *glassboxv1.Process {
	process, sure := s.sensor.Owner(ctx, localPort, remote)
	switch {
	case process != nil || !remote.IsValid():
	case sure:
		_ = s.record.append(event.SourceGateway, s.sink.examiner.Unclaimed(remote)...) // the owner sees a ledger fail
	case ctx.Err() == nil:
		s.sink.examiner.Excuse(examine.Connections, "the host could not tell whose one of them was")
	}
	return process
}

// examineDisk reads the disk, and holds it against the guest's account if that is whole.
func (s *Session) examineDisk(ctx context.Context) {
	examiner := s.sink.examiner
	if s.sensor == nil || failed(s.summary.GetReason()) || !s.sensor.Coverage().GetDrained() {
		examiner.Excuse(examine.Files, "the guest did not hand over its last records")
	}
	s.holdDiskAgainstAccount(ctx)
}

func (s *Session) holdDiskAgainstAccount(ctx context.Context) {
	examiner := s.sink.examiner
	var findings []event.Observation
	hold := func(change *glassboxv1.DiskChange) { findings = append(findings, examiner.Change(change)...) }
	s.readDisk(ctx, hold)
	s.readVolumes(ctx, hold)
	_ = s.record.append(event.SourceDisk, append(findings, examiner.Rest(event.FindingUnreportedFile)...)...)
	_ = s.record.append(event.SourceGateway, examiner.Rest(event.FindingUnreportedConnection)...)
}

func (s *Session) coverExamination(coverage *glassboxv1.Coverage) {
	if !slices.Contains(coverage.GetSensors(), event.SourceDisk) || coverage.GetMissing()[event.SourceDisk] != "" {
		s.sink.examiner.Excuse(examine.Files, "the disk was not read to its end")
	}
	s.sink.examiner.Cover(coverage)
}
