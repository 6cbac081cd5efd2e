//go:build linux

// Servers runs the demo's Kafka and ClickHouse, on loopback.
//
//	servers FOLDER
//
// It prints three addresses on one line (Kafka's, ClickHouse's, and
// ClickHouse's for HTTP), and serves until it is told to end.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/glassbox/glassbox/internal/testpipeline"
)

func main() {
	err := errors.New("usage: servers FOLDER")
	if len(os.Args) == 2 {
		err = serve(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "servers:", err)
		os.Exit(1)
	}
}

func serve(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	clickHouse, err := testpipeline.StartClickHouse(dir)
	if err != nil {
		return err
	}
	defer clickHouse.Stop()
	kafka, err := testpipeline.StartKafka(dir)
	if err != nil {
		return err
	}
	defer kafka.Stop()
	fmt.Println(kafka.Address, clickHouse.Address, clickHouse.HTTPAddress)
	<-ctx.Done()
	return nil
}
