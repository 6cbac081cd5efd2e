// Package conformance is the one suite that every runtime passes. It drives
// real VMs through hostagent's API alone, and asks the same of each.
//
// GLASSBOX_TEST_RUNTIME names the runtime, and defaults to qemu-emulated, which
// `make test` runs. `make test-kvm` runs the others.
package conformance
