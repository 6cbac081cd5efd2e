//go:build linux

package hostagent

import (
	"context"
	"fmt"
	"strings"

	"github.com/glassbox/glassbox/hostagent/internal/vault"
	"github.com/glassbox/glassbox/internal/event"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// ErrSecret is a secret that cannot be set or used as asked.
var ErrSecret = vault.ErrSecret

// CheckSecrets says why Start would refuse these.
func CheckSecrets(secrets []*glassboxv1.Secret) error {
	_, err := vault.Check(secrets)
	return err
}

func secretEvent(kind string, action *glassboxv1.SecretAction) event.Observation {
	return event.Observation{Kind: kind, Outcome: event.Success, Detail: &glassboxv1.Detail{Body: &glassboxv1.Detail_Secret{Secret: action}}}
}

// SetSecret adds or replaces a secret, and returns its placeholder. Connections
// to its hosts that are not being inspected are cut.
func (s *Session) SetSecret(ctx context.Context, secret *glassboxv1.Secret) (string, error) {
	if err := s.admit(); err != nil {
		return "", err
	}
	defer s.work.Done()
	defer s.gateway.Review()
	return s.setSecret(ctx, secret)
}

func (s *Session) setSecret(ctx context.Context, secret *glassboxv1.Secret) (string, error) {
	return s.secrets.Set(secret, func() error {
		return s.record.forCaller(ctx, true, secretEvent(event.SecretSet, &glassboxv1.SecretAction{
			Name: secret.GetName(), Hosts: secret.GetHosts(), Lifetime: secret.GetLifetime(),
		}))
	})
}

// DeleteSecret ends a secret's use. Its value stays masked.
func (s *Session) DeleteSecret(ctx context.Context, name string) error {
	if err := s.admit(); err != nil {
		return err
	}
	defer s.work.Done()
	if err := s.secrets.Delete(name); err != nil {
		return err
	}
	// The event of its end names no caller.
	return s.record.forCaller(ctx, true, called("SessionService/DeleteSecret", name))
}

func (s *Session) secretEnded(name, reason string) {
	// A record that cannot be written ends the session.
	_ = s.record.append(event.SourceAPI, secretEvent(event.SecretEnd, &glassboxv1.SecretAction{Name: name, Reason: reason}))
}

func (s *Session) inject(injections []*glassboxv1.Injection, request *guestv1.Exec) error {
	request.SecretFiles = map[string][]byte{}
	for _, injection := range injections {
		name := injection.GetName()
		value, err := s.secrets.Value(name)
		if err == nil {
			s.pause.injected.Store(true)
		}
		switch {
		case err != nil:
			return err
		case injection.GetFile():
			request.SecretFiles[name+"_FILE"] = []byte(value)
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("%w %s: its value has a NUL, which no variable can hold; inject it as a file", ErrSecret, name)
		default:
			request.Environment = append(request.Environment, []byte(name+"="+value))
		}
	}
	return nil
}

func (c Command) injections(number uint32) (uses []event.Observation) {
	for _, injection := range c.Inject {
		use := &glassboxv1.SecretAction{Name: injection.GetName(), Via: "variable", Command: number}
		if injection.GetFile() {
			use.Via = "file"
		}
		seen := secretEvent(event.SecretUse, use)
		seen.Detail.Caller = c.Caller
		uses = append(uses, seen)
	}
	return uses
}
