package receiver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/glassbox/glassbox/internal/credential"
	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// timeout outlasts the minute for which Elasticsearch waits on a shard.
	timeout       = 90 * time.Second
	maxAnswer     = 16 << 20
	maxQuote      = 400
	maxRetryAfter = time.Hour
)

// endpoint is a receiver that speaks HTTP.
type endpoint struct {
	// key names its section of the settings.
	key     string
	url     *url.URL
	client  *http.Client
	header  http.Header
	secrets []string
}

func newEndpoint(config *glassboxv1.Sink, key, address, contentType string) (*endpoint, error) {
	// No message repeats the URL, whose path or query may be a secret.
	parsed, err := url.Parse(strings.TrimSpace(address))
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http":
		return nil, settings.At(errors.New("give a URL such as https://siem.example:8443"), key, "url")
	case parsed.User != nil:
		return nil, settings.At(errors.New("it must hold no user name or password; give those by their own settings"), key, "url")
	case parsed.Port() != "" && !validPort(parsed.Port()):
		return nil, settings.At(errors.New("give a port from 1 to 65535"), key, "url")
	case parsed.Scheme == "http" && config.GetTls() != nil:
		return nil, settings.At(errors.New("tls is set, so it must begin with https://"), key, "url")
	}
	secure, err := credential.TLS(config.GetTls())
	if err != nil {
		return nil, settings.At(err, "tls")
	}
	// A load balancer's cookie keeps Splunk's acknowledgements with the node that has the events.
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	return &endpoint{
		key: key, url: parsed,
		header:  http.Header{"Content-Type": {contentType}, "User-Agent": {"glassbox"}},
		secrets: []string{parsed.RawQuery},
		client: &http.Client{
			Timeout: timeout, Jar: jar,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
				TLSClientConfig: secure, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: 4 * time.Second,
			},
		},
	}, nil
}

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

// secret reads a credential that must be there, and keeps it out of messages.
func (e *endpoint) secret(given *glassboxv1.Credential, path ...string) (string, error) {
	value, err := credential.Read(given)
	switch {
	case err != nil:
	case value == "":
		err = errors.New("it is missing; give {file: PATH} or {env: NAME}")
	case !httpguts.ValidHeaderFieldValue(value):
		err = errors.New("its value must be one line, with no control characters")
	default:
		words := strings.Fields(value)
		e.secrets = append(e.secrets, value, words[len(words)-1])
		return value, nil
	}
	return "", settings.At(settings.At(err, path...), e.key)
}

// quote makes the receiver's words fit for a log.
func (e *endpoint) quote(text string) string {
	for _, secret := range e.secrets {
		if secret != "" {
			inJSON := appendString(nil, secret)
			text = strings.NewReplacer(secret, "[hidden]", string(inJSON[1:len(inJSON)-1]), "[hidden]").Replace(text)
		}
	}
	if text = strings.TrimSpace(text); len(text) > maxQuote {
		text = strings.ToValidUTF8(text[:maxQuote], "") + "…"
	}
	return escape.Line(text)
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a answer) ok() bool { return a.status/100 == 2 }

func (e *endpoint) call(ctx context.Context, method string, to *url.URL, header http.Header, body []byte) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(body))
	if err != nil {
		return answer{}, e.unreachable(err)
	}
	request.Header = e.header.Clone()
	maps.Copy(request.Header, header)
	response, err := e.client.Do(request)
	if err != nil {
		return answer{}, e.unreachable(err)
	}
	defer response.Body.Close()
	a := answer{status: response.StatusCode, header: response.Header}
	// A receiver that refuses a request unread may reset the connection after its status.
	if a.body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer)); err != nil && a.ok() {
		return answer{}, e.unreachable(err)
	}
	return a, nil
}

func (e *endpoint) unreachable(err error) error {
	if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
		err = withURL.Err
	}
	return fmt.Errorf("no answer from %s: %s", e.url.Host, e.quote(err.Error()))
}

// failure is the error for an answer in which the receiver said this.
func (e *endpoint) failure(a answer, said string) error {
	message := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.url.Host, a.status, http.StatusText(a.status)))
	if said = e.quote(said); said != "" {
		message += ": " + said
	}
	switch {
	case a.status/100 == 3:
		message += "; redirects are not followed, so give the final url"
	case a.status == http.StatusUnauthorized || a.status == http.StatusForbidden:
		message += "; check the sink's credentials, and what they allow"
	}
	err := errors.New(message)
	if a.status == http.StatusRequestEntityTooLarge {
		return tooLarge{err}
	}
	if wait := retryAfter(a.header.Get("Retry-After")); wait > 0 {
		return Throttled{err, wait}
	}
	return err
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}

func appendString(b []byte, text string) []byte {
	out := bytes.NewBuffer(b)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string can be encoded.
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// appendValue puts a line into JSON.
func appendValue(b, line []byte, format string) []byte {
	if format == "cef" {
		return appendString(b, string(line))
	}
	return append(b, line...)
}
