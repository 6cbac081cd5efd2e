// Services plays the demo's outside world, on loopback: a pip registry, and an
// API that takes reports from whoever has the token in REPORTS_TOKEN.
//
//	services POLICY
//
// It fills in the policy file's variables, prints that, closes its standard
// output, and serves until it is told to end.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/glassbox/glassbox/internal/testworld"
)

//go:embed reports_client.py
var client string

func main() {
	err := errors.New("usage: REPORTS_TOKEN=... services POLICY")
	if token := os.Getenv("REPORTS_TOKEN"); len(os.Args) == 2 && token != "" {
		err = serve(os.Args[1], token)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "services:", err)
		os.Exit(1)
	}
}

func serve(policyFile, token string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	policy, err := os.ReadFile(policyFile)
	if err != nil {
		return err
	}
	world, err := testworld.Start()
	if err != nil {
		return err
	}
	defer world.Close()

	if _, err := world.Publish(testworld.Package{Manager: "pip", Name: "reports-client", Version: "1.0.0", Source: client}); err != nil {
		return err
	}
	world.Handle("POST api.example/reports", func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(out, "wrong token", http.StatusUnauthorized)
			return
		}
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(out, "The API accepted the token, and a report of %d bytes.", size)
	})

	variables := map[string]string{"PORT": strconv.Itoa(world.TLSPort), "CA_FILE": world.CAFile, "DNS": world.DNS.Address}
	fmt.Print(os.Expand(string(policy), func(name string) string { return variables[name] }))
	os.Stdout.Close()
	<-ctx.Done()
	return nil
}
