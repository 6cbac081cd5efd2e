// Package weblogin is how a browser gets at evidence, for `glassbox serve` and
// `glassbox view` alike. It builds on every platform.
//
// A login is two secrets, and a call needs both. One is an HttpOnly cookie,
// which no script can read. But a browser sends a cookie to every port of its
// host, and a workload may be behind one of those. So the other is a token that
// only the console's origin holds, and sends in a header.
//
// Logins are kept in memory, as hashes, and end with the process.
package weblogin

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Header carries a login's token.
const Header = "Glassbox-Login"

const (
	lifetime = 12 * time.Hour
	// Past either bound the oldest login ends, so nobody can crowd out another tenant.
	maxPerKey    = 32
	maxPerTenant = 1024
)

// Logins is safe for concurrent use.
type Logins struct {
	// cookieName is random, since servers on one host share a browser's cookies.
	cookieName string
	secure     bool

	mu    sync.Mutex
	begun uint64
	live  map[proof]entry
}

// proof is the hash of a login's two secrets.
type proof [sha256.Size]byte

func proofOf(cookie, token string) proof { return sha256.Sum256([]byte(cookie + "\n" + token)) }

type entry struct {
	*glassboxv1.Login
	number uint64
}

func (e entry) expired() bool { return !time.Now().Before(e.GetExpireTime().AsTime()) }

// New returns an empty set of logins, for a server that has TLS or not.
func New(overTLS bool) *Logins {
	return &Logins{cookieName: "glassbox-" + strings.ToLower(rand.Text()[:10]), secure: overTLS, live: map[proof]entry{}}
}

// Claimed says whether a request presents a login, good or not.
func Claimed(request http.Header) bool { return request.Get(Header) != "" }

// Find returns the login that a request proves, or nil. Whether its key still
// works is for the caller to check.
func (l *Logins) Find(request http.Header) *glassboxv1.Login {
	proofs := l.proofsIn(request)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range proofs {
		if found, ok := l.live[p]; ok && !found.expired() {
			return found.Login
		}
	}
	return nil
}

// proofsIn tries every cookie of our name, since a page on another port can add one.
func (l *Logins) proofsIn(request http.Header) (proofs []proof) {
	const longestToken = 64
	token := request.Get(Header)
	if len(token) > longestToken {
		return nil
	}
	for _, cookie := range (&http.Request{Header: request}).CookiesNamed(l.cookieName) {
		proofs = append(proofs, proofOf(cookie.Value, token))
	}
	return proofs
}

// begin shortens the login to its lifetime, and returns it with its secrets.
func (l *Logins) begin(who *glassboxv1.Login) (login *glassboxv1.Login, cookie, token string) {
	login, cookie, token = proto.CloneOf(who), rand.Text(), rand.Text()
	if latest := time.Now().Add(lifetime); login.GetExpireTime() == nil || login.GetExpireTime().AsTime().After(latest) {
		login.ExpireTime = timestamppb.New(latest)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.live, func(_ proof, e entry) bool { return e.expired() })
	l.makeRoom(maxPerKey, func(e entry) bool { return e.GetKeyId() == login.GetKeyId() })
	l.makeRoom(maxPerTenant, func(e entry) bool { return e.GetTenant() == login.GetTenant() })
	l.begun++
	l.live[proofOf(cookie, token)] = entry{login, l.begun}
	return login, cookie, token
}

func (l *Logins) makeRoom(limit int, counts func(entry) bool) {
	var numbers []uint64
	for _, e := range l.live {
		if counts(e) {
			numbers = append(numbers, e.number)
		}
	}
	if len(numbers) >= limit {
		oldest := slices.Min(numbers)
		maps.DeleteFunc(l.live, func(_ proof, e entry) bool { return e.number == oldest })
	}
}

func (l *Logins) end(request http.Header) {
	proofs := l.proofsIn(request)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range proofs {
		delete(l.live, p)
	}
}
