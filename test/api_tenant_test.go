//go:build linux

package test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// everyMethod comes from the descriptors, so a new method is tested unasked.
func everyMethod() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("glassbox.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j := range file.Services().Get(i).Methods().Len() {
				methods = append(methods, file.Services().Get(i).Methods().Get(j))
			}
		}
		return true
	})
	return methods
}

// targets are the things that a request can name.
type targets struct{ session, key, hold, template string }

// requestFor returns a valid request, and whether it names one of the targets.
func requestFor(t *testing.T, method protoreflect.MethodDescriptor, of targets) (_ proto.Message, names bool) {
	t.Helper()
	values := map[string]string{
		"session_id": `"` + of.session + `"`, "execution_id": `"` + of.session + `-1"`, "key_id": `"` + of.key + `"`,
		"argv": `["touch", "/touched"]`, "path": `"/private"`, "destination": `"/touched"`, "file": `{"path": "/touched"}`, "end": "true",
		"remaining": `"1s"`, "size": `{"rows": 1, "columns": 1}`, "signal": "9", "data": `"eAo="`,
		"secret": `{"name": "TOKEN", "value": "0123456789"}`,
	}
	// Other requests have optional fields of these names.
	switch method.Name() {
	case "UpdatePolicy":
		values["policy"] = `{"network": {}}`
	case "ExportEvents":
		// Not api.call: a stranger's own trail has the ids that it tried.
		values["filter"] = `{"kinds": ["session", "command", "process", "file"]}`
	case "GetSnapshot", "DeleteSnapshot", "SalvageSnapshot":
		// No snapshot has this id. A real one is hidden in TestSnapshotsAreBoundedCheckedAndExpire.
		values["snapshot_id"] = `"` + of.session + `"`
	case "DeleteSecret":
		values["name"] = `"TOKEN"`
	case "Erase":
		values["reason"] = `"asked"`
	case "SetHold", "EndHold":
		values["name"], values["reason"], names = `"`+of.hold+`"`, `"asked"`, true
	case "GetTemplate", "GetInventory", "DeleteTemplate":
		values["template"], names = `"`+of.template+`"`, true
	case "GetVolume", "DeleteVolume", "GetVolumeLog":
		values["name"], names = `"`+of.template+`"`, true
	case "CreateVolume":
		values["name"], values["size_bytes"] = `"`+strings.ToLower(rand.Text())+`"`, "16777216"
	case "CreateTemplate":
		values["name"], values["refresh"], names = `"`+of.template+`"`, "true", true
	case "UploadTemplate":
		values["name"], values["data"] = `"uploaded"`, `"`+base64.StdEncoding.EncodeToString(savedImage(t, imageWith(t, nil)))+`"`
	}
	var fields []string
	for i := range method.Input().Fields().Len() {
		name := string(method.Input().Fields().Get(i).Name())
		isID := name == "id" || strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "_ids")
		if value, known := values[name]; known {
			fields, names = append(fields, fmt.Sprintf("%q: %s", name, value)), names || isID
		} else if isID {
			t.Fatalf("add a target for the field %s", name)
		}
	}
	request := dynamicpb.NewMessage(method.Input())
	return succeeds(request, protojson.Unmarshal([]byte("{"+strings.Join(fields, ",")+"}"), request))(t), names
}

// webAnswer is a gRPC-Web response. The status and reason are those of its trailers.
type webAnswer struct {
	messages             []string
	status, reason, text string
}

