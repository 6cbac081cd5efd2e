package receiver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const protobufType = "application/x-protobuf"

// otlp writes its few fields by number, since the generated packages would add
// gRPC to every start of the program.
type otlp struct{ *endpoint }

func newOTLP(config *glassboxv1.Sink) (*Receiver, error) {
	given := config.GetOtlp()
	e, err := newEndpoint(config, "otlp", given.GetUrl(), protobufType)
	if err != nil {
		return nil, err
	}
	e.url.Path = strings.TrimSuffix(strings.TrimSuffix(e.url.Path, "/"), "/v1/logs") + "/v1/logs"
	for _, name := range slices.Sorted(maps.Keys(given.GetHeaders())) {
		if !httpguts.ValidHeaderFieldName(name) || strings.HasPrefix(strings.ToLower(name), "content-") {
			return nil, settings.At(errors.New("give a header's name, such as Authorization, and none that begins with Content-"), e.key, "headers", name)
		}
		value, err := e.secret(given.GetHeaders()[name], "headers", name)
		if err != nil {
			return nil, err
		}
		e.header.Set(name, value)
	}
	return &Receiver{protocol: otlp{e}, requestBytes: 1_000_000, recordBytes: 250_000, close: e.client.CloseIdleConnections}, nil
}

func appendField(b []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
}

// appendAttribute adds a KeyValue{key = 1, value = 2: AnyValue{string_value = 1}}.
func appendAttribute(b []byte, number protowire.Number, key, value string) []byte {
	if value == "" {
		return b
	}
	return appendField(b, number, appendField(appendField(nil, 1, []byte(key)), 2, appendField(nil, 1, []byte(strings.ToValidUTF8(value, "?")))))
}

// frame returns a LogRecord, as field 2 of ScopeLogs.
func (otlp) frame(r *Record, line []byte) []byte {
	const timeUnixNano, severityNumber, body, attributes, observedTimeUnixNano, eventName = 1, 2, 5, 6, 11, 12
	// INFO, INFO2, WARN, ERROR and FATAL.
	severity := [...]uint64{9, 10, 13, 17, 21}[min(max(r.Severity, 1), 5)-1]
	b := make([]byte, 0, len(line)+512)
	b = protowire.AppendFixed64(protowire.AppendTag(b, timeUnixNano, protowire.Fixed64Type), uint64(r.Time.UnixNano()))
	b = protowire.AppendFixed64(protowire.AppendTag(b, observedTimeUnixNano, protowire.Fixed64Type), uint64(time.Now().UnixNano()))
	b = protowire.AppendVarint(protowire.AppendTag(b, severityNumber, protowire.VarintType), severity)
	b = appendField(b, eventName, []byte("glassbox."+r.Kind))
	b = appendField(b, body, appendField(nil, 1, line))
	b = appendAttribute(b, attributes, "log.record.uid", r.ID)
	b = appendAttribute(b, attributes, "session.id", r.Stream)
	b = appendAttribute(b, attributes, "glassbox.tenant", r.Tenant)
	return appendField(nil, 2, b)
}

// exportRequest has a ResourceLogs{resource = 1, scope_logs = 2} for each run of one host's records.
func exportRequest(records []*Record) (body []byte) {
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].Host == records[0].Host {
			n++
		}
		resource := appendAttribute(appendAttribute(nil, 1, "service.name", "glassbox"), 1, "host.name", records[0].Host)
		scopeLogs := join(appendField(nil, 1, appendField(nil, 1, []byte("glassbox"))), records[:n], "")
		body, records = appendField(body, 1, appendField(appendField(nil, 1, resource), 2, scopeLogs)), records[n:]
	}
	return body
}

func (o otlp) post(ctx context.Context, records []*Record) ([]Refusal, error) {
	a, err := o.call(ctx, http.MethodPost, o.url, nil, exportRequest(records))
	if err != nil {
		return nil, err
	}
	binary := strings.Contains(a.header.Get("Content-Type"), "protobuf")
	if !a.ok() {
		said := a.body
		if message, _, ok := readField(a.body, 2); binary && ok { // Status.message
			said = message
		}
		if err = o.failure(a, string(said)); a.status == http.StatusBadRequest {
			err = badRecord{err, -1, false}
		}
		return nil, err
	}
	rejected, why, ok := partialSuccess(a.body, binary)
	if !ok {
		return nil, o.failure(a, "but not in OTLP: "+string(a.body))
	}
	if count := min(rejected, int64(len(records))); count > 0 {
		// The protocol forbids sending these again, and does not say which they are.
		return []Refusal{{fmt.Sprintf("%s rejected %d of %d records: %s", o.url.Host, count, len(records), o.quote(why)), int(count), records}}, nil
	}
	return nil, nil
}

// partialSuccess reads an ExportLogsServiceResponse. Some receivers answer in
// JSON whatever they were sent.
func partialSuccess(body []byte, binary bool) (rejected int64, why string, ok bool) {
	if binary || len(body) == 0 {
		partial, _, whole := readField(body, 1)
		_, count, _ := readField(partial, 1)
		message, _, ok := readField(partial, 2)
		return int64(count), string(message), whole && ok
	}
	said := struct {
		PartialSuccess struct {
			RejectedLogRecords json.Number
			ErrorMessage       string
		}
	}{}
	said.PartialSuccess.RejectedLogRecords = "0"
	malformed := json.Unmarshal(body, &said)
	rejected, err := said.PartialSuccess.RejectedLogRecords.Int64()
	return rejected, said.PartialSuccess.ErrorMessage, malformed == nil && err == nil
}

// readField finds a field of a protobuf message. ok is false if it is no message.
func readField(message []byte, wanted protowire.Number) (data []byte, integer uint64, ok bool) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, 0, false
		}
		_, _, tag := protowire.ConsumeTag(message)
		if number == wanted && kind == protowire.BytesType {
			data, _ = protowire.ConsumeBytes(message[tag:])
		} else if number == wanted && kind == protowire.VarintType {
			integer, _ = protowire.ConsumeVarint(message[tag:])
		}
		message = message[size:]
	}
	return data, integer, true
}
