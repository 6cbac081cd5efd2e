package ledger

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/testwitness"
	"github.com/glassbox/glassbox/ledger/internal/witness"
	"github.com/glassbox/glassbox/ledger/verify"
)

// witnessed is a machine whose log stock witnesses know.
type witnessed struct {
	*Ledger
	t         *testing.T
	root      string
	witnesses []*testwitness.Witness
	policy    string
}

// newWitnessed starts the witnesses a, b and so on, of whom the policy needs some.
func newWitnessed(t *testing.T, needed string, count int) *witnessed {
	t.Parallel()
	m := &witnessed{t: t, root: t.TempDir()}
	names := strings.Fields("a b c")[:count]
	for _, name := range names {
		w := must(testwitness.Start(m.root, name))
		t.Cleanup(w.Close)
		m.witnesses, m.policy = append(m.witnesses, w), m.policy+w.Line()
	}
	m.policy += "group enough " + needed + " " + strings.Join(names, " ") + "\nquorum enough\n"
	check(t, m.reopen())
	for _, w := range m.witnesses {
		check(t, w.Enrol(m.PublicKeys()[0]))
	}
	m.set("")
	return m
}

func (m *witnessed) set(timestamps string) {
	check(m.t, m.setWitnesses(m.t.Context(), must(witness.NewSettings(m.policy, timestamps, time.Now()))))
}

// reopen leaves the closed ledger in place if it is refused.
func (m *witnessed) reopen() error {
	if m.Ledger != nil {
		check(m.t, m.Close())
	}
	l, err := openIn(m.t, m.root, durable.Disk{})
	if err == nil {
		m.Ledger = l
	}
	return err
}

func (m *witnessed) options() verify.Options {
	options := trusting(m.Ledger)
	options.Witnesses = must(verify.ParseWitnesses([]byte(m.policy)))
	return options
}

func (m *witnessed) until(what string, holds func(WitnessStatus) bool) WitnessStatus {
	m.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		status := must(m.AwaitWitnesses(m.t.Context()))
		if holds(status) {
			return status
		}
		if time.Since(began) > time.Minute {
			m.t.Fatalf("waited in vain until %s: %+v", what, status)
		}
	}
}

// settle waits for every party, so that no test depends on how long a bundle waits.
func (m *witnessed) settle() {
	m.t.Helper()
	check(m.t, m.logger.flush(m.t.Context()))
	m.until("all have signed", func(s WitnessStatus) bool {
		return !slices.ContainsFunc(s.Witnesses, func(p Progress) bool { return p.Signed < s.Size }) &&
			(s.Timestamps == nil || s.Timestamps.Signed == s.Size)
	})
}

// bundle records a session, and exports it once every party has signed.
func (m *witnessed) bundle() []byte {
	m.t.Helper()
	id := session(m.t, m.Ledger, 2).Stream
	m.settle()
	return export(m.t, m.Ledger, id)
}

// restore puts an old data folder back, on a machine that remembers nothing.
func (m *witnessed) restore(backup string) {
	check(m.t, m.Close())
	copyDir(m.t, backup, m.dir)
	check(m.t, os.RemoveAll(filepath.Join(m.root, "guard")))
}

func (m *witnessed) backUp() string {
	m.settle()
	check(m.t, m.Close())
	backup := m.t.TempDir()
	copyDir(m.t, m.dir, backup)
	check(m.t, m.reopen())
	return backup
}

// lineBy returns a signer's line on a bundle's checkpoint.
func lineBy(file []byte, name string) string {
	_, after, _ := strings.Cut(string(unzip(file)["checkpoint"]), "— "+name+" ")
	signature, _, _ := strings.Cut(after, "\n")
	return "— " + name + " " + signature + "\n"
}

func withLine(file []byte, name, instead string) []byte {
	m := unzip(file)
	m["checkpoint"] = []byte(strings.Replace(string(m["checkpoint"]), lineBy(file, name), instead, 1))
	return m.zip()
}

func vouchers(r verify.Report) string {
	var names []string
	for _, v := range r.Vouching.Vouchers {
		names = append(names, v.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}
