package main

import (
	"crypto/elliptic"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/glassbox/glassbox/internal/testwitness"
)

// saveOutput is a shell's ">".
func saveOutput(t *testing.T, file string, args ...string) string {
	t.Helper()
	out := cli(t, args...).want(t, 0).stdout
	must(t, os.WriteFile(file, []byte(out), 0o600))
	return out
}

// recordInto bundles a new session. Unlike openSession, it leaves host.pub as it was.
func recordInto(t *testing.T, bundle string) {
	t.Helper()
	trusted, unset := os.ReadFile("host.pub")
	l, stream := openSession(t)
	_, err := stream.Close(t.Context())
	must(t, err)
	must(t, l.Close())
	if unset == nil {
		must(t, os.WriteFile("host.pub", trusted, 0o600))
	}
	cli(t, "bundle", "last", "-o", bundle).want(t, 0)
}

func TestAnAuditorFollowsARotationAndRefusesAForgedOne(t *testing.T) {
	bundledSession(t)
	monitor := []string{"monitor", filepath.Join(os.Getenv("GLASSBOX_DATA"), "ledger", "log"), "--once", "--key"}
	cli(t, append(monitor, "host.pub")...).want(t, 0, "ok")
	statement := saveOutput(t, "rotation.txt", "key", "rotate")
	recordInto(t, "later.zip")
	cli(t, "key", "statements").want(t, 0, statement)
	cli(t, "key", "list").want(t, 0, "retired", "signs: ")
	cli(t, "events", "host").want(t, 0, "signing key changed")
	cli(t, "verify", "later.zip", "--key", "host.pub").want(t, 1, "not signed by a trusted key")
	cli(t, append(monitor, "host.pub")...).want(t, exitWrongCall)

	followed := saveOutput(t, "now.pub", "key", "follow", "rotation.txt", "--key", "host.pub")
	cli(t, "pubkey").want(t, 0, followed)
	cli(t, "verify", "job.zip", "--key", "now.pub", "--receipt", "job.receipt").want(t, 0)
	cli(t, "verify", "later.zip", "--key", "now.pub").want(t, 0)
	cli(t, append(monitor, "now.pub")...).want(t, 0, "ok")

	must(t, os.WriteFile("forged.txt", []byte(strings.Replace(statement, "\nsize ", "\nsize 1", 1)), 0o600))
	cli(t, "key", "follow", "forged.txt", "--key", "host.pub").wantError(t, 1, "was changed")
	t.Setenv("GLASSBOX_DATA", filepath.Join(t.TempDir(), "stranger"))
	cli(t, "key", "init").want(t, 0)
	saveOutput(t, "foreign.txt", "key", "rotate")
	cli(t, "key", "follow", "foreign.txt", "--key", "host.pub").wantError(t, 1, "no trusted key leads")
}

