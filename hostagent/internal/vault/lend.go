package vault

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/glassbox/glassbox/internal/mask"
	"github.com/glassbox/glassbox/internal/netpolicy"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// Refusals words each reason for leaving a placeholder as it was. The reasons are stored for good.
var Refusals = map[string]string{
	"not_bound": "it is not bound to this host",
	"ended":     "it has expired or been deleted",
	"not_tls":   "the request is not over TLS",
}

// Loan is one request's use of the vault.
type Loan struct {
	// Uses has one entry for each secret whose placeholder was found. Those
	// with a reason were left as they were.
	Uses []*glassboxv1.SecretAction

	vault *Vault
	bound bool
	// basic maps each Basic credential that was sent to the one that the guest gave.
	basic map[string]string
}

// Lend puts values in place of placeholders in the headers of a request to t.
// Pass the response to Scrub.
func (v *Vault) Lend(request *http.Request, t netpolicy.Target) *Loan {
	loan := &Loan{vault: v, bound: v.Binds(t), basic: map[string]string{}}
	for name, values := range request.Header {
		for i, value := range values {
			swap := func(text string) string { return loan.swap(text, name, t, request.URL.Scheme == "https") }
			scheme, encoded, _ := strings.Cut(value, " ")
			decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
			if !strings.EqualFold(scheme, "Basic") || err != nil {
				values[i] = swap(value)
			} else if swapped := swap(string(decoded)); swapped != string(decoded) {
				sent := base64.StdEncoding.EncodeToString([]byte(swapped))
				values[i], loan.basic[sent] = scheme+" "+sent, encoded
			}
		}
	}
	if loan.bound {
		// Compressed, or in parts, a value could come back unseen.
		request.Header.Set("Accept-Encoding", "identity")
		for _, name := range []string{"Range", "Sec-Websocket-Extensions", "Grpc-Accept-Encoding"} {
			request.Header.Del(name)
		}
	}
	return loan
}

func (l *Loan) swap(text, header string, t netpolicy.Target, overTLS bool) string {
	if !strings.Contains(text, PlaceholderPrefix) {
		return text
	}
	l.vault.mu.Lock()
	defer l.vault.mu.Unlock()
	for name, s := range l.vault.secrets {
		if !strings.Contains(text, s.placeholder) {
			continue
		}
		use := &glassboxv1.SecretAction{Name: name, Via: "header", Host: t.String(), Header: header}
		switch {
		case !slices.ContainsFunc(s.hosts, func(h netpolicy.Hosts) bool { return h.Match(t) }):
			use.Reason = "not_bound"
		case s.value == "":
			use.Reason = "ended"
		case !overTLS:
			use.Reason = "not_tls"
		default:
			// A few times are use; thousands would make a request of gigabytes.
			const most = 4
			text, l.bound = strings.Replace(text, s.placeholder, strings.TrimSpace(s.value), most), true
		}
		if !slices.ContainsFunc(l.Uses, func(u *glassboxv1.SecretAction) bool { return u.GetName() == name }) {
			l.Uses = append(l.Uses, use)
		}
	}
	return text
}

// Withhold has Scrub take out one more credential.
func (l *Loan) Withhold(credential string) { l.bound, l.basic[credential] = true, "[withheld]" }

// Scrub takes values out of a bound host's response.
func (l *Loan) Scrub(response *http.Response) error {
	if !l.bound {
		return nil
	}
	sets := l.vault.masks.Load()
	placeholders := sets.placeholders
	for sent, given := range l.basic {
		placeholders = placeholders.WithExactly(sent, given)
	}
	scrubHeader(response.Header, placeholders)
	asterisks := func() *mask.Set { return l.vault.masks.Load().asterisks }
	body := &scrubbed{Closer: response.Body, response: response, set: placeholders}
	switch encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")); {
	case response.StatusCode == http.StatusSwitchingProtocols:
		// Frames state their lengths, so these must not change.
		socket, _ := response.Body.(io.Writer)
		body.Reader = mask.NewFrameReader(response.Body, mask.WebSocket, asterisks)
		response.Body = upgraded{body, socket}
		return nil
	case response.Body == http.NoBody || response.Request.Method == http.MethodHead:
		return nil
	case encoding == "gzip":
		plain, err := gzip.NewReader(response.Body)
		if err != nil {
			return err
		}
		body.Reader = mask.NewReader(plain, placeholders)
	case encoding != "" && encoding != "identity":
		return fmt.Errorf("the response is encoded as %.20q, so secrets cannot be kept out of it", encoding)
	case grpc.MatchString(response.Header.Get("Content-Type")):
		body.Reader = mask.NewFrameReader(response.Body, mask.GRPC, asterisks)
	default:
		body.Reader = mask.NewReader(response.Body, placeholders)
	}
	response.Body, response.ContentLength = body, -1
	response.Header.Del("Content-Length")
	response.Header.Del("Content-Encoding")
	return nil
}

var grpc = regexp.MustCompile(`^application/(grpc(-web)?($|[+;])|connect\+)`)

func scrubHeader(header http.Header, set *mask.Set) {
	for name, values := range header {
		for i, value := range values {
			values[i] = set.String(value)
		}
		if _, found := set.Bytes([]byte(strings.ToLower(name))); found {
			delete(header, name)
		}
	}
}

type scrubbed struct {
	io.Reader
	io.Closer
	response *http.Response
	set      *mask.Set
}

func (s *scrubbed) Read(into []byte) (int, error) {
	n, err := s.Reader.Read(into)
	if err == io.EOF {
		scrubHeader(s.response.Trailer, s.set)
	}
	return n, err
}

type upgraded struct {
	io.ReadCloser
	io.Writer
}
