package weblogin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

// BundleRoute is the pattern under which a session's bundle is served.
const BundleRoute = "GET /v1/sessions/{id}/bundle"

// Allows says whether a login is good for the route with this pattern. None changes anything.
func Allows(pattern string) bool {
	return pattern == BundleRoute || pattern == glassboxv1connect.AuditServiceGetCheckpointProcedure ||
		strings.HasPrefix(pattern, "/"+glassboxv1connect.ReviewServiceName+"/") ||
		strings.HasPrefix(pattern, "/"+glassboxv1connect.LoginServiceName+"/")
}

// Exchange says who holds a key, or why it gives no login.
type Exchange func(ctx context.Context, key string) (*glassboxv1.Login, error)

// Handler serves LoginService. Only SignIn is for strangers: guard the other methods.
func (l *Logins) Handler(exchange Exchange, options ...connect.HandlerOption) (string, http.Handler) {
	return glassboxv1connect.NewLoginServiceHandler(service{l, exchange}, connect.WithHandlerOptions(options...), connect.WithReadMaxBytes(4<<10))
}

type service struct {
	logins   *Logins
	exchange Exchange
}

func (s service) SignIn(ctx context.Context, request *glassboxv1.SignInRequest) (*glassboxv1.SignInResponse, error) {
	who, err := s.exchange(ctx, strings.TrimSpace(request.GetKey()))
	if err != nil {
		return nil, err
	}
	call, _ := connect.CallInfoForHandlerContext(ctx)
	s.logins.end(call.RequestHeader())
	login, cookie, token := s.logins.begin(who)
	s.setCookie(call, cookie, int(time.Until(login.GetExpireTime().AsTime()).Seconds())+1)
	return &glassboxv1.SignInResponse{Login: login, Token: token}, nil
}

func (s service) GetLogin(ctx context.Context, _ *glassboxv1.GetLoginRequest) (*glassboxv1.GetLoginResponse, error) {
	call, _ := connect.CallInfoForHandlerContext(ctx)
	return &glassboxv1.GetLoginResponse{Login: s.logins.Find(call.RequestHeader())}, nil
}

func (s service) SignOut(ctx context.Context, _ *glassboxv1.SignOutRequest) (*glassboxv1.SignOutResponse, error) {
	call, _ := connect.CallInfoForHandlerContext(ctx)
	s.logins.end(call.RequestHeader())
	s.setCookie(call, "", -1)
	return &glassboxv1.SignOutResponse{}, nil
}

func (s service) setCookie(call connect.CallInfo, value string, seconds int) {
	cookie := http.Cookie{
		Name: s.logins.cookieName, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// Behind a proxy that does TLS, only the browser knows of it.
		Secure: s.logins.secure || strings.HasPrefix(call.RequestHeader().Get("Origin"), "https://"),
	}
	call.ResponseHeader().Add("Set-Cookie", cookie.String())
}