// callOverGRPCWeb speaks the protocol by hand, and so shares no code with the server.
func (c *apiClient) callOverGRPCWeb(t *testing.T, method protoreflect.MethodDescriptor, request proto.Message) (answer webAnswer) {
	t.Helper()
	encoded := succeeds(proto.Marshal(request))(t)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))), encoded...)
	got := c.fetch(t, http.MethodPost, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()), bytes.NewReader(frame),
		"Content-Type", "application/grpc-web+proto", "Grpc-Timeout", "60S")
	if got.status != http.StatusOK {
		t.Fatalf("got %v", got)
	}
	for rest := got.body; rest != ""; {
		end := 5 + binary.BigEndian.Uint32([]byte(rest[1:5]))
		if rest[0]&0x80 == 0 {
			answer.messages = append(answer.messages, rest[5:end])
		} else {
			for line := range strings.Lines(rest[5:end]) {
				name, value, _ := strings.Cut(line, ":")
				got.header.Set(name, strings.TrimSpace(value))
			}
		}
		rest = rest[end:]
	}
	answer.status, answer.reason, answer.text = got.header.Get("Grpc-Status"), got.header.Get("Glassbox-Reason"), got.header.Get("Grpc-Message")
	return answer
}

// plainRoutes are the routes that no descriptor lists, with the role that each needs.
var plainRoutes = map[string]string{"/v1/sessions/%s/bundle": "audit", "/v1/executions/%s-1/output": "run", "/v1/executions/%s-1/terminal": "run"}

func (c *apiClient) callPlainRoute(t *testing.T, route, session string) httpAnswer {
	t.Helper()
	var headers []string
	if strings.HasSuffix(route, "/terminal") {
		headers = []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}
	}
	return c.fetch(t, http.MethodGet, fmt.Sprintf(route, session), nil, headers...)
}

func TestAPIHidesOneTenantFromAnother(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	owner := s.clientOver(&http.Transport{}, s.key("owner", "--role", "admin"))
	stranger := s.clientOver(&http.Transport{}, s.key("stranger", "--role", "admin"))
	b := owner.sandbox(t, nil)
	execution := b.start(t, "echo private | tee /private; stty -echo; read line; echo $line $(stty size)", &glassboxv1.StartExecutionRequest{Terminal: &glassboxv1.TerminalSize{Rows: 24, Columns: 80}})
	owned := targets{b.id, succeeds(owner.ListKeys(t.Context(), &glassboxv1.ListKeysRequest{}))(t).Keys[0].Id, "case-1", "template-1"}
	unknown := targets{unknownSession, "fedcba9876543210", "case-2", "template-2"}
	asUnknown := strings.NewReplacer(owned.session, unknown.session, owned.key, unknown.key, owned.hold, unknown.hold, owned.template, unknown.template)
	s.cliAs("owner").must("template", "import", owned.template, s.saveImage("image.tar", imageWith(t, nil)))
	s.cliAs("owner").must("volume", "create", owned.template, "--size", "16M")
	s.must("hold", "set", owned.hold, b.id, "--reason", "asked")

	probe := func(t *testing.T) {
		for _, method := range everyMethod() {
			request, names := requestFor(t, method, owned)
			if names {
				continue
			}
			got := stranger.callOverGRPCWeb(t, method, request)
			if all := strings.Join(got.messages, ""); got.status != "0" || asUnknown.Replace(all) != all || strings.Contains(all, "owner") {
				t.Errorf("%s gave %q", method.Name(), got)
			}
		}
		for _, method := range everyMethod() {
			request, names := requestFor(t, method, owned)
			if !names {
				continue
			}
			control, _ := requestFor(t, method, unknown)
			got, want := stranger.callOverGRPCWeb(t, method, request), stranger.callOverGRPCWeb(t, method, control)
			if got.reason != "not_found" || got.status != want.status || asUnknown.Replace(got.text) != want.text || len(got.messages) > 0 {
				t.Errorf("%s gave %q, and for an unknown id %q", method.Name(), got, want)
			}
		}
		for route := range plainRoutes {
			got, want := stranger.callPlainRoute(t, route, b.id), stranger.callPlainRoute(t, route, unknown.session)
			if got.status != http.StatusNotFound || got.header.Get("Glassbox-Reason") != "not_found" || asUnknown.Replace(got.body) != want.body {
				t.Errorf("%s gave %v, and for an unknown id %v", route, got, want)
			}
		}
	}
	t.Run("while its session runs", probe)
	b.prints(t, "cat /private; test ! -e /touched", "private\n")
	succeeds(b.WriteInput(t.Context(), &glassboxv1.WriteInputRequest{ExecutionId: execution, Data: []byte("untouched\r")}))(t)
	b.awaitOutput(t, execution, "untouched 24 80")
	b.destroy(t)
	t.Run("after it has closed", probe)

	if got := owner.callPlainRoute(t, "/v1/sessions/%s/bundle", b.id); got.status == http.StatusOK {
		s.verifyBundle([]byte(got.body), "").is(t, 0)
	} else {
		t.Errorf("the owner got %v", got)
	}
	byName := &glassboxv1.EraseRequest{Scope: &glassboxv1.EraseRequest_Tenant{Tenant: "owner"}, Reason: "asked"}
	fails(stranger.privacy().Erase(t.Context(), byName))(t, "not_found")
	if holds := s.must("hold", "list", "--tenant", "owner"); strings.Count(holds, b.id) != 1 {
		t.Errorf("the owner's holds are now\n%s", holds)
	}
	// A tenant's own stream has an id of the same form as a session's.
	stream := owner.list(t, "")[0].StreamId
	fails(stranger.ListEvents(t.Context(), &glassboxv1.ListEventsRequest{SessionId: stream}))(t, "not_found")
	fails(received(stranger.DownloadBundle(t.Context(), &glassboxv1.DownloadBundleRequest{SessionId: stream})))(t, "not_found")
}

