//go:build linux

package test

import (
	"crypto/tls"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// loginTransport sends a login's token, and a Host of its own if it has one.
type loginTransport struct {
	next        http.RoundTripper
	token, host string
}

func (l *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if l.token != "" {
		request.Header.Set("Glassbox-Login", l.token)
	}
	if l.host != "" {
		request.Host = l.host
	}
	return l.next.RoundTrip(request)
}

// visitor calls as a browser does: with cookies, and no key.
type visitor struct {
	*apiClient
	*loginTransport
	glassboxv1connect.LoginServiceClient
}

func (s *server) visitor() visitor { return s.visitorOver(&http.Transport{}) }

func (s *server) visitorOver(network *http.Transport) visitor {
	c := s.clientOver(network, "")
	transport := &loginTransport{next: c.http.Transport}
	c.http.Transport, c.http.Jar = transport, succeeds(cookiejar.New(nil))(s.t)
	return visitor{c, transport, glassboxv1connect.NewLoginServiceClient(c.http, s.url)}
}

func (s *server) signedIn(t *testing.T, key string) (visitor, *glassboxv1.Login) {
	t.Helper()
	v := s.visitor()
	got := succeeds(v.SignIn(t.Context(), &glassboxv1.SignInRequest{Key: key}))(t)
	v.token = got.Token
	return v, got.Login
}

func TestConsoleLogins(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("console_hosts: [console.example]")
	admin, whoAmI := s.as("acme", "--role", "admin"), &glassboxv1.GetLoginRequest{}
	eventually(t, "the console's address is logged", func() bool { return strings.Contains(s.log(), "open="+s.url+"/") })

	t.Run("even an admin's login only reads", func(t *testing.T) {
		v, _ := s.signedIn(t, admin.secret)
		for _, method := range everyMethod() {
			if method.Parent().Name() == "LoginService" {
				continue
			}
			request, _ := requestFor(t, method, targets{unknownSession, "fedcba9876543210", "case-2", "template-2"})
			got := v.callOverGRPCWeb(t, method, request)
			allowed := method.Parent().Name() == "ReviewService" || method.Name() == "GetCheckpoint"
			if allowed && got.status != "0" && got.reason != "not_found" || !allowed && got.reason != "role_required" {
				t.Errorf("%s gave %.100q", method.Name(), got)
			}
		}
		for route, want := range map[string]int{
			"/v1/sessions/%s/bundle": http.StatusNotFound, "/v1/tenant/bundle?%s": http.StatusForbidden,
			"/v1/executions/%s-1/output": http.StatusForbidden, "/v1/executions/%s-1/terminal": http.StatusForbidden,
			"/v1/sessions/%s/ports/80/tunnel": http.StatusForbidden, "/v1/sessions/%s/ports/80/http/": http.StatusForbidden,
		} {
			got := v.callPlainRoute(t, route, unknownSession)
			if got.status != want || got.header.Get("Cache-Control") != "no-store" {
				t.Errorf("%s gave %v", route, got)
			}
			if strings.HasSuffix(route, "/http/") {
				isSandboxed(t, got.header)
			}
		}
	})

	t.Run("it needs both its parts, and ends on signing out", func(t *testing.T) {
		v, _ := s.signedIn(t, admin.secret)
		cookieAlone, tokenAlone := s.visitor(), s.visitor()
		cookieAlone.http.Jar, tokenAlone.token = v.http.Jar, v.token
		fails(cookieAlone.GetLogin(t.Context(), whoAmI))(t, "unauthenticated")
		fails(tokenAlone.GetLogin(t.Context(), whoAmI))(t, "unauthenticated", "sign in again")
		if got := succeeds(v.GetLogin(t.Context(), whoAmI))(t).Login; got.GetTenant() != "acme" {
			t.Errorf("signed in as {%v}", got)
		}
		address := succeeds(http.NewRequest(http.MethodGet, s.url, nil))(t).URL
		kept := v.http.Jar.Cookies(address)
		succeeds(v.SignOut(t.Context(), &glassboxv1.SignOutRequest{}))(t)
		v.http.Jar.SetCookies(address, kept)
		fails(v.GetLogin(t.Context(), whoAmI))(t, "unauthenticated")
	})

	t.Run("it ends with its key, and refusals are recorded", func(t *testing.T) {
		key := s.key("acme", "--role", "audit")
		v, login := s.signedIn(t, key)
		s.must("apikey", "revoke", login.KeyId)
		fails(v.GetLogin(t.Context(), whoAmI))(t, "unauthenticated", "revoked")
		fails(v.SignIn(t.Context(), &glassboxv1.SignInRequest{Key: key + "0"}))(t, "unauthenticated", "no such API key")
		fails(v.SignIn(t.Context(), &glassboxv1.SignInRequest{Key: s.key("acme", "--role", "run")}))(t, "role_required", "audit")
		var trail []string
		for _, e := range admin.list(t, "", event.APICall, event.LoginFailure) {
			if call := e.Detail.GetApiCall(); e.Detail.GetCaller().GetKeyId() == login.KeyId {
				trail = append(trail, call.Method+call.Reason)
			}
		}
		if want := []string{"LoginService/SignIn", "revoked_key", "unknown_key"}; !slices.Equal(trail, want) {
			t.Errorf("the key's trail is %q, want %q", trail, want)
		}
	})

	t.Run("a strange name or origin gets no console, but a key works", func(t *testing.T) {
		v, _ := s.signedIn(t, admin.secret)
		stranger := s.visitor()
		call := func(v visitor, procedure string, headers ...string) httpAnswer {
			return v.fetch(t, http.MethodPost, procedure, strings.NewReader("{}"), append(headers, "Content-Type", "application/json")...)
		}
		const signIn, read = glassboxv1connect.LoginServiceSignInProcedure, glassboxv1connect.AuditServiceGetCheckpointProcedure
		for _, got := range []httpAnswer{call(v, read, "Sec-Fetch-Site", "same-site"), call(stranger, signIn, "Sec-Fetch-Site", "cross-site")} {
			if got.status != http.StatusForbidden {
				t.Errorf("another origin got %v", got)
			}
		}
		v.host, stranger.host = "rebound.example", "rebound.example"
		for _, got := range []httpAnswer{stranger.fetch(t, http.MethodGet, "/", nil), call(stranger, signIn), call(v, read)} {
			if got.status != http.StatusForbidden || !strings.Contains(got.body, "console_hosts") {
				t.Errorf("a strange name got %v", got)
			}
		}
		if got := call(stranger, read, "Authorization", "Bearer "+admin.secret, "Sec-Fetch-Site", "cross-site"); got.status != http.StatusOK {
			t.Errorf("a key got %v", got)
		}
		stranger.host = "console.example:443"
		if got := stranger.fetch(t, http.MethodGet, "/", nil); got.status != http.StatusOK {
			t.Errorf("a listed name got %v", got)
		}
	})

	t.Run("guesses count with all other failed logins", func(t *testing.T) {
		v := s.visitor()
		eventually(t, "guessing is limited", func() bool {
			_, err := v.SignIn(t.Context(), &glassboxv1.SignInRequest{Key: "guess"})
			return errorInfo(err).GetReason() == "rate_limited"
		})
		s.signedIn(t, admin.secret)
	})
}

func TestConsoleOverTLSAnswersToItsCertificatesName(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	config, roots := h.writeCertificate()
	s := h.serve(config)
	v := s.visitorOver(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
	// Only the header changes: the connection is to loopback.
	v.host = "example.com"
	got := v.fetch(t, http.MethodPost, glassboxv1connect.LoginServiceSignInProcedure, strings.NewReader(`{"key": "`+s.key("acme")+`"}`), "Content-Type", "application/json")
	if cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie")); err != nil || !cookie.Secure {
		t.Errorf("got %v", got)
	}
}
