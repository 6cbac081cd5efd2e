//go:build linux

// Command glassbox-init is PID 1 of every Glassbox guest. It is embedded in
// glassbox, and is of no use on a host.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/glassbox/glassbox/guest"
)

func main() {
	// Returning panics the kernel, which is how the host learns of it.
	fmt.Fprintln(os.Stderr, "glassbox-init:", guest.Run(context.Background()))
	os.Exit(1)
}
