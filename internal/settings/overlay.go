package settings

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Overlay returns base with each field that top sets. Unlike proto.Merge, it
// replaces lists and durations whole. So it does a policy's network and
// packages, where what is left out must not be granted.
func Overlay[M proto.Message](base, top M) M {
	result := base.ProtoReflect().New()
	proto.Merge(result.Interface(), base)
	overlayFields(result, proto.Clone(top).ProtoReflect())
	overlaid, _ := result.Interface().(M)
	return overlaid
}

func overlayFields(base, top protoreflect.Message) {
	for field, value := range top.Range {
		inner := field.Message()
		if inner != nil && field.Cardinality() != protoreflect.Repeated && inner.ParentFile().Package() == "glassbox.v1" &&
			inner.Name() != "NetworkPolicy" && inner.Name() != "PackagePolicy" {
			overlayFields(base.Mutable(field).Message(), value.Message())
		} else {
			base.Set(field, value)
		}
	}
}
