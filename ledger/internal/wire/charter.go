package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/glassbox/glassbox/ledger/record"
)

// Role says what a stream is for.
type Role uint8

// The roles. Their numbers are stored.
const (
	// Session holds what one session did.
	Session Role = 1 + iota
	// Tenant holds a tenant's control actions, and lists its sessions.
	Tenant
	// Annex holds what was later done to another stream's record.
	Annex
	// Host holds what concerns no one tenant, such as a change of keys.
	Host
)

const (
	fixedCharter = 1 + 1 + 16 + 16 + 8 + 32
	maxName      = 255
	// MaxCharter is the length of the longest encoded charter.
	MaxCharter = fixedCharter + 2*(1+maxName)
)

// Charter says whose a stream is. Its hash starts the stream's chain.
type Charter struct {
	Role   Role
	Stream record.StreamID
	// Parent is the stream that an annex belongs to, or the point in its
	// ancestor's history from which a session was cloned. Otherwise it is zero.
	Parent         record.Anchor
	Origin, Tenant string
}

// CheckName says whether s can be a charter's origin or tenant. Such a name is
// safe to print.
func CheckName(field, s string) error {
	if s == "" || len(s) > maxName || !utf8.ValidString(s) || strings.ContainsFunc(s, isHidden) {
		return fmt.Errorf("%s %.64q is not 1 to %d bytes of UTF-8 without control characters", field, s, maxName)
	}
	return nil
}

// isHidden uses fixed sets, so that a newer Unicode cannot change a verdict.
func isHidden(r rune) bool {
	return unicode.IsControl(r) || (r >= 0x2028 && r <= 0x202e) || (r >= 0x2066 && r <= 0x2069)
}

// Encode returns the bytes that are hashed and stored.
func (c Charter) Encode() []byte {
	b := append([]byte{Version, byte(c.Role)}, c.Stream[:]...)
	b = be.AppendUint64(append(b, c.Parent.Stream[:]...), c.Parent.Seal)
	return appendShort(appendShort(append(b, c.Parent.Hash[:]...), c.Origin), c.Tenant)
}

// ParseCharter is the inverse of Encode.
func ParseCharter(b []byte) (Charter, error) {
	var origin, tenant []byte
	if len(b) < fixedCharter || b[0] != Version || Role(b[1]) < Session || Role(b[1]) > Host ||
		!cutShorts(b[fixedCharter:], &origin, &tenant) {
		return Charter{}, errors.New("it is not a version 1 charter")
	}
	c := Charter{
		Role: Role(b[1]), Stream: record.StreamID(b[2:]),
		Parent: record.Anchor{Stream: record.StreamID(b[18:]), Seal: be.Uint64(b[34:]), Hash: record.Hash(b[42:])},
		Origin: string(origin), Tenant: string(tenant),
	}
	if c.Parent != (record.Anchor{}) && (c.Role == Tenant || c.Role == Host) {
		return Charter{}, errors.New("only a session or an annex has a parent")
	}
	if err := CheckName("origin", c.Origin); err != nil {
		return Charter{}, err
	}
	// The host's stream, and its annex, have no tenant.
	if c.Tenant != "" || c.Role == Session || c.Role == Tenant {
		if err := CheckName("tenant", c.Tenant); err != nil {
			return Charter{}, err
		}
	}
	return c, nil
}
