package review

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const defaultBuckets, maxBuckets = 200, 2000

// Timeline counts the events that a filter picks, by lane and time.
func (s *Session) Timeline(ctx context.Context, request *glassboxv1.GetTimelineRequest) (*glassboxv1.GetTimelineResponse, error) {
	x, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	picked, err := s.pick(ctx, x, request.GetFilter())
	if err != nil {
		return nil, err
	}
	buckets := int(min(cmp.Or(request.GetBuckets(), defaultBuckets), maxBuckets))
	since, until := x.span(request.GetFilter())
	response := &glassboxv1.GetTimelineResponse{Since: timestamppb.New(time.Unix(0, since)), Until: timestamppb.New(time.Unix(0, until))}
	for _, lane := range lanes {
		response.Lanes = append(response.Lanes, &glassboxv1.LaneCounts{Lane: lane, Events: make([]uint32, buckets), Alerts: make([]uint32, buckets)})
	}
	byKind := make([]*glassboxv1.LaneCounts, len(x.kinds))
	for i, kind := range x.kinds {
		byKind[i] = response.Lanes[laneOf(kind)]
	}
	edges, bucket := divide(since, until, buckets), 0
	for seq := range picked.after(0) {
		// Time mostly stays in one bucket, but a clock can be set.
		if t := x.events.time[seq]; t < edges[bucket] || t >= edges[bucket+1] {
			after, _ := slices.BinarySearch(edges, t+1)
			bucket = after - 1
		}
		mark := x.events.mark[seq]
		lane := byKind[mark&^alertMark]
		lane.Events[bucket]++
		lane.Alerts[bucket] += uint32(mark / alertMark)
	}
	return response, nil
}

// span is a filter's period, with the session's own ends for those that it leaves open.
func (x *index) span(filter *glassboxv1.RowFilter) (since, until int64) {
	var first, last int64
	if x.size() > 0 {
		first, last = slices.Min(x.events.time), min(slices.Max(x.events.time), math.MaxInt64-1)
	}
	since, until = nanoseconds(filter.GetSince(), first), nanoseconds(filter.GetUntil(), last+1)
	if filter.GetSince() == nil {
		return min(since, until), until
	}
	return since, max(since, until)
}

// divide returns the first nanosecond of each of n equal parts, and then until.
func divide(since, until int64, n int) []int64 {
	edges := make([]int64, n+1)
	for i := range edges {
		high, low := bits.Mul64(uint64(until-since), uint64(i))
		offset, remainder := bits.Div64(high, low, uint64(n))
		edges[i] = since + int64(offset+min(remainder, 1))
	}
	return edges
}
