//go:build linux

package disk

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/mask"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestTheUpperLayerIsReadAsOverlayfsWould(t *testing.T) {
	t.Parallel()
	const opaque, redirect = " " + opaqueAttribute + " ", " " + redirectAttribute + " "
	for name, c := range map[string]struct {
		upper          tree
		commands, want string
	}{
		"nothing":             {},
		"copied up unchanged": {upper: tree{"etc/": "", "etc/hosts": "hosts", "etc/link": "->hosts"}},
		"same size":           {tree{"etc/": "", "etc/hosts": "HOSTS", "etc/link": "->HOSTS"}, "", "changed /etc/hosts content;changed /etc/link content"},
		"mode and owner": {
			tree{"etc/": "", "etc/hosts": "hosts"},
			"sif etc/hosts mode 0104755;sif etc gid 4321", "changed /etc owner;changed /etc/hosts mode",
		},
		"whiteouts": {
			tree{"etc/": ""},
			"mknod usr c 0 0;mknod never c 0 0;cd etc;mknod motd c 0 0",
			"deleted /etc/motd;deleted /usr;deleted /usr/doc;deleted /usr/doc/a;deleted /usr/doc/b",
		},
		"a device is no whiteout": {nil, "mknod null c 1 3;mknod pipe p", "created /null;created /pipe"},
		"opaque": {
			tree{"usr/": "", "usr/doc/": "", "usr/doc/a": "a"}, "ea_set usr" + opaque + "y", "deleted /usr/doc/b",
		},
		"an attribute that only looks opaque": {tree{"usr/": ""}, `ea_set usr "user. ` + opaque + `(1)" y`, ""},
		"renamed beside itself": {
			tree{"usr/": "", "usr/new/": ""},
			"ea_set usr/new" + redirect + "doc;cd usr;mknod doc c 0 0;cd new;mknod a c 0 0",
			"deleted /usr/doc;deleted /usr/doc/a;deleted /usr/doc/b;created /usr/new;created /usr/new/b",
		},
		"renamed over another": {
			tree{"etc/": ""},
			"ea_set etc" + redirect + "/usr/doc", "created /etc/a;created /etc/b;deleted /etc/hosts;deleted /etc/link;deleted /etc/motd",
		},
		"types swapped": {
			tree{"etc/": "", "etc/motd/": "", "etc/motd/x": "", "usr/": "", "usr/doc": "->/etc"},
			"", "changed /etc/motd type mode;created /etc/motd/x;changed /usr/doc type mode;deleted /usr/doc/a;deleted /usr/doc/b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			split := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ';' }) }
			readDisk(t, c.upper, split(c.commands)...).whole().lists(split(c.want)...)
		})
	}
}

func TestWhatTheTemplatesOwnDiskHoldsIsNoChange(t *testing.T) {
	t.Parallel()
	reading := readingOf(t, diskOf(t, tree{"etc/": "", "etc/hosts": "hosts", "same": "1"}))
	reading.Template = diskOf(t, tree{"etc/": "", "etc/hosts": "booted", "same": "1", "gone": "2"})
	readWithin(t, reading, usual).whole().lists("changed /etc/hosts content", "deleted /gone").holds("/etc/hosts", "hosts").holds("/gone", "2")
}

func TestAChangeHasTheFilesFacts(t *testing.T) {
	t.Parallel()
	large, far := strings.Repeat("0123456789", 30_000), strings.Repeat("far/", 30)
	r := readDisk(t, tree{"empty": "", "large": large, "sparse": "start", "near": "->a\"\nb", "far": "->" + far},
		"ln large again", "sif sparse size 3000000", "sif empty mode 0104711",
		fmt.Sprint("sif empty uid ", guestwire.IDBase+1000), fmt.Sprint("sif empty gid ", guestwire.IDBase)).whole()
	r.holds("/empty", "").holds("/large", large).holds("/again", large).holds("/sparse", "start"+string(make([]byte, 3_000_000-5)))
	if c := r.changes["/empty"]; c.GetMode() != 0o104711 || c.GetUid() != 1000 || c.GetGid() != 0 {
		t.Errorf("got %v", c)
	}
	if string(r.changes["/near"].GetSymlinkTarget()) != "a\"\nb" || string(r.changes["/far"].GetSymlinkTarget()) != far {
		t.Errorf("got %v and %v", r.changes["/near"], r.changes["/far"])
	}
}

func TestNoNameOrContentPassesForTheReadersOwnWords(t *testing.T) {
	t.Parallel()
	upper := tree{}
	for _, name := range []string{"\n", "\n\n", " ", "\xff\xfe", "<2>", "-l", "a\ndebugfs: cat <12>\n", "\x1b[2J", `"%s%n`, strings.Repeat("n", 255)} {
		upper[name] = "debugfs: ls -p <2>\n/12/100644/0/0/" + name + "/1/\n\n# \n"
	}
	var want []string
	r := readDisk(t, upper).whole()
	for _, name := range slices.Sorted(maps.Keys(upper)) {
		want = append(want, "created /"+name)
		r.holds("/"+name, upper[name])
	}
	r.lists(want...)
}

func TestKeptContentsAreBoundedAndMasked(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery"
	padding := strings.Repeat("x", chunkBytes-5)
	reading := readingOf(t, diskOf(t, tree{
		"job/": "", "job/a": padding + secret + "!", "job/big": padding + padding, "job/small": "small", "jobless": "other",
	}))
	reading.Evidence = &glassboxv1.EvidencePolicy{Keep: []string{"/job"}, MaxKeepBytes: 2 * chunkBytes}
	reading.Mask = (*mask.Set)(nil).With(secret, "[secret]")
	r := readWithin(t, reading, usual).whole().holds("/job/a", padding+secret+"!").holds("/job/big", padding+padding)
	kept, masked := map[string]string{}, map[string]bool{}
	for _, seen := range r.events {
		if part := seen.Detail.GetDiskContent(); seen.Kind == event.DiskContent {
			name := string(part.GetPath())
			if part.GetOffset() != uint64(len(kept[name])) || len(part.GetData()) > chunkBytes || !r.changes[name].GetKept() {
				t.Errorf("%d bytes of %s at %d", len(part.GetData()), name, part.GetOffset())
			}
			kept[name], masked[name] = kept[name]+string(part.GetData()), seen.Detail.GetMasked()
		}
	}
	if !maps.Equal(kept, tree{"/job/a": padding + "[secret]!", "/job/small": "small"}) || !masked["/job/a"] || masked["/job/small"] {
		t.Errorf("kept %.20q, masked %v", kept, masked)
	}
	if big := r.changes["/job/big"]; big.GetKept() || !strings.Contains(big.GetMessage(), "max_keep_bytes") {
		t.Errorf("got %v", big)
	}
}
