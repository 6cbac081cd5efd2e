//go:build !linux

package main

import "github.com/glassbox/glassbox/ledger/record"

func (localOwner) Of(record.StreamID) (host, tenant string) { return "", "" }
