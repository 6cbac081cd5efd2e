package sensitive

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyWholeComponentsMatch(t *testing.T) {
	list, err := New([]string{"/etc/shadow", " /srv//keys/ \r", ".ssh", "gh/hosts.yml", "/proc/*/environ"})
	if err != nil {
		t.Fatal(err)
	}
	const reader = 7
	for path, want := range map[string]bool{
		"/etc/shadow": true, "/etc/shadows": false, "/tmp/etc/shadow": false,
		"/srv/keys/a/b": true, "/srv/keys2": false,
		"/root/.ssh/id": true, "/.ssh": true, ".ssh": true, "/root/x.ssh/id": false, "/root/.sshd": false,
		"/root/.config/gh/hosts.yml": true, "/gh/other.yml": false,
		"/proc/8/environ": true, "/proc/8/task/9/environ": true, "/proc/7/environ": false, "/tmp/environ": false,
	} {
		if got := list.Covers([]byte(path), reader); got != want {
			t.Errorf("Covers(%q) = %v", path, got)
		}
	}
}

func TestEntriesThatCouldNeverMatchAreRefused(t *testing.T) {
	for _, entry := range []string{"", " ", "/", "..", "a\x00b", "~/.ssh", "*.pem", strings.Repeat("a", 256), strings.Repeat("/a", 2049)} {
		if _, err := New([]string{entry}); err == nil {
			t.Errorf("accepted %.20q", entry)
		}
	}
}

func TestTheLimitCountsDistinctEntries(t *testing.T) {
	var entries []string
	for i := range MaxEntries {
		entries = append(entries, fmt.Sprint(i), fmt.Sprint(i))
	}
	if _, err := New(entries); err != nil {
		t.Error(err)
	}
	if _, err := New(append(entries, "more")); err == nil {
		t.Error("accepted one entry too many")
	}
}
