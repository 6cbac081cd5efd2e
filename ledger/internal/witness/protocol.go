package witness

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/digitorus/timestamp"
	notes "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
	"github.com/glassbox/glassbox/ledger/internal/stamp"
)

const (
	answerTimeout = 10 * time.Second
	maxAnswer     = 64 << 10
)

var (
	errStranger     = errors.New("it does not know this log's key")
	errInconsistent = errors.New("it says that it cosigned a tree that this log does not extend")
)

// conflict is the size that a witness holds, where another was expected.
type conflict int64

func (c conflict) Error() string {
	return fmt.Sprintf("it keeps naming another size, lately %d", int64(c))
}

// remote speaks to the parties.
type remote struct{ *http.Client }

func newRemote() remote {
	return remote{&http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswer,
		},
		Timeout: answerTimeout,
		// A party may not send the host to other addresses.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// call posts body or, without one, gets.
func (r remote) call(ctx context.Context, address, contentType string, body []byte) (status int, answer []byte, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if body != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", contentType)
	}
	response, err := r.Do(request)
	if err != nil {
		return 0, nil, fmt.Errorf("no answer: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1)); len(answer) > maxAnswer {
		err = fmt.Errorf("its answer is larger than %d KiB", maxAnswer>>10)
	}
	return response.StatusCode, answer, err
}

func unexpected(status int, answer []byte) error {
	return fmt.Errorf("it answered %d %.100q", status, bytes.TrimSpace(answer))
}

// cosign is add-checkpoint. It returns the witness's line, which it has checked.
func (r remote) cosign(ctx context.Context, p Party, old int64, at *hostlog.View) (string, error) {
	body := fmt.Appendf(nil, "old %d\n", old)
	if old > 0 {
		proof, err := tlog.ProveTree(at.Tree().N, old, at)
		if err != nil {
			return "", err
		}
		for _, hash := range proof {
			body = fmt.Appendf(body, "%s\n", hash)
		}
	}
	address, _ := url.JoinPath(p.URL, "add-checkpoint") // The settings have parsed it.
	status, answer, err := r.call(ctx, address, "text/plain; charset=utf-8", fmt.Appendf(body, "\n%s", at.Checkpoint))
	if err != nil {
		return "", err
	}
	switch status {
	case http.StatusOK:
		return cosignature(p, at.Checkpoint, answer)
	case http.StatusForbidden, http.StatusNotFound:
		return "", fmt.Errorf("%w (%d)", errStranger, status)
	case http.StatusUnprocessableEntity:
		return "", errInconsistent
	case http.StatusConflict:
		size, err := strconv.ParseUint(strings.TrimSpace(string(answer)), 10, 63)
		if err == nil && int64(size) != old {
			return "", conflict(size)
		}
		// Under earlier versions of the protocol: the same size, and another root.
		if old == at.Tree().N && old > 0 {
			return "", errInconsistent
		}
	}
	return "", unexpected(status, answer)
}

func cosignature(p Party, checkpoint, answer []byte) (string, error) {
	n, err := note.Open(fmt.Appendf(nil, "%s\n%s", textOf(checkpoint), answer), note.VerifierList(p.Verifier))
	// With an empty line in its answer, a witness could sign a longer text.
	if err != nil || n.Text != textOf(checkpoint) {
		return "", fmt.Errorf("its answer is no cosignature by %s; check its key in the policy", p.Key())
	}
	// The first line is kept for good, and would date the record wrongly.
	if at, err := notes.CoSigV1Timestamp(n.Sigs[0]); err != nil || time.Since(at).Abs() > 24*time.Hour {
		return "", errors.New("its cosignature's time is more than a day from this host's; check both clocks")
	}
	// A verifier takes any other spelling for tampering.
	if _, err := canonical.DecodeString(n.Sigs[0].Base64); err != nil {
		return "", errors.New("its cosignature is not in canonical base64")
	}
	return "— " + n.Sigs[0].Name + " " + n.Sigs[0].Base64 + "\n", nil
}

var canonical = base64.StdEncoding.Strict()

func textOf(checkpoint []byte) string {
	return string(checkpoint[:bytes.LastIndex(checkpoint, []byte("\n\n"))+1])
}

// held returns the checkpoint that a witness serves to monitors, if it does.
func (r remote) held(ctx context.Context, p Party, origin string) []byte {
	address, _ := url.JoinPath(p.URL, fmt.Sprintf("%x", sha256.Sum256([]byte(origin))), "checkpoint") // The settings have parsed it.
	if status, answer, err := r.call(ctx, address, "", nil); err == nil && status == http.StatusOK {
		return answer
	}
	return nil
}

// stamp returns the line with an authority's token. Whether the authority is to
// be trusted is for each verifier to say.
func (r remote) stamp(ctx context.Context, p Party, checkpoint []byte) (string, error) {
	text, nonce := textOf(checkpoint), new(big.Int).SetBytes([]byte(rand.Text()[:16]))
	query, err := timestamp.CreateRequest(strings.NewReader(text), &timestamp.RequestOptions{Certificates: true, Nonce: nonce})
	if err != nil {
		return "", err
	}
	status, answer, err := r.call(ctx, p.URL, "application/timestamp-query", query)
	if err != nil {
		return "", err
	} else if status != http.StatusOK {
		return "", unexpected(status, answer)
	}
	raw, err := stamp.Granted(answer)
	if err != nil {
		return "", err
	}
	token, err := stamp.Parse(raw, text)
	if err != nil {
		return "", fmt.Errorf("its timestamp: %w", err)
	}
	if token.Nonce == nil || token.Nonce.Cmp(nonce) != 0 {
		return "", errors.New("its timestamp answers another request")
	}
	return stamp.Line(raw), nil
}
