package main

import (
	"log"
	"log/slog"
	"os"

	"k8s.io/klog/v2"
)

// Tessera logs each error that it also returns, and the user is told those
// once. Nothing of our own uses these global loggers.
func init() {
	silent := slog.New(slog.DiscardHandler)
	klog.SetSlogLogger(silent)
	slog.SetDefault(silent)
	log.SetOutput(os.Stderr) // which SetDefault took over
}
