package review

import (
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	pb "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestOnlyUploadsLeftAsTheyWereAreToldApart(t *testing.T) {
	const file = 0o100644
	s := &script{}
	s.spawn(2, 1, "sh")
	for _, name := range []string{"/in/same", "/edited", "/setuid", "/given"} {
		s.host(event.FileUpload, &pb.Detail{Body: &pb.Detail_Transfer{Transfer: &pb.Transfer{Path: []byte(name), Mode: file, Content: &pb.Content{Sha256: []byte{1}}}}})
	}
	s.file(2, event.FileChown, "/given")
	for _, c := range []*pb.DiskChange{
		{Path: []byte("/in"), Mode: folderType | 0o755},
		{Path: []byte("/in/same"), Mode: file, Sha256: []byte{1}},
		{Path: []byte("/edited"), Mode: file, Sha256: []byte{2}},
		{Path: []byte("/setuid"), Mode: file | 0o4000, Sha256: []byte{1}},
		{Path: []byte("/given"), Mode: file, Sha256: []byte{1}},
	} {
		c.Change = event.Created
		s.host(event.DiskChange, &pb.Detail{Body: &pb.Detail_DiskChange{DiskChange: c}})
	}
	s.disk(&pb.DiskScan{Occasion: "close"})
	o := must(s.session().Overview(t.Context()))
	wantItems(t, o.GetChanges(), "created /edited |  | 1", "created /given | last by sh (pid 102) | 1", "created /setuid |  | 1")
	wantItems(t, o.GetUploads(), "created /in/same |  | 1")
}
