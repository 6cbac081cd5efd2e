package ledger

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glassbox/glassbox/internal/durable"
	"github.com/glassbox/glassbox/internal/testwitness"
	"github.com/glassbox/glassbox/ledger/internal/stamp"
	"github.com/glassbox/glassbox/ledger/verify"
)

func signatureOf(line string) []byte {
	return must(base64.StdEncoding.DecodeString(strings.Fields(line)[2]))
}

func flipped(line string, at int) string {
	signature := signatureOf(line)
	signature[at] ^= 1
	return fmt.Sprintf("— %s %s\n", strings.Fields(line)[1], base64.StdEncoding.EncodeToString(signature))
}

func TestOnlyGenuineCosignaturesMakeAQuorum(t *testing.T) {
	began := time.Now().Truncate(time.Second)
	m := newWitnessed(t, "2", 3)
	earlier, file := m.bundle(), m.bundle()
	r := expect(t, file, m.options(), verify.Intact, "")
	if by := r.Vouching.ExistedBy; vouchers(r) != "a b c" || by.Before(began) || by.After(time.Now()) {
		t.Errorf("vouching: %+v", r.Vouching)
	}
	if r := expect(t, file, trusting(m.Ledger), verify.Intact, ""); vouchers(r) != "" || !r.Vouching.ExistedBy.IsZero() {
		t.Errorf("with no policy, the bundle's own word was taken: %+v", r.Vouching)
	}

	two := withLine(file, "a.example", "")
	expect(t, two, m.options(), verify.Intact, "")
	one := withLine(two, "b.example", "")
	if r := expect(t, one, m.options(), verify.Incomplete, "lacks 1 more in enough (a, b)"); !r.Vouching.ExistedBy.IsZero() {
		t.Error("too few witnesses dated the record")
	}
	c := lineBy(file, "c.example")
	expect(t, withLine(one, "c.example", c+c), m.options(), verify.Altered, "repeats")
	expect(t, withLine(one, "c.example", c+strings.Replace(c, "c.example", "b.example", 1)), m.options(), verify.Incomplete, "quorum")
	for _, forged := range []string{flipped(c, 11), flipped(c, 40), lineBy(earlier, "c.example"), c + lineBy(earlier, "c.example")} {
		expect(t, withLine(file, "c.example", forged), m.options(), verify.Altered, "witness c that is forged")
	}

	m.policy = "log other.example+00000000+AA==\n" + m.policy
	expect(t, file, m.options(), verify.Incomplete, "do not name this log")
}

func TestAStalledWitnessHoldsUpNeitherSealsNorTheOthers(t *testing.T) {
	m := newWitnessed(t, "any", 2)
	m.settle()
	asked, left := make(chan struct{}, 100), make(chan struct{}, 100)
	m.witnesses[0].Replace(func(to http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		testwitness.Stalled(to, r)
		left <- struct{}{}
	})
	session(t, m.Ledger, 1)
	<-asked
	id := session(t, m.Ledger, 1, 1).Stream
	if len(left) > 0 {
		t.Error("the session was signed only after the witness had been given up")
	}
	m.until("the other has signed", func(s WitnessStatus) bool { return s.Witnessed == s.Size && s.Lag == 0 })
	if got := vouchers(expect(t, export(t, m.Ledger, id), m.options(), verify.Intact, "")); got != "b" {
		t.Errorf("vouched for by %q", got)
	}
}

