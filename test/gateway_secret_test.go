//go:build linux

package test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	apiToken     = "tok/7f3a+9c1e=live-41b2d8e6"
	rotatedToken = "tok/02d4+b7aa=next-95c3f01d"
)

func spellings(value string) []string {
	return []string{value, url.QueryEscape(value), hex.EncodeToString([]byte(value)), base64.RawStdEncoding.EncodeToString([]byte(value))}
}

// keepsNoTraceOf reads all that Glassbox wrote on this host: data, state and the server's logs.
func (h *host) keepsNoTraceOf(t *testing.T, values ...string) {
	t.Helper()
	written := map[string][]byte{"the last session's events": []byte(h.must("events", "last", "--format", "json"))}
	err := filepath.WalkDir(h.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && filepath.Ext(path) != ".yaml" {
			written[path], err = os.ReadFile(path)
		}
		// A running server renames its temporary files.
		if os.IsNotExist(err) {
			return nil
		}
		return err
	})
	if err != nil || len(written) < 3 {
		t.Fatalf("read %d files: %v", len(written), err)
	}
	for place, content := range written {
		for _, value := range values {
			for _, spelling := range spellings(value) {
				if bytes.Contains(content, []byte(spelling)) {
					t.Errorf("%s holds %s", place, spelling)
				}
			}
		}
	}
}

