package sink

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// cluster answers _bulk, and fails each item for which fail returns a result.
func cluster(t *testing.T, in *inbox, fail func(document []byte) string) handler {
	var mu sync.Mutex
	hasTemplate := false
	return func(w http.ResponseWriter, request *http.Request, body []byte) {
		mu.Lock()
		defer mu.Unlock()
		switch user, password, _ := request.BasicAuth(); {
		case request.Header.Get("Authorization") != "ApiKey "+token && (user != "me" || password != token):
			w.WriteHeader(http.StatusUnauthorized)
		case request.URL.Path == "/_index_template/glassbox" && request.Method == http.MethodGet:
			if !hasTemplate {
				w.WriteHeader(http.StatusNotFound)
			}
		case request.URL.Path == "/_index_template/glassbox" && !hasTemplate && json.Valid(body):
			hasTemplate = true
		case request.URL.Path == "/_bulk" && hasTemplate:
			var items []string
			for lines := bytes.Split(body, []byte("\n")); len(lines) > 1; lines = lines[2:] {
				var action struct{ Create map[string]string }
				if err := json.Unmarshal(lines[0], &action); err != nil || action.Create["_index"] != "glassbox-2026.03" {
					t.Errorf("action %.200s: %v", lines[0], err)
				}
				result := fail(lines[1])
				if in.get(action.Create["_id"]).copies > 0 {
					result = `{"status":409,"error":{"type":"version_conflict_engine_exception"}}`
				} else if result == "" {
					result = `{"status":201}`
					in.keep(t, lines[1])
				}
				items = append(items, `{"create":`+result+`}`)
			}
			reply(w, 200, `{"items":[%s]}`, strings.Join(items, ","))
		default:
			t.Errorf("asked %s %s", request.Method, request.URL)
		}
	}
}

func TestElasticSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	in, address := &inbox{}, freeAddress(t)
	newRig(t, httpSinks[1], "http://"+address).surviveOutage(in, 1_000_000, serveAt(t, address, cluster(t, in, func([]byte) string { return "" })))
}

func TestAFailedBulkItemIsRetriedOrSetAside(t *testing.T) {
	passing := []string{
		`{"status":429,"error":{"type":"es_rejected_execution_exception"}}`,
		`{"status":404,"error":{"type":"index_not_found_exception"}}`,
		`{"status":400,"error":{"type":"illegal_argument_exception","reason":"pipeline with id [x] does not exist"}}`,
	}
	in, plain := &inbox{}, 0
	r := newRig(t, "elasticsearch: {url: %q, username: me, password: TOKEN}", serve(t, cluster(t, in, func(document []byte) (result string) {
		switch {
		case bytes.Contains(document, []byte("poison")):
			result = `{"status":400,"error":{"type":"document_parsing_exception","reason":"failed to parse","caused_by":{"reason":"no poison"}}}`
		case !bytes.Contains(document, []byte("unlucky")):
			plain++
		case len(passing) > 0:
			result, passing = passing[0], passing[1:]
		}
		return result
	})))
	r.execs(2)
	r.exec("unlucky")
	bad := r.exec("poison")
	r.execs(2)
	check(t, r.once())
	if r.wantAll(in, bad); plain != 4 || r.status().SetAside != 1 || r.setAside()[bad] != "400 document_parsing_exception: failed to parse: no poison" {
		t.Errorf("%d sends of 4 plain events, %+v, %v", plain, r.status(), r.setAside())
	}
}
