#!/usr/bin/env bash
# Runs the conformance suite for each runtime that needs KVM. FIRECRACKER names
# Firecracker's binary, if that is not on PATH.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

CGO_ENABLED=0 go test -trimpath -c -o "$scratch/suite" ./hostagent/internal/conformance
# The base image comes from the network, which an emulated machine lacks.
GLASSBOX_DATA=$scratch/data bin/glassbox run --runtime qemu-emulated -- true >&2

conforms() (
	echo "test-kvm: $1" >&2
	cd hostagent/internal/conformance
	PATH=$scratch:$PATH GLASSBOX_TEST_VM=1 GLASSBOX_TEST_RUNTIME=$1 ../../../test/kvm/run.sh "$scratch/suite" -test.v -test.timeout 40m
)

failed=()
if firecracker=$(command -v "${FIRECRACKER:-firecracker}"); then
	ln -s "$(readlink -f "$firecracker")" "$scratch/firecracker"
	conforms firecracker || failed+=(firecracker)
else
	echo "test-kvm: ${FIRECRACKER:-firecracker} was not found; put Firecracker on PATH, or set FIRECRACKER to its binary" >&2
	failed+=(firecracker)
fi
conforms qemu-kvm || failed+=(qemu-kvm)
if ((${#failed[@]} > 0)); then
	echo "test-kvm: failed: ${failed[*]}" >&2
	exit 1
fi