func TestSecretsAreUsedWithoutBeingHeldOrRecorded(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	s := h.serveWorld(w, &glassboxv1.Policy{
		Network: allowing(w.Allow(testworld.APIHost), w.Allow(testworld.SecondHost), w.Allow(testworld.OtherHost)),
		Mask:    []string{"AKIA[0-9A-Z]{16}"},
	}, "")
	bound := []string{testworld.APIHost, testworld.SecondHost}
	b := s.as("acme").sandbox(t, &glassboxv1.CreateSessionRequest{Secrets: []*glassboxv1.Secret{{Name: "API_TOKEN", Value: apiToken, Hosts: bound}}})
	api := w.URL(testworld.APIHost)
	const bearer = `curl -fsS -H "Authorization: Bearer $API_TOKEN" `

	// Output is masked, so the guest's own view is read from files, which are not.
	file := func(t *testing.T, path string) string { return string(succeeds(b.read(t, path))(t).Data) }
	b.does(t, `printf %s "$API_TOKEN" >/tmp/placeholder`)
	placeholder := file(t, "/tmp/placeholder")
	if placeholder == "" || strings.Contains(placeholder, apiToken) {
		t.Fatalf("the guest's variable holds %q", placeholder)
	}
	b.holds(t, event.SecretSet, event.Success, &glassboxv1.SecretAction{Name: "API_TOKEN", Hosts: bound})

	t.Run("both hosts get it, as Bearer and inside Basic, and their echo does not give it away", func(t *testing.T) {
		second := w.URL(testworld.SecondHost)
		d := b.does(t, bearer+`-i `+api+`/bearer-0 `+second+`/bearer-1 --next -fsSi -u "agent:$API_TOKEN" `+api+`/basic-0 `+second+`/basic-1 >/tmp/echo`)
		for i, host := range bound {
			if got := arrived(t, w, fmt.Sprint("/bearer-", i)).Header.Get("Authorization"); got != "Bearer "+apiToken {
				t.Errorf("%s got %q", host, got)
			}
			if user, password, _ := (&http.Request{Header: arrived(t, w, fmt.Sprint("/basic-", i)).Header}).BasicAuth(); user != "agent" || password != apiToken {
				t.Errorf("%s got %q and %q", host, user, password)
			}
			d.left("curl", event.SecretUse, event.Success, &glassboxv1.SecretAction{
				Name: "API_TOKEN", Via: "header", Header: "Authorization", Host: fmt.Sprintf("%s:%d", host, w.TLSPort),
			})
		}
		echoed := file(t, "/tmp/echo")
		basic := base64.RawStdEncoding.EncodeToString([]byte("agent:" + apiToken))
		if strings.Contains(echoed, apiToken) || strings.Contains(echoed, basic) || strings.Count(echoed, "Bearer "+placeholder) != 4 {
			t.Errorf("want the placeholder in each header and body, and never the value:\n%s", echoed)
		}
	})

	t.Run("an echo in a WebSocket becomes asterisks", func(t *testing.T) {
		b.does(t, talkOverWebSocket(w)).says("hello " + strings.Repeat("*", len(apiToken)) + "\nping\n")
	})

	t.Run("the placeholder stays text in a body or URL, for another host, and without TLS", func(t *testing.T) {
		d := b.tries(t, `curl -sS -d "$API_TOKEN" "`+api+`/in-body?$API_TOKEN" --next -sS -H "Authorization: Bearer $API_TOKEN" -d "$API_TOKEN" `+
			w.URL(testworld.OtherHost)+`/unbound `+w.PlainURL(testworld.APIHost)+`/cleartext`)
		for _, mark := range []string{"/in-body?" + placeholder, "/unbound", "/cleartext"} {
			if got := arrived(t, w, mark); got.Body != placeholder || strings.Contains(fmt.Sprint(got), apiToken) {
				t.Errorf("the server got %+v", got)
			}
		}
		d.left("curl", event.SecretUse, event.Denied, &glassboxv1.SecretAction{Name: "API_TOKEN", Reason: "not_tls"})
	})

	t.Run("one command gets the value in a variable, and its output and events are masked", func(t *testing.T) {
		d := b.does(t, `printf %s "$API_TOKEN" | sha256sum
			/bin/echo "argument $API_TOKEN"
			printf 'split %s' "${API_TOKEN%????????????}"; sleep 0.5; echo "${API_TOKEN#???????????????}"
			printf 'encoded '; printf %s "$API_TOKEN" | base64
			echo "error $API_TOKEN" >&2`, &glassboxv1.Injection{Name: "API_TOKEN"})
		d.says(fmt.Sprintf("%x", sha256.Sum256([]byte(apiToken))),
			"argument [masked:API_TOKEN]\n", "split [masked:API_TOKEN]\n", "encoded [masked:API_TOKEN]", "error [masked:API_TOKEN]\n")
		argv := [][]byte{[]byte("/bin/echo"), []byte("argument [masked:API_TOKEN]")}
		if !d.left("echo", event.ProcessExec, "", &glassboxv1.Exec{Argv: argv}).Masked {
			t.Error("the event is not marked as masked")
		}
		b.holds(t, event.SecretUse, event.Success, &glassboxv1.SecretAction{Name: "API_TOKEN", Via: "variable", Command: d.command})
		b.does(t, `test "$API_TOKEN" = "$(cat /tmp/placeholder)"`)
	})

	t.Run("one command gets the value in a file in memory", func(t *testing.T) {
		d := b.does(t, `sha256sum <"$API_TOKEN_FILE"; stat -Lf -c %T "$API_TOKEN_FILE"; echo "$API_TOKEN_FILE" >/tmp/where`, &glassboxv1.Injection{Name: "API_TOKEN", File: true})
		d.says(fmt.Sprintf("%x", sha256.Sum256([]byte(apiToken))), "tmpfs")
		b.holds(t, event.SecretUse, event.Success, &glassboxv1.SecretAction{Name: "API_TOKEN", Via: "file", Command: d.command})
		b.does(t, `test -z "${API_TOKEN_FILE:-}"; test ! -e "$(cat /tmp/where)"`)
	})

	t.Run("the operator's pattern is masked", func(t *testing.T) {
		b.does(t, `key=AKIA; /bin/echo "key ${key}0123456789ABCDEF"`).says("key [masked]\n")
	})

	t.Run("it is rotated, then deleted, and stays masked", func(t *testing.T) {
		set := succeeds(b.SetSecret(t.Context(), &glassboxv1.SetSecretRequest{SessionId: b.id, Secret: &glassboxv1.Secret{Name: "API_TOKEN", Value: rotatedToken, Hosts: bound}}))(t)
		b.does(t, bearer+api+"/rotated")
		if got := arrived(t, w, "/rotated").Header.Get("Authorization"); got != "Bearer "+rotatedToken || set.Placeholder != placeholder {
			t.Errorf("the server got %q, and the placeholder is %q", got, set.Placeholder)
		}
		succeeds(b.DeleteSecret(t.Context(), &glassboxv1.DeleteSecretRequest{SessionId: b.id, Name: "API_TOKEN"}))(t)
		b.holds(t, event.SecretEnd, "", &glassboxv1.SecretAction{Name: "API_TOKEN", Reason: "deleted"})
		b.does(t, "API_TOKEN=$(cat /tmp/placeholder); "+bearer+api+"/deleted")
		if got := arrived(t, w, "/deleted").Header.Get("Authorization"); got != "Bearer "+placeholder {
			t.Errorf("the server got %q", got)
		}
		b.does(t, "echo old "+apiToken+" new "+rotatedToken).says("old [masked:API_TOKEN] new [masked:API_TOKEN]\n")
	})

	t.Run("its lifetime ends it", func(t *testing.T) {
		succeeds(b.SetSecret(t.Context(), &glassboxv1.SetSecretRequest{SessionId: b.id, Secret: &glassboxv1.Secret{Name: "BRIEF", Value: "brief-8e1f44c0", Lifetime: inSeconds(1)}}))(t)
		b.holds(t, event.SecretEnd, "", &glassboxv1.SecretAction{Name: "BRIEF", Reason: "expired"})
		if got, err := b.Run(t.Context(), &glassboxv1.RunRequest{SessionId: b.id, Argv: []string{"true"}, Inject: []*glassboxv1.Injection{{Name: "BRIEF"}}}); err == nil {
			t.Errorf("it was still injected: %v", got)
		}
	})

	h.keepsNoTraceOf(t, apiToken, rotatedToken)
	s.endsVerified(t, b)
	s.terminate()
	s.wait()
	h.keepsNoTraceOf(t, apiToken, rotatedToken, "brief-8e1f44c0", "AKIA0123456789ABCDEF")
}

func TestRunTakesSecretsFromItsEnvironment(t *testing.T) {
	t.Parallel()
	h, w := newWorld(t)
	h.env = append(h.env, "API_TOKEN="+apiToken, "SIGNING_KEY="+rotatedToken)
	policy := h.policyFile(&glassboxv1.Policy{Network: allowing(w.Allow(testworld.APIHost)), Gateway: w.Gateway()})
	h.shell(`curl -fsS -o /dev/null -H "Authorization: Bearer $API_TOKEN" `+w.URL(testworld.APIHost)+`/me; cat "$SIGNING_KEY_FILE"`,
		"--policy", policy, "--secret", "API_TOKEN@"+testworld.APIHost, "--secret", "SIGNING_KEY", "--inject-file", "SIGNING_KEY",
	).is(t, 0).prints(t, "[masked:SIGNING_KEY]")
	if got := arrived(t, w, "/me").Header.Get("Authorization"); got != "Bearer "+apiToken {
		t.Errorf("the server got %q", got)
	}
	if ends := ofKind(h.events("last"), event.SecretEnd); len(ends) != 2 || ends[0].GetSecret().Reason != "session_closed" {
		t.Errorf("the secrets ended so: %v", ends)
	}
	h.keepsNoTraceOf(t, apiToken, rotatedToken)
}