func TestLagGrowsDuringAnOutageAndEndsWithIt(t *testing.T) {
	m := newWitnessed(t, "all", 2)
	m.settle()
	m.witnesses[1].Replace(testwitness.Down)
	id := session(t, m.Ledger, 1).Stream
	first := m.until("b has failed", func(s WitnessStatus) bool {
		return s.Witnesses[0].Signed == s.Size && strings.Contains(s.Witnesses[1].Failure, "503")
	})
	session(t, m.Ledger, 1)
	if then := must(m.WitnessStatus()); first.Lag <= 0 || then.Lag <= first.Lag || then.Fork != nil {
		t.Errorf("first %+v, then %+v", first, then)
	}
	check(t, m.reopen())
	expect(t, export(t, m.Ledger, id), m.options(), verify.Incomplete, "lacks 1 more in enough (b)")

	m.witnesses[1].Replace(nil)
	m.until("the lag is gone", func(s WitnessStatus) bool { return s.Lag == 0 && s.Witnesses[1].Failure == "" })
	expect(t, export(t, m.Ledger, id), m.options(), verify.Intact, "")
}

func TestAnAnswerThatIsNoCosignatureIsNeverKept(t *testing.T) {
	m := newWitnessed(t, "all", 1)
	stale := lineBy(m.bundle(), "a.example")
	m.witnesses[0].Replace(testwitness.Down)
	id := session(t, m.Ledger, 1).Stream
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirection was followed") }))
	defer elsewhere.Close()
	for _, answer := range []struct {
		status     int
		body, said string
	}{
		{http.StatusOK, stale, "no cosignature"},
		{http.StatusOK, strings.Repeat("x", 1<<20), "larger than"},
		{http.StatusTemporaryRedirect, "", "307"},
		{http.StatusConflict, "-1", "409"},
	} {
		m.witnesses[0].Replace(func(to http.ResponseWriter, _ *http.Request) {
			to.Header().Set("Location", elsewhere.URL)
			to.WriteHeader(answer.status)
			_, _ = io.WriteString(to, answer.body)
		})
		if s := m.until(answer.said, func(s WitnessStatus) bool { return strings.Contains(s.Witnesses[0].Failure, answer.said) }); s.Fork != nil {
			t.Errorf("%s: %v", answer.said, s.Fork)
		}
	}
	expect(t, export(t, m.Ledger, id), m.options(), verify.Incomplete, "quorum is not met")
}

// refused expects the machine to find itself a fork: as it opens or, if the witness is slow, soon after.
func (m *witnessed) refused(grounds string) {
	m.t.Helper()
	err := m.reopen()
	if err == nil {
		m.until("the witness objects", func(s WitnessStatus) bool { return s.Fork != nil })
		err = m.reopen()
	}
	if !errors.Is(err, ErrFork) || !strings.Contains(err.Error(), grounds) {
		m.t.Fatalf("got %v, want a fork: %s", err, grounds)
	}
}

func TestARestoredFolderWithNoGuardIsCaughtByTheWitness(t *testing.T) {
	m := newWitnessed(t, "all", 1)
	backup := m.backUp()
	m.bundle()
	newest := m.backUp()
	m.restore(backup)
	m.refused("entries, and this log has")

	m.restore(newest)
	check(t, m.reopen())
	expect(t, m.bundle(), m.options(), verify.Intact, "")
}

func TestAForkThatGrewWhileTheWitnessWasAwayIsNeverCosigned(t *testing.T) {
	for name, groups := range map[string][]int{"as long": {2}, "longer": {1, 1, 1, 1}} {
		t.Run(name, func(t *testing.T) {
			m := newWitnessed(t, "all", 1)
			backup := m.backUp()
			m.bundle()
			m.restore(backup)
			m.witnesses[0].Replace(testwitness.Down)
			check(t, m.reopen())
			id := session(t, m.Ledger, groups...).Stream
			check(t, m.Close())
			m.witnesses[0].Replace(nil)
			m.refused("witness a")
			expect(t, export(t, must(OpenReadOnly(m.dir)), id), m.options(), verify.Incomplete, "quorum is not met")
		})
	}
}

func TestAWitnessThatTheQuorumDoesNotNeedCannotStopTheHost(t *testing.T) {
	m := newWitnessed(t, "any", 2)
	m.witnesses[0].Replace(func(to http.ResponseWriter, _ *http.Request) { http.Error(to, "999999", http.StatusConflict) })
	m.until("a objects", func(s WitnessStatus) bool { return strings.Contains(s.Witnesses[0].Failure, "999999 entries") })
	check(t, m.reopen())
}

