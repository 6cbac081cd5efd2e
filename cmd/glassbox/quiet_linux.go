package main

import (
	"log/slog"

	"k8s.io/klog/v2"
)

// Tessera logs each error that it also returns, and the user is told those once.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }
