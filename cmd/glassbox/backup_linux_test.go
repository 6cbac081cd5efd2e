package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALogWithNoSessionYetGoesOnAfterARestore(t *testing.T) {
	newHost(t)
	cli(t, "key", "init").want(t, 0)
	cli(t, "backup", "monday", "--with-key").want(t, 0)
	must(t, os.RemoveAll(os.Getenv("GLASSBOX_DATA")))
	cli(t, "restore", "monday").want(t, 0)
	cli(t, "key", "rotate").want(t, 0)
	recordInto(t, "first.zip")
}

func TestABackupWithTheKeyIsNotMadeWithoutIt(t *testing.T) {
	bundledSession(t)
	must(t, os.Remove(filepath.Join(os.Getenv("GLASSBOX_DATA"), "keys", "signer.pem")))
	cli(t, "backup", "monday", "--with-key").want(t, 1).warns(t, "leave out --with-key")
	cli(t, "backup", "monday").want(t, 0)
}

func TestANewLogTooNeedsABackupAndAnEmptyFolder(t *testing.T) {
	bundledSession(t)
	data := os.Getenv("GLASSBOX_DATA")
	cli(t, "backup", "monday").want(t, 0)
	cli(t, "restore", "monday", "--new-log").wantError(t, 1, "is not empty")
	t.Setenv("GLASSBOX_DATA", filepath.Join(t.TempDir(), "new"))
	cli(t, "restore", data, "--new-log").wantError(t, 1, "no backup")
	cli(t, "restore", "monday", "--new-log").want(t, 0)
	cli(t, "key", "init").want(t, 0)
}

func TestBackupAndRestoreNameDamagedStreamsAndKeepTheRest(t *testing.T) {
	newHost(t)
	l, stream := openSession(t)
	_, err := stream.Close(t.Context())
	must(t, err)
	must(t, l.Close())
	cli(t, "key", "rotate").want(t, 0)
	host, err := l.HostStream()
	must(t, err)
	tenants, err := l.Tenants()
	must(t, err)
	tenant, err := l.TenantStream(tenants[0])
	must(t, err)
	data := os.Getenv("GLASSBOX_DATA")
	streams := filepath.Join(data, "ledger", "streams")

	details := filepath.Join(streams, host.String(), "details")
	content, err := os.ReadFile(details)
	must(t, err)
	content[len(content)-9]++
	must(t, os.WriteFile(details, content, 0o600))
	cli(t, "backup", "altered").want(t, 3).warns(t, "stream "+host.String())

	must(t, os.RemoveAll(filepath.Join(streams, stream.ID().String())))
	cli(t, "backup", "lacking", "--with-key").want(t, 3).warns(t, stream.ID().String()+" is missing")

	must(t, os.RemoveAll(data))
	must(t, os.RemoveAll(filepath.Join("lacking", "ledger", "streams")))
	got := cli(t, "restore", "lacking").want(t, 3)
	got.warns(t, host.String()+" is missing")
	got.warns(t, tenant.String()+" is missing")
}
