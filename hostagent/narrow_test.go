//go:build linux

package hostagent

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestALowerPolicyOnlyNarrows(t *testing.T) {
	parse := func(text string) *glassboxv1.Policy {
		policy := &glassboxv1.Policy{}
		if err := prototext.Unmarshal([]byte(text), policy); err != nil {
			t.Fatal(err)
		}
		return policy
	}
	const denied = "denied"
	for _, c := range []struct{ upper, lower, want string }{
		{`min_isolation: "kvm"`, `min_isolation: "emulated"`, `min_isolation: "kvm"`},
		{``, `allow_nested_namespaces: true`, denied},
		{`allow_nested_namespaces: true`, ``, ``},
		{`reads {all: true sensitive: "/a"}`, `reads {sensitive: "/b"}`, `reads {all: true sensitive: ["/b", "/a"]}`},
		{`files {exportable: "/out" scanner: "scan" max_upload_bytes: 5}`, ``, `files {exportable: "/out" scanner: "scan" max_upload_bytes: 5}`},
		{`files {exportable: "/out/"}`, `files {exportable: "/out/a"}`, `files {exportable: "/out/a"}`},
		{`files {exportable: "/out"}`, `files {exportable: "/outside"}`, denied},
		{`files {writable: "/out"}`, `files {writable: "/out/../etc"}`, denied},
		{`files {max_download_bytes: 5}`, `files {max_download_bytes: 6}`, denied},
		{`files {scanner: "scan"}`, `files {scanner: "true"}`, denied},
	} {
		got, err := NarrowPolicy(parse(c.upper), parse(c.lower))
		if c.want == denied && !errors.Is(err, ErrPolicy) || c.want != denied && (err != nil || !proto.Equal(got, parse(c.want))) {
			t.Errorf("{%s} under {%s}: got {%v}, %v; want {%s}", c.lower, c.upper, got, err, c.want)
		}
	}
}
