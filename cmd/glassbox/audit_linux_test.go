package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func auditWith(t *testing.T, args ...string) cliResult {
	return cli(t, append([]string{"audit", "--key", "host.pub"}, args...)...)
}

func TestAuditNamesASessionWhoseFolderIsSpoilt(t *testing.T) {
	newHost(t)
	endedSession(t)
	id, data := endedSession(t), os.Getenv("GLASSBOX_DATA")
	auditWith(t).want(t, 0, "INTACT", "2 intact")
	for state, spoil := range map[string]func(dir string) error{
		"missing": os.RemoveAll,
		"altered": func(dir string) error { return os.Truncate(filepath.Join(dir, "headers"), 30) },
	} {
		must(t, spoil(filepath.Join(moveToCopy(t, data), "ledger/streams", id)))
		auditWith(t).want(t, 1, "ALTERED", state+": session "+id, "1 intact, 1 "+state)
	}
	t.Setenv("GLASSBOX_DATA", data)
	_, open := openSession(t)
	auditWith(t).want(t, 3, "INCOMPLETE", "incomplete: session "+open.ID().String())
}

func TestASavedAuditCanBeRepeatedOffline(t *testing.T) {
	newHost(t)
	first, second := endedSession(t), endedSession(t)
	_, again, _ := strings.Cut(auditWith(t, "--save", "q1").want(t, 0).stdout, "offline, give ")
	again, _, _ = strings.Cut(again, "\n")
	auditWith(t, "--save", "q1").wantError(t, 2, "not empty")
	must(t, os.RemoveAll(os.Getenv("GLASSBOX_DATA")))
	offline := func() cliResult { return auditWith(t, strings.Fields(again)...) }

	must(t, os.Rename("q1/"+first+".zip", "q1/First job.ZIP"))
	must(t, os.WriteFile("q1/notes.zip", []byte("something else"), 0o600))
	offline().want(t, 0, "2 intact")
	must(t, os.Truncate("q1/"+second+".zip", 600))
	offline().want(t, 1, "altered: session "+second)
	must(t, os.Truncate("q1/"+second+".zip", 0)) // as for a bundle that could not be had
	offline().want(t, 2, "unchecked: session "+second)
	must(t, os.Remove("q1/"+second+".zip"))
	offline().want(t, 1, "missing: session "+second)
	must(t, os.Remove("q1/notes.zip"))
	must(t, os.Remove("q1/tenant.zip"))
	offline().wantError(t, 2, "no bundle of the tenant's own stream")
}

func TestADownloadThatBreaksOffAccusesNobody(t *testing.T) {
	newHost(t)
	endedSession(t)
	own := cli(t, "bundle", "tenant:local", "-o", "-").want(t, 0).stdout
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(filepath.Join(os.Getenv("GLASSBOX_DATA"), "ledger"))))
	mux.HandleFunc("/v1/tenant/bundle", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(own[:len(own)/2]))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	t.Setenv("GLASSBOX_URL", server.URL)
	t.Setenv("GLASSBOX_API_KEY", "a-key")
	auditWith(t, "--save", "q1").wantError(t, 2, "unexpected EOF")
	if left, _ := os.ReadDir("q1"); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAWrongCallOfAuditAccusesNobody(t *testing.T) {
	newHost(t)
	endedSession(t)
	for args, want := range map[string]string{
		"--tenant=nobody":                       `the tenants ["local"]`,
		"--bundles=":                            "--bundles is empty",
		"--bundles absent":                      "--bundles",
		"--session 12":                          "12",
		"--receipt host.pub":                    "receipt",
		"--log absent":                          "is not a log",
		"--since 2031-01-01 --until 2030-01-01": "later than --since",
	} {
		auditWith(t, strings.Fields(args)...).wantError(t, 2, want)
	}
	auditWith(t, "--until", "2001-01-01").want(t, 0, "0 intact")
}
