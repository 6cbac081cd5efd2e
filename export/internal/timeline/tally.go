package timeline

import "fmt"

// maxTallied is how many different names a tally keeps.
const maxTallied = 24

// tally counts names in the order that they first came.
type tally struct {
	names  []string
	counts []uint64
	// others counts the names that found no room.
	others int
}

func (t *tally) add(name string) { t.addTimes(name, 1) }

// addTimes takes an event's count, where 0 means once.
func (t *tally) addTimes(name string, times uint64) {
	times = max(times, 1)
	name = shorten(name, 2*longest)
	for i := range t.names {
		if t.names[i] == name {
			t.counts[i] += times
			return
		}
	}
	if len(t.names) == maxTallied {
		t.others++
		return
	}
	t.names, t.counts = append(t.names, name), append(t.counts, times)
}

func (t *tally) items() []string {
	var items []string
	for i, name := range t.names {
		items = append(items, name+when(t.counts[i] > 1, " ×%d", t.counts[i]))
	}
	if t.others > 0 {
		items = append(items, fmt.Sprintf("and %d more", t.others))
	}
	return items
}

// first lists no more than n names.
func (t *tally) first(n int) string {
	return join(t.names[:min(n, len(t.names))]...) + when(len(t.names) > n, ", …")
}

func (t *tally) String() string { return join(t.items()...) }