func TestAWitnessGoesOnWithAPreparedKeyAndStopsAStaleRestore(t *testing.T) {
	witness, err := testwitness.Start(t.TempDir(), "auditor")
	must(t, err)
	defer witness.Close()
	// The witness's tools are built from here, before the test changes folder.
	t.Setenv("GLASSBOX_DATA", t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	must(t, witness.Enrol(strings.TrimSpace(cli(t, "key", "init").want(t, 0).stdout)))
	t.Chdir(t.TempDir())
	saveOutput(t, "host.pub", "pubkey")
	must(t, os.WriteFile("witnesses.txt", []byte(witness.Line()+"quorum auditor\n"), 0o600))
	cli(t, "witness", "set", "witnesses.txt").want(t, 0)
	recordInto(t, "before.zip")

	next := saveOutput(t, "next.pub", "key", "prepare")
	must(t, witness.AddKey(strings.TrimSpace(next)))
	cli(t, "key", "rotate", "--prepared").want(t, 0, "new "+next)
	recordInto(t, "after.zip")
	cli(t, "witness", "status").want(t, 0, "up to date")
	cli(t, "verify", "before.zip", "--key", "host.pub", "--witnesses", "witnesses.txt").want(t, 0)
	cli(t, "verify", "after.zip", "--key", "next.pub", "--witnesses", "witnesses.txt").want(t, 0)

	cli(t, "key", "rotate").want(t, 0)
	cli(t, "witness", "status").want(t, 1)
	must(t, witness.AddKey(strings.Fields(cli(t, "witness", "identity").stdout)[3]))
	cli(t, "witness", "status").want(t, 0, "up to date")

	// On another machine, only the witness knows that the log went on after a backup.
	cli(t, "backup", "monday", "--with-key").want(t, 0)
	recordInto(t, "tuesday.zip")
	must(t, os.RemoveAll(os.Getenv("GLASSBOX_DATA")))
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	if got := cli(t, "restore", "monday", "--moved").want(t, 0); !strings.Contains(got.stderr, "no session can run there") || !strings.Contains(got.stderr, "auditor") {
		t.Errorf("the witness did not object: %s", got.stderr)
	}
}

func TestAPlugInSignsWithECDSAAndNoKeyIsOnDisk(t *testing.T) {
	plugins := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", filepath.Join(plugins, "sigstore-kms-test"), "./testdata/kmsplugin").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	newHost(t)
	key := filepath.Join(plugins, "key")
	for suffix, curve := range map[string]elliptic.Curve{"": elliptic.P256(), ".2": elliptic.P256(), ".large": elliptic.P384()} {
		private, _, err := cryptoutils.GeneratePEMEncodedECDSAKeyPair(curve, cryptoutils.SkipPassword)
		must(t, err)
		must(t, os.WriteFile(key+suffix, private, 0o600))
	}
	cli(t, "key", "init", "--kms", "test://"+key).wantError(t, 1, "no program sigstore-kms-test on PATH")
	t.Setenv("PATH", plugins)
	cli(t, "key", "init", "--kms", "").wantError(t, exitWrongCall, "--kms needs")
	cli(t, "key", "init", "--kms", "test://"+key+".large").wantError(t, 1, "neither an Ed25519 nor an ECDSA P-256")
	saveOutput(t, "host.pub", "key", "init", "--kms", "test://"+key)
	cli(t, "key", "init", "--kms", "test://"+key).wantError(t, 1, "already has a log")
	recordInto(t, "first.zip")
	cli(t, "verify", "first.zip", "--key", "host.pub").want(t, 0)

	must(t, os.Rename(key, key+".away"))
	cli(t, "bundle", "last", "-o", "during.zip").want(t, 0)
	cli(t, "key", "rotate", "--kms", "test://"+key, "--kms-version", "2").wantError(t, 1, "--old-key-lost")
	must(t, os.Rename(key+".away", key))

	saveOutput(t, "rotation.txt", "key", "rotate", "--kms", "test://"+key, "--kms-version", "2")
	must(t, os.Remove(key))
	recordInto(t, "second.zip")
	saveOutput(t, "now.pub", "key", "follow", "rotation.txt", "--key", "host.pub")
	for _, bundle := range []string{"first.zip", "during.zip", "second.zip"} {
		cli(t, "verify", bundle, "--key", "now.pub").want(t, 0)
	}
	if files, _ := filepath.Glob(filepath.Join(os.Getenv("GLASSBOX_DATA"), "keys", "*")); len(files) != 3 || strings.Contains(strings.Join(files, " "), ".pem") {
		t.Errorf("want kms, public and rotations, got %q", files)
	}
}

func TestABackupReplacesNothingAndARestoreSaysWhatIsMissing(t *testing.T) {
	bundledSession(t)
	data := os.Getenv("GLASSBOX_DATA")
	cli(t, "backup", ".").wantError(t, exitWrongCall, "exists")
	cli(t, "backup", filepath.Join(data, "inside")).wantError(t, exitWrongCall, "inside the data folder")
	cli(t, "backup", "absent/monday").wantError(t, exitWrongCall, "make the folder")
	cli(t, "backup", "monday").want(t, 0)
	t.Setenv("GLASSBOX_DATA", "monday")
	cli(t, "events", "last").want(t, 0, "/etc/shadow")
	cli(t, "audit", "--key", "host.pub").want(t, 0)
	cli(t, "key", "rotate").wantError(t, 1, "never signs")
	t.Setenv("GLASSBOX_DATA", data)
	cli(t, "restore", ".").wantError(t, exitWrongCall, "is not a folder that")
	cli(t, "restore", "monday").wantError(t, 1, "is not empty")

	must(t, os.RemoveAll(data))
	if got := cli(t, "restore", "monday").want(t, 0); !strings.Contains(got.stderr, "--old-key-lost") {
		t.Errorf("nothing is said of the key: %s", got.stderr)
	}
	cli(t, "key", "rotate", "--old-key-lost").want(t, 0, "\nlost ")
	recordInto(t, "later.zip")
	saveOutput(t, "now.pub", "pubkey")
	cli(t, "verify", "later.zip", "--key", "now.pub").want(t, 0)
}

func TestAPlainRotationLeavesAPreparedKeyAlone(t *testing.T) {
	newHost(t)
	cli(t, "key", "init").want(t, 0)
	next := cli(t, "key", "prepare").want(t, 0).stdout
	cli(t, "key", "rotate").wantError(t, 1, "--prepared")
	cli(t, "key", "rotate", "--prepared").want(t, 0, "new "+next)
}

func TestARotationWarnsOfADamagedHostStream(t *testing.T) {
	newHost(t)
	cli(t, "key", "init").want(t, 0)
	must(t, os.WriteFile(filepath.Join(os.Getenv("GLASSBOX_DATA"), "ledger", "host"), []byte("junk"), 0o600))
	cli(t, "key", "rotate").want(t, 0, "\nnew ").warns(t, "not recorded")
}
