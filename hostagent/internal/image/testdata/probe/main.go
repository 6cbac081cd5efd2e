// Probe is the only program of a test's image. It says how it was run, and leaves a trace.
package main

import (
	"fmt"
	"os"
)

func main() {
	_, err := os.Stat("/tmp/ran")
	directory, _ := os.Getwd()
	bundle, _ := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	fmt.Printf("%d:%d in %s, %s, ran before %t, trusts %t", os.Getuid(), os.Getgid(), directory, os.Getenv("GREETING"), err == nil, len(bundle) > 0)
	if os.WriteFile("/tmp/ran", nil, 0o666) != nil && err != nil {
		os.Exit(1)
	}
}
