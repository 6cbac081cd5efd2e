// Glassbox runs a command in a microVM and hands back evidence of what it did.
//
// This package is flags and wiring. Results go to standard output and all else
// to standard error. The commands that read a bundle or call a server build on
// every system; those that start a VM come from hostCommands.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(execute(context.Background(), newRoot(), os.Args[1:]))
}
