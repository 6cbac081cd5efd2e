//go:build linux

package template

import glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"

// Size is a class of machine. A snapshot fixes these, so there are few; the
// guest enforces a session's exact limits within its class.
type Size struct {
	RAMBytes, DiskBytes uint64
	CPUs                int
	// Volumes gives it drives for volumes, which other machines do not pay for.
	Volumes bool
}

// SizeFor returns the smallest class that holds limits.
func SizeFor(limits *glassboxv1.Limits) Size {
	// The guest's kernel, sensor and agent; and ext4's own tables.
	const ramOverhead, overheadShare = 256 << 20, 16
	size := Size{RAMBytes: 1 << 30, DiskBytes: 4 << 30, CPUs: int(limits.GetCpuMillis()+999) / 1000}
	for size.RAMBytes-size.RAMBytes/overheadShare < limits.GetMemoryBytes()+ramOverhead {
		size.RAMBytes *= 2
	}
	for size.DiskBytes-size.DiskBytes/overheadShare < limits.GetDiskBytes() {
		size.DiskBytes *= 4
	}
	return size
}
