package examine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// hear takes lines such as "rename /a /b". A path with no slash was cut.
func hear(e *Examiner, story string) {
	for line := range strings.SplitSeq(story, ";") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		action, taken := &glassboxv1.FileAction{}, words[0] == "exchange" || words[0] == "replace"
		for i, target := range []**glassboxv1.File{&action.File, &action.Destination}[:len(words)-1] {
			*target = &glassboxv1.File{Path: []byte(words[i+1]), PathCut: !strings.HasPrefix(words[i+1], "/")}
		}
		if taken {
			words[0], action.Via, action.Destination.Inode = "rename", words[0], 1
		}
		e.Hear(event.Observation{Kind: "file." + words[0], Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_File{File: action}}})
	}
}

func accused(e *Examiner, change string) bool {
	words := strings.Fields(change)
	return e.Change(&glassboxv1.DiskChange{Change: words[0], Path: []byte(words[1]), Differs: words[2:]}) != nil
}

func TestOnlyWhatNoEventExplainsIsAFinding(t *testing.T) {
	for _, c := range []struct{ story, explained, unexplained string }{
		{"", "changed /etc/a mode", "changed /etc/a content"},
		{"create /d; create /d/a", "created /d/a", "created /d/b"},
		{"read /a; chmod /a; chown /a", "changed /a owner mode", "changed /a owner content"},
		{"chown /b", "changed /b owner", "changed /a owner"},
		{"delete /a; write /b", "deleted /a", "deleted /b"},
		{"delete /a", "deleted /a", "created /a"},
		{"create /d; create /d/a; rename /d /e; rename /e /f", "created /f/a", "created /f/b"},
		{"create /d; create /d/s; create /d/s/a; rename /d /e; rename /e/s /f", "created /f/a", "created /f/s"},
		{"create /d; create /d/a; create /e; exchange /e /d", "created /e/a", "created /f"},
		{"rename /usr/doc /x", "created /x/of/template", "created /usr/new"},
		{"rename /usr/doc /x", "deleted /usr/doc/of/template", "deleted /usr/other"},
		{"link /etc/a /b; write /b", "changed /etc/a content", "changed /etc/b content"},
		{"create /d; create leaf; rename /d /e", "created /e/deep/down", "created /d/other"},
		{"create leaf", "created /" + strings.Repeat("d/", 2100) + "x", "created /short"},
	} {
		e := New(false)
		hear(e, c.story)
		if accused(e, c.explained) || !accused(e, c.unexplained) {
			t.Errorf("after %q, want a finding for %.40q and none for %.40q", c.story, c.unexplained, c.explained)
		}
	}
}

// A model file system does random things, some of which fail after they are reported.
func TestAnHonestGuestIsNeverAccused(t *testing.T) {
	const folder = 0
	random := rand.New(rand.NewPCG(6, 1))
	pick := func() (path string) {
		for range 1 + random.IntN(3) {
			path += "/" + string(rune('a'+random.IntN(3)))
		}
		return path
	}
	template := map[string]int{"": folder, "/a": folder, "/a/a": folder, "/a/a/a": 1, "/a/b": 2, "/b": folder, "/b/a": 3}
	for range 3000 {
		disk, story := maps.Clone(template), ""
		below := func(path string) []string {
			return slices.DeleteFunc(slices.Collect(maps.Keys(disk)), func(p string) bool { return !strings.HasPrefix(p, path+"/") })
		}
		placed := func(path string) bool {
			kind, exists := disk[path[:len(path)-2]]
			return exists && kind == folder
		}
		for step := range 60 {
			path, to, works := pick(), pick(), random.IntN(8) > 0
			kind, exists := disk[path]
			switch action := random.IntN(4); {
			case !placed(path):
			case !exists:
				if story += ";create " + path; works {
					disk[path] = random.IntN(2) * (10 + step)
				}
			case action == 0 && kind != folder:
				story, disk[path] = story+";write "+path, 100+step
			case action == 1:
				if story += ";delete " + path; works && len(below(path)) == 0 {
					delete(disk, path)
				}
			case placed(to) && !strings.HasPrefix(to+"/", path+"/"):
				verb := ";rename "
				if _, taken := disk[to]; taken {
					verb = ";replace "
				}
				if story += verb + path + " " + to; works && len(below(to)) == 0 {
					for _, p := range append(below(path), path) {
						disk[to+p[len(path):]] = disk[p]
						delete(disk, p)
					}
				}
			}
		}
		e := New(false)
		hear(e, story)
		for _, path := range slices.Concat(slices.Collect(maps.Keys(disk)), slices.Collect(maps.Keys(template))) {
			now, is := disk[path]
			before, was := template[path]
			if !is && accused(e, "deleted "+path) || !was && accused(e, "created "+path) || is && was && now != before && accused(e, "changed "+path+" content") {
				t.Fatalf("%s is held against %s", path, story)
			}
		}
	}
}

func TestOnlyAChrootThatPolicyAllowsExcusesFiles(t *testing.T) {
	for _, c := range []struct {
		outcome           string
		allowed, examined bool
	}{{event.Denied, true, true}, {event.Attempt, false, true}, {event.Attempt, true, false}} {
		e, coverage := New(c.allowed), &glassboxv1.Coverage{Missing: map[string]string{}}
		e.Hear(event.Observation{Kind: event.Guard, Outcome: c.outcome, Detail: &glassboxv1.Detail{
			Body: &glassboxv1.Detail_Guarded{Guarded: &glassboxv1.GuardedAction{Action: "chroot"}},
		}})
		e.Cover(coverage)
		if accused(e, "created /a") != c.examined || slices.Contains(coverage.Examined, Files) != c.examined || (len(coverage.Missing) == 0) != c.examined {
			t.Errorf("%+v: %v", c, coverage)
		}
	}
}

func TestTangledRenamesAreDeclaredInsteadOfFollowed(t *testing.T) {
	e, coverage := New(false), &glassboxv1.Coverage{Missing: map[string]string{}}
	deep := strings.Repeat("/d", 100)
	for i := range 500 {
		hear(e, fmt.Sprintf("create /%d%s/x; rename /%d /all", i, deep, i))
	}
	for range 100 {
		hear(e, "rename /all"+deep+"/x /y")
	}
	if e.Cover(coverage); !strings.Contains(coverage.Missing["examining files"], "tangled") || accused(e, "created /a") {
		t.Error(coverage)
	}
}

func TestAFloodOfFindingsIsCounted(t *testing.T) {
	e, findings := New(false), 0
	for port := range named + 7 {
		findings += len(e.Unclaimed(netip.MustParseAddrPort(fmt.Sprint("192.0.2.1:", port))))
	}
	if rest := e.Rest(event.FindingUnreportedConnection); findings != named || rest[0].Detail.GetFinding().GetCount() != 7 || e.Rest(event.FindingUnreportedFile) != nil {
		t.Errorf("%d findings, and then %v", findings, rest)
	}
}
