//go:build linux

package audit

import (
	"fmt"
	"sync"
	"testing"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// BenchmarkTenThousandSessions spends minutes on recording them.
func BenchmarkTenThousandSessions(b *testing.B) {
	r := newReviewer(b)
	var writers sync.WaitGroup
	for i := range 100 {
		writers.Go(func() {
			for j := range 100 {
				r.session("acme", job(fmt.Sprintf("job-%d-%d.", i, j), writes(50, 100)...)...)
			}
		})
	}
	writers.Wait()
	id := r.session("acme", job("last", writes(50, 100)...)...)
	page := func(r reviewer) { must(r.ListRecords(r.ctx, &glassboxv1.ListRecordsRequest{})) }
	activity := func(r reviewer) { must(r.GetActivity(r.ctx, &glassboxv1.GetActivityRequest{})) }
	activity(r)
	for name, do := range map[string]func(){
		"first page after a restart": func() { page(r.restarted()) },
		"reading every card":         func() { activity(r.restarted()) },
		"first page":                 func() { page(r) },
		"activity":                   func() { activity(r) },
		"search of all":              func() { r.cardsOf(`query: "job-0-0."`) },
		"verdict":                    func() { r.verdict(id) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				do()
			}
		})
	}
}
