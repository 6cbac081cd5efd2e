package weblogin

import (
	"context"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

func (l *Logins) signedIn(who *glassboxv1.Login) http.Header {
	_, cookie, token := l.begin(who)
	return http.Header{"Cookie": {l.cookieName + "=" + cookie}, Header: {token}}
}

func TestALoginNeedsItsOwnCookieAndToken(t *testing.T) {
	l := New(false)
	mine, other := l.signedIn(&glassboxv1.Login{KeyId: "mine"}), l.signedIn(&glassboxv1.Login{KeyId: "other"})
	for name, header := range map[string]http.Header{
		"cookie alone": {"Cookie": mine["Cookie"]}, "token alone": {Header: mine[Header]}, "mixed": {"Cookie": mine["Cookie"], Header: other[Header]},
	} {
		if found := l.Find(header); found != nil {
			t.Errorf("%s proves %v", name, found)
		}
	}
	if second := New(false); second.cookieName == l.cookieName || second.Find(mine) != nil {
		t.Error("two servers share a cookie")
	}
	mine.Set("Cookie", l.cookieName+"=planted; "+mine.Get("Cookie"))
	if found := l.Find(mine); found.GetKeyId() != "mine" {
		t.Errorf("beside a planted cookie, got %v", found)
	}
}

func TestALoginEndsAfterItsLifetimeOrWithItsKey(t *testing.T) {
	for keyLasts, want := range map[time.Duration]time.Duration{0: lifetime, time.Hour: time.Hour, 2 * lifetime: lifetime} {
		synctest.Test(t, func(t *testing.T) {
			l, who := New(false), &glassboxv1.Login{}
			if keyLasts > 0 {
				who.ExpireTime = timestamppb.New(time.Now().Add(keyLasts))
			}
			header := l.signedIn(who)
			time.Sleep(want - time.Second)
			before := l.Find(header)
			time.Sleep(time.Second)
			if after := l.Find(header); before == nil || after != nil {
				t.Errorf("with a key for %v: just before %v it is {%v}, and then {%v}", keyLasts, want, before, after)
			}
		})
	}
}

func TestLoginsCrowdOutOnlyTheirOwn(t *testing.T) {
	l := New(false)
	stranger := l.signedIn(&glassboxv1.Login{Tenant: "other", KeyId: "stranger"})
	colleague := l.signedIn(&glassboxv1.Login{Tenant: "acme", KeyId: "colleague"})
	var busy []http.Header
	for range maxPerKey + 1 {
		busy = append(busy, l.signedIn(&glassboxv1.Login{Tenant: "acme", KeyId: "busy"}))
	}
	if l.Find(busy[0]) != nil || l.Find(busy[1]) == nil || l.Find(colleague) == nil {
		t.Error("one login too many for a key should end that key's oldest, and no other")
	}
	for i := range maxPerTenant {
		l.signedIn(&glassboxv1.Login{Tenant: "acme", KeyId: strconv.Itoa(i)})
	}
	if len(l.live) != maxPerTenant+1 || l.Find(stranger) == nil {
		t.Errorf("%d logins are kept, and another tenant's is {%v}", len(l.live), l.Find(stranger))
	}
}

func TestTheCookieIsSecureWheneverTheBrowserHasTLS(t *testing.T) {
	for _, c := range []struct {
		overTLS, want bool
		origin        string
	}{{false, false, "http://localhost"}, {true, true, ""}, {false, true, "https://proxy.example"}} {
		_, handler := New(c.overTLS).Handler(func(context.Context, string) (*glassboxv1.Login, error) { return &glassboxv1.Login{}, nil })
		request, response := httptest.NewRequest(http.MethodPost, glassboxv1connect.LoginServiceSignInProcedure, strings.NewReader("{}")), httptest.NewRecorder()
		request.Header = http.Header{"Content-Type": {"application/json"}, "Origin": {c.origin}}
		handler.ServeHTTP(response, request)
		cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
		if err != nil || cookie.Secure != c.want || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(response.Body.String(), cookie.Value) {
			t.Errorf("%+v gave %v and %s: %v", c, cookie, response.Body, err)
		}
	}
}

func TestProtectRefusesStrangeNamesAndOtherOrigins(t *testing.T) {
	site := Site{Names: []string{"Console.example"}, Certificate: &x509.Certificate{DNSNames: []string{"*.certified.example"}}, Remedy: "Set it."}
	call := func(host string, header http.Header) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		request.Host, request.Header = host, header
		site.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(response, request)
		return response
	}
	for _, host := range []string{"127.0.0.1:7465", "[::1]:7465", "[::1]", "192.0.2.1", "LOCALHOST:1", "console.example.:443", "a.certified.example"} {
		if got := call(host, nil); got.Code != http.StatusOK || !strings.Contains(got.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%q gave %d %v", host, got.Code, got.Header())
		}
	}
	for _, host := range []string{"", "rebound.example:7465", "localhost.rebound.example", "127.0.0.1.rebound.example", "a.console.example", "a.b.certified.example"} {
		if got := call(host, nil); got.Code != http.StatusForbidden || !strings.Contains(got.Body.String(), site.Remedy) {
			t.Errorf("%q gave %d %s", host, got.Code, got.Body)
		}
	}
	// Another port of the same host is "same-site".
	for _, header := range []http.Header{{"Sec-Fetch-Site": {"same-site"}}, {"Sec-Fetch-Site": {"cross-site"}}, {"Origin": {"http://localhost:8000"}}, {"Origin": {"null"}}} {
		if got := call("localhost:7465", header); got.Code != http.StatusForbidden {
			t.Errorf("%v gave %d", header, got.Code)
		}
	}
}