// rolesFor says which roles may call a method, besides admin.
func rolesFor(method protoreflect.MethodDescriptor) []string {
	switch {
	case slices.Contains([]protoreflect.Name{"GetSession", "ListSessions", "WatchSession", "GetCheckpoint", "ListTemplates", "GetTemplate", "GetInventory", "GetSnapshot", "ListSnapshots"}, method.Name()):
		return []string{"run", "audit"}
	case method.Name() == "GetVolume", method.Name() == "ListVolumes", method.Name() == "GetStorage":
		return []string{"run", "audit"}
	case method.Parent().Name() == "AuditService", method.Parent().Name() == "LoginService", method.Name() == "GetVolumeLog":
		return []string{"audit"}
	case method.Parent().Name() == "ReviewService" && method.Name() != "GetOutputText":
		return []string{"audit"}
	case method.Parent().Name() == "KeyService", method.Parent().Name() == "PrivacyService":
		return nil
	}
	return []string{"run"}
}

func TestAPIChecksKeyAndRoleOnEveryMethod(t *testing.T) {
	t.Parallel()
	s := newHost(t).serve("")
	for _, role := range []string{"", "run", "audit"} {
		c, refusal, status := s.clientOver(&http.Transport{}, ""), "unauthenticated", http.StatusUnauthorized
		if role != "" {
			c, refusal, status = s.clientOver(&http.Transport{}, s.key("acme", "--role", role)), "role_required", http.StatusForbidden
		}
		// No server may be taken past its limit of failed logins.
		const failedLoginsEach = 40
		for i, method := range everyMethod() {
			if role == "" && i > 0 && i%failedLoginsEach == 0 {
				c = newHost(t).serve("").clientOver(&http.Transport{}, "")
			}
			request, _ := requestFor(t, method, targets{unknownSession, "fedcba9876543210", "case-2", "template-2"})
			got := c.callOverGRPCWeb(t, method, request)
			if allowed := slices.Contains(rolesFor(method), role); allowed && got.status != "0" && got.reason != "not_found" || !allowed && got.reason != refusal {
				t.Errorf("%s with the role %q gave %.100q", method.Name(), role, got)
			}
		}
		if role == "" {
			c = newHost(t).serve("").clientOver(&http.Transport{}, "")
		}
		for route, needs := range plainRoutes {
			if got := c.callPlainRoute(t, route, unknownSession); role == needs && got.status != http.StatusNotFound || role != needs && got.status != status {
				t.Errorf("%s with the role %q gave %v", route, role, got)
			}
		}
	}
}
