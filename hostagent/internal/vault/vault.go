// Package vault holds one session's secrets, in memory only. It lends a value
// to the hosts that it is bound to, and says what to mask everywhere else.
package vault

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	maxSecrets    = 64
	maxValueBytes = 16 << 10
	// maxMaskedBytes bounds the values that rotation leaves to be masked.
	maxMaskedBytes = 256 << 10

	// PlaceholderPrefix begins every placeholder.
	PlaceholderPrefix = "glassbox_placeholder_"
)

// Why a secret ended. These are stored for good.
const (
	Expired       = "expired"
	Deleted       = "deleted"
	SessionClosed = "session_closed"
)

// ErrSecret is a secret that cannot be set or used. Its text never holds a value.
var ErrSecret = errors.New("secret")

// Vault is safe for concurrent use.
type Vault struct {
	ended func(name, reason string)
	masks atomic.Pointer[masks]

	mu      sync.Mutex
	secrets map[string]*secret
	// everBound are hosts that may know a value, and so could send it back.
	everBound   map[netpolicy.Hosts]bool
	masked      map[string]bool
	maskedBytes int
}

type masks struct{ named, placeholders, asterisks *mask.Set }

type secret struct {
	placeholder string
	// value is empty once it has ended.
	value  string
	hosts  []netpolicy.Hosts
	expiry *time.Timer
	// given is how it was set, and since when.
	given *glassboxv1.Secret
	since time.Time
}

// New masks patterns too. ended is called as each secret ends, and must not call back.
func New(patterns *mask.Set, ended func(name, reason string)) *Vault {
	v := &Vault{ended: ended, secrets: map[string]*secret{}, everBound: map[netpolicy.Hosts]bool{}, masked: map[string]bool{}}
	v.masks.Store(&masks{named: patterns})
	return v
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func parse(given *glassboxv1.Secret) (*secret, error) {
	name, s := given.GetName(), &secret{value: given.GetValue(), given: given, since: time.Now()}
	switch size := len(strings.TrimSpace(s.value)); {
	case !variableName.MatchString(name):
		return nil, fmt.Errorf("%w: its name must be a variable's, such as API_TOKEN", ErrSecret)
	case size < mask.MinBytes || len(s.value) > maxValueBytes:
		return nil, fmt.Errorf("%w %s: its value must be %d to %d bytes; a shorter one cannot be masked", ErrSecret, name, mask.MinBytes, maxValueBytes)
	case len(given.GetHosts()) > 0 && !httpguts.ValidHeaderFieldValue(strings.TrimSpace(s.value)):
		return nil, fmt.Errorf("%w %s: its value has a line break or control character, which no header can carry; bind no host, and inject it", ErrSecret, name)
	}
	for _, text := range given.GetHosts() {
		hosts, err := netpolicy.ParseHosts(text)
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrSecret, name, err)
		}
		s.hosts = append(s.hosts, hosts)
	}
	return s, nil
}

// Check says why a new vault would refuse these, or else what it would mask.
func Check(secrets []*glassboxv1.Secret) (*mask.Set, error) {
	trial := New(nil, func(string, string) {})
	defer trial.Close()
	for i, given := range secrets {
		if slices.ContainsFunc(secrets[:i], func(s *glassboxv1.Secret) bool { return s.GetName() == given.GetName() }) {
			return nil, fmt.Errorf("%w %s: it is given twice; list all its hosts in one", ErrSecret, given.GetName())
		}
		if _, err := trial.Set(given, func() error { return nil }); err != nil {
			return nil, err
		}
	}
	return trial.Mask(), nil
}

// Set adds or replaces a secret, and returns its placeholder. It calls record
// once the value is masked, and before it can be used.
func (v *Vault) Set(given *glassboxv1.Secret, record func() error) (string, error) {
	s, err := parse(given)
	if err != nil {
		return "", err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	name, earlier := given.GetName(), v.secrets[given.GetName()]
	if s.placeholder = PlaceholderPrefix + strings.ToLower(rand.Text()); earlier != nil {
		s.placeholder = earlier.placeholder
	} else if len(v.secrets) >= maxSecrets {
		return "", fmt.Errorf("%w %s: a session has at most %d", ErrSecret, name, maxSecrets)
	}
	if err := v.startMasking(name, s); err != nil {
		return "", err
	}
	if err := record(); err != nil {
		return "", err
	}
	if earlier != nil && earlier.expiry != nil {
		earlier.expiry.Stop()
	}
	v.secrets[name] = s
	for _, hosts := range s.hosts {
		v.everBound[hosts] = true
	}
	if lifetime := given.GetLifetime(); lifetime != nil {
		s.expiry = time.AfterFunc(lifetime.AsDuration(), func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			if v.secrets[name] == s {
				v.end(name, Expired)
			}
		})
	}
	return s.placeholder, nil
}

func (v *Vault) startMasking(name string, s *secret) error {
	if v.masked[s.value] {
		return nil
	}
	if v.maskedBytes+len(s.value) > maxMaskedBytes {
		return fmt.Errorf("%w %s: a session's values, old ones too, may add up to %d bytes", ErrSecret, name, maxMaskedBytes)
	}
	v.masked[s.value], v.maskedBytes = true, v.maskedBytes+len(s.value)
	now := v.masks.Load()
	v.masks.Store(&masks{now.named.With(s.value, "[masked:"+name+"]"), now.placeholders.With(s.value, s.placeholder), now.asterisks.With(s.value, "")})
	return nil
}

func (v *Vault) end(name, reason string) {
	s := v.secrets[name]
	if s.value == "" {
		return
	}
	if s.value, s.given = "", nil; s.expiry != nil {
		s.expiry.Stop()
	}
	v.ended(name, reason)
}

// Delete ends a secret. Doing so again is no error.
func (v *Vault) Delete(name string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.secrets[name] == nil {
		return fmt.Errorf("%w %s: the session has none of that name", ErrSecret, name)
	}
	v.end(name, Deleted)
	return nil
}

// Close ends every secret. Masking goes on, for output that is still on its way.
func (v *Vault) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(v.secrets)) {
		v.end(name, SessionClosed)
	}
}

// Placeholders lists NAME=PLACEHOLDER for each secret that has not ended.
func (v *Vault) Placeholders() (variables []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(v.secrets)) {
		if s := v.secrets[name]; s.value != "" {
			variables = append(variables, name+"="+s.placeholder)
		}
	}
	return variables
}

// Value is for injection.
func (v *Vault) Value(name string) (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.secrets[name]
	switch {
	case s == nil:
		return "", fmt.Errorf("%w %s: the session has none of that name to inject", ErrSecret, name)
	case s.value == "":
		return "", fmt.Errorf("%w %s: it has expired or been deleted", ErrSecret, name)
	}
	return s.value, nil
}

// Mask is what must not show in output, errors or events.
func (v *Vault) Mask() *mask.Set { return v.masks.Load().named }

// Binds reports whether a secret is, or ever was, bound to t.
func (v *Vault) Binds(t netpolicy.Target) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for hosts := range v.everBound {
		if hosts.Match(t) {
			return true
		}
	}
	return false
}