func TestOneWitnessStopsTheHostByShowingItsOtherCheckpoint(t *testing.T) {
	m := newWitnessed(t, "any", 2)
	backup := m.backUp()
	m.bundle()
	other := must(m.Checkpoint())
	m.restore(backup)
	m.witnesses[1].Replace(testwitness.Down)
	m.witnesses[0].Replace(func(to http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			to.WriteHeader(http.StatusUnprocessableEntity)
		}
		_, _ = to.Write(other)
	})
	m.refused("a witness was shown")
}

func TestProcessesThatShareAFolderShareItsWitnesses(t *testing.T) {
	m := newWitnessed(t, "all", 2)
	var running sync.WaitGroup
	for range 3 {
		l := must(openIn(t, m.root, durable.Disk{}))
		running.Go(func() {
			for range 4 {
				session(t, l, 1)
				if s := must(l.WitnessStatus()); s.Fork != nil {
					t.Error(s.Fork)
				}
			}
		})
	}
	running.Wait()
	expect(t, m.bundle(), m.options(), verify.Intact, "")

	check(t, os.WriteFile(m.path(witnessFolder, "cosigned"), []byte("torn"), 0o600))
	expect(t, m.bundle(), m.options(), verify.Intact, "")
}

func TestATimestampCountsOnlyFromATrustedAuthorityAndForItsCheckpoint(t *testing.T) {
	m := newWitnessed(t, "all", 1)
	clock, stranger := must(testwitness.StartAuthority(t.TempDir())), must(testwitness.StartAuthority(t.TempDir()))
	t.Cleanup(clock.Close)
	t.Cleanup(stranger.Close)
	began := time.Now().Truncate(time.Second)
	m.set(clock.URL)
	earlier, file := m.bundle(), m.bundle()

	options := m.options()
	options.Authorities = must(verify.ParseAuthorities(must(os.ReadFile(clock.Root))))
	r := expect(t, file, options, verify.Intact, "")
	if by := r.Vouching.ExistedBy; vouchers(r) != "CN=clock.example a" || !by.After(began) || by.After(time.Now().Add(time.Second)) {
		t.Errorf("vouching: %+v", r.Vouching)
	}
	line := lineBy(file, stamp.Name)
	token := signatureOf(line)[4:]
	stated := r.Vouching.Vouchers[1].Time.Add(-time.Second).UTC().Format("20060102150405Z")
	backdated := stamp.Line(bytes.Replace(token, []byte(stated), []byte("20200101000000Z"), 1))
	expect(t, withLine(file, stamp.Name, ""), options, verify.Incomplete, "no timestamp")
	expect(t, withLine(file, stamp.Name, lineBy(earlier, stamp.Name)), options, verify.Altered, "for another checkpoint")
	expect(t, withLine(file, stamp.Name, backdated), options, verify.Altered, "changed after it was signed")
	expect(t, withLine(file, stamp.Name, flipped(line, len(token)+3)), options, verify.Altered, "changed after it was signed")
	options.Authorities = must(verify.ParseAuthorities(must(os.ReadFile(stranger.Root))))
	expect(t, file, options, verify.Incomplete, "not by a trusted authority")

	// The token is a standard one, over the checkpoint's text.
	text, _, _ := bytes.Cut(unzip(file)["checkpoint"], []byte("\n\n"))
	check(t, os.WriteFile(filepath.Join(m.root, "text"), append(text, '\n'), 0o600))
	check(t, os.WriteFile(filepath.Join(m.root, "token"), token, 0o600))
	openssl := exec.CommandContext(t.Context(), "openssl", "ts", "-verify", "-data", "text", "-token_in", "-in", "token", "-CAfile", clock.Root)
	openssl.Dir = m.root
	if said, err := openssl.CombinedOutput(); err != nil {
		t.Errorf("openssl: %v\n%s", err, said)
	}
}
