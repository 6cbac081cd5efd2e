package siem

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/glassbox/glassbox/internal/event"
)

func validate(t *testing.T, lines ...string) (string, error) {
	validator := exec.CommandContext(t.Context(), "go", "run", "-C", "../../../tools/ocsf", ".")
	validator.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	said, err := validator.CombinedOutput()
	return string(said), err
}

func TestOCSFsOwnValidatorAcceptsEveryLine(t *testing.T) {
	lines := everyLine(ocsf)
	if said, err := validate(t, lines...); err != nil || !strings.Contains(said, fmt.Sprintln(len(lines), "checked")) {
		t.Errorf("%v\n%.6000s", err, said)
	}
	wrong := strings.Replace(string(ocsf.Append(nil, sample(event.FileRead, event.Success), 0)), `"path"`, `"paht"`, 1)
	if said, err := validate(t, wrong); err == nil || !strings.Contains(said, "paht") {
		t.Errorf("a misspelt field passed: %s", said)
	}
}

// flatten gives each value's path, with no mark for arrays, as Elasticsearch sees it.
func flatten(path string, value any, visit func(path string, value any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			flatten(path, item, visit)
		}
		return
	case map[string]any:
		for name, member := range value {
			flatten(strings.TrimPrefix(path+"."+name, "."), member, visit)
		}
	}
	visit(path, value)
}

func visitFields(t testing.TB, line string, visit func(path string, value any)) {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	var parsed any
	if err := decoder.Decode(&parsed); err != nil || decoder.More() {
		t.Fatalf("%v: %.2000s", err, line)
	}
	flatten("", parsed, visit)
}

func TestAnOCSFFieldHasOneType(t *testing.T) {
	types := map[string]string{}
	for _, line := range everyLine(ocsf) {
		visitFields(t, line, func(path string, value any) {
			now := fmt.Sprintf("%T", value)
			if number, ok := value.(json.Number); ok {
				if _, err := number.Int64(); err != nil {
					t.Fatalf("%s: %v", path, err)
				}
			}
			if before, seen := types[path]; seen && before != now {
				t.Fatalf("%s is both %s and %s", path, before, now)
			}
			types[path] = now
		})
	}
}

func TestOCSFFillsTheStandardFields(t *testing.T) {
	session := "cd" + strings.Repeat("0", 30)
	for name, want := range map[string]map[string]string{
		"process.exec success": {
			"type_uid": "100701", "time": "1700000000123", "metadata.original_time": "2023-11-14T22:13:20.123456789Z",
			"metadata.tenant_uid": "acme", "metadata.log_name": "host.example/1", "device.uid": session,
			"process.cmd_line": "sh /job/x 'a b'", "process.name": "dash", "process.uid": session + "/7", "process.user.uid": "1000",
			"process.parent_process.uid": session + "/2", "message": "process.exec sh /job/x 'a b'", "status_id": "1",
		},
		"process.exit success":    {"type_uid": "100702", "exit_code": "0"},
		"file.read attempt":       {"type_uid": "100102", "file.name": "shadow", "unmapped.sensitive": "true", "actor.process.pid": "42", "status_id": "0"},
		"file.rename attempt":     {"type_uid": "100105", "file.path": "/job/a", "file_result.path": "/job/b"},
		"file.request failure":    {"type_uid": "100105", "actor.user.uid": "k1", "status_detail": "no room", "status_id": "2"},
		"dns.query denied":        {"query.hostname": "api.example", "disposition": "Blocked", "policy.name": "network.allow[0]", "severity_id": "3"},
		"net.connection success":  {"type_uid": "400102", "dst_endpoint.ip": "2001:db8::1", "dst_endpoint.port": "443", "traffic.bytes_out": "5"},
		"net.connection denied":   {"type_uid": "400105", "message": "denied: net.connection https api.example:443"},
		"http.request success":    {"type_uid": "400206", "http_request.url.path": "/a", "http_response.code": "201", "dst_endpoint.port": "443"},
		"package.install attempt": {"type_uid": "600201", "app.name": "six", "unmapped.package.manager": "pip"},
		"api.login denied":        {"type_uid": "300201", "src_endpoint.ip": "192.0.2.9", "count": "3"},
		"finding failure":         {"type_uid": "200401", "finding_info.types": "fork", "severity_id": "5", "message": "finding fork: two histories"},
	} {
		kind, outcome, _ := strings.Cut(name, " ")
		expect(t, ocsf, ocsf.Append(nil, sample(kind, outcome), 0), want)
	}
}
