package main

import (
	"github.com/glassbox/glassbox/ledger"
	"github.com/glassbox/glassbox/ledger/record"
)

func (localOwner) Of(id record.StreamID) (host, tenant string) {
	dir, err := dataDir()
	if err != nil {
		return "", ""
	}
	l, err := ledger.OpenReadOnly(dir)
	if err != nil {
		return "", ""
	}
	defer l.Close()
	info, _ := l.Info(id) // Reading the events reports any damage.
	return originOf(l.PublicKeys()), info.Tenant
}
