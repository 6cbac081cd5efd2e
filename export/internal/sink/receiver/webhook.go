package receiver

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// webhook follows the Standard Webhooks specification.
type webhook struct {
	*endpoint
	format string
	// keys has several while a secret is being replaced.
	keys [][]byte
}

func newWebhook(config *glassboxv1.Sink, format string) (*Receiver, error) {
	e, err := newEndpoint(config, "webhook", config.GetWebhook().GetUrl(), "application/json")
	if err != nil {
		return nil, err
	}
	secrets, err := e.secret(config.GetWebhook().GetSecret(), "secret")
	if err != nil {
		return nil, err
	}
	w := &webhook{endpoint: e, format: format}
	for secret := range strings.FieldsSeq(secrets) {
		encoded := strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "=")
		key, err := base64.RawStdEncoding.DecodeString(encoded)
		if err != nil || len(key) < 24 {
			return nil, settings.At(errors.New("its value must be 24 or more random bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)"), e.key, "secret")
		}
		w.keys, e.secrets = append(w.keys, key), append(e.secrets, encoded)
	}
	// Many a webhook's path is a secret too.
	if len(e.url.Path) > 16 {
		e.secrets = append(e.secrets, e.url.Path)
	}
	// With the envelope, a request stays within the 100 kB that web frameworks often allow.
	return &Receiver{protocol: w, requestBytes: 99_000, recordBytes: 99_000, close: e.client.CloseIdleConnections}, nil
}

func (w *webhook) frame(_ *Record, line []byte) []byte { return appendValue(nil, line, w.format) }

func (w *webhook) post(ctx context.Context, records []*Record) ([]Refusal, error) {
	now := time.Now()
	occurred := now
	if len(records) > 0 {
		occurred = records[0].Time
	}
	body := fmt.Appendf(nil, `{"type":"glassbox.events.%s","timestamp":%q,"data":[`, w.format, occurred.UTC().Format(time.RFC3339Nano))
	body = append(join(body, records, ","), "]}"...)
	// Receivers drop a repeated id, so it must stand for exactly these records.
	digest := sha256.Sum256(body)
	id, sent := fmt.Sprintf("msg_%x", digest[:16]), strconv.FormatInt(now.Unix(), 10)
	var signatures []string
	for _, key := range w.keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + sent + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	a, err := w.call(ctx, http.MethodPost, w.url, http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {sent}, "Webhook-Signature": {strings.Join(signatures, " ")},
	}, body)
	if err != nil || a.ok() {
		return nil, err
	}
	switch err = w.failure(a, string(a.body)); a.status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return nil, badRecord{err, -1, false}
	case http.StatusGone:
		return nil, Throttled{fmt.Errorf("%w; it wants no more, so remove the sink", err), maxRetryAfter}
	}
	return nil, err
}
