package receiver

import (
	"cmp"
	"context"
	_ "embed" // for the index template
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

//go:embed elastic_template.json
var indexTemplate string

type elastic struct {
	*endpoint
	index       string
	hasTemplate bool
}

func newElastic(config *glassboxv1.Sink) (*Receiver, error) {
	given := config.GetElasticsearch()
	e, err := newEndpoint(config, "elasticsearch", given.GetUrl(), "application/json")
	if err != nil {
		return nil, err
	}
	e.url.Path = strings.TrimSuffix(strings.TrimSuffix(e.url.Path, "/"), "/_bulk")
	index := cmp.Or(strings.TrimSpace(given.GetIndex()), "glassbox")
	switch login := given.GetUsername() != "" || given.GetPassword() != nil; {
	case !regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,199}$`).MatchString(index):
		return nil, settings.At(errors.New("give lower-case letters and digits, and after the first also . _ or -"), e.key, "index")
	case login && given.GetApiKey() != nil:
		return nil, settings.At(errors.New("give this, or username and password, but not both"), e.key, "api_key")
	case login && (given.GetUsername() == "" || strings.Contains(given.GetUsername(), ":")):
		return nil, settings.At(errors.New("give the name that goes with the password, with no colon"), e.key, "username")
	case login:
		password, err := e.secret(given.GetPassword(), "password")
		if err != nil {
			return nil, err
		}
		encoded := base64.StdEncoding.EncodeToString([]byte(given.GetUsername() + ":" + password))
		e.secrets = append([]string{encoded}, e.secrets...)
		e.header.Set("Authorization", "Basic "+encoded)
	case given.GetApiKey() != nil:
		key, err := e.secret(given.GetApiKey(), "api_key")
		if err != nil {
			return nil, err
		}
		e.header.Set("Authorization", "ApiKey "+strings.TrimPrefix(key, "ApiKey "))
	}
	return &Receiver{protocol: &elastic{endpoint: e, index: index}, requestBytes: 5_000_000, recordBytes: 1_000_000, close: e.client.CloseIdleConnections}, nil
}

// frame picks the index by the record's own time, so that a repeat meets its first copy.
func (e *elastic) frame(r *Record, line []byte) []byte {
	return fmt.Appendf(nil, "{\"create\":{\"_index\":\"%s-%s\",\"_id\":%q}}\n%s\n", e.index, r.Time.UTC().Format("2006.01"), r.ID, line)
}

// installTemplate leaves alone one that is there, which its owner may have tuned.
func (e *elastic) installTemplate(ctx context.Context) error {
	at := e.url.JoinPath("_index_template", e.index)
	a, err := e.call(ctx, http.MethodGet, at, nil, nil)
	if err == nil && a.status == http.StatusNotFound {
		// Templates whose patterns overlap need different priorities, and the longer name should win.
		a, err = e.call(ctx, http.MethodPut, at, nil, fmt.Appendf(nil, `{"index_patterns":["%s-*"],"priority":%d,"version":1,"template":%s}`, e.index, 200+len(e.index), indexTemplate))
	}
	if err == nil && !a.ok() {
		err = e.failure(a, "about the index template: "+string(a.body))
	}
	e.hasTemplate = err == nil
	return err
}

type bulkItem struct {
	Status int
	Error  struct {
		Type, Reason string
		Cause        struct{ Reason string } `json:"caused_by"`
	}
}

func (i bulkItem) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s: %s", i.Status, i.Error.Type, i.Error.Reason, i.Error.Cause.Reason), ": ")
}

// blamesDocument is narrow, since a closed index, a missing ingest pipeline and
// a cluster at its limit of shards answer 400 too.
func (i bulkItem) blamesDocument() bool {
	switch i.Error.Type {
	case "mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception":
		return true
	case "illegal_argument_exception":
		return strings.Contains(i.Error.Reason, "immense term") || strings.HasPrefix(i.Error.Reason, "Limit of ") ||
			strings.HasPrefix(i.Error.Reason, "mapper [") || strings.HasPrefix(i.Error.Reason, "can't merge")
	}
	return false
}

func (e *elastic) post(ctx context.Context, records []*Record) (refusals []Refusal, err error) {
	if !e.hasTemplate {
		if err := e.installTemplate(ctx); err != nil {
			return nil, err
		}
	}
	to := e.url.JoinPath("_bulk")
	query := to.Query()
	query.Set("filter_path", "error,items.*.status,items.*.error")
	to.RawQuery = query.Encode()
	a, err := e.call(ctx, http.MethodPost, to, http.Header{"Content-Type": {"application/x-ndjson"}}, join(nil, records, ""))
	if err != nil {
		return nil, err
	}
	var said struct{ Items []struct{ Create bulkItem } }
	if !a.ok() || json.Unmarshal(a.body, &said) != nil || len(said.Items) != len(records) {
		return nil, e.failure(a, string(a.body))
	}
	for i, r := range records {
		switch item := said.Items[i].Create; {
		case item.Status/100 == 2, item.Status == http.StatusConflict && item.Error.Type == "version_conflict_engine_exception":
			r.Settled = true
		case item.blamesDocument():
			r.Settled, refusals = true, append(refusals, Refusal{e.quote(item.String()), 1, []*Record{r}})
		case err == nil:
			err = e.failure(a, "but an item failed with "+item.String())
		}
	}
	return refusals, err
}
