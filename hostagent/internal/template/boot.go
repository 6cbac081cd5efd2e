//go:build linux

package template

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/hostagent/internal/guestclient"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/sparse"
	"github.com/glassbox/glassbox/internal/guestwire"
	"github.com/glassbox/glassbox/internal/jail"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// The files of a snapshot's folder.
const (
	ramFile      = "ram"
	diskFile     = "disk.ext4"
	stateFile    = "state"
	identityFile = "template.pb"
)

const bootTimeout = 10 * time.Minute

// buildSnapshot boots the root in rootDir once, with the kernel in imageDir, and saves it when it is ready for work.
func (s *Store) buildSnapshot(ctx context.Context, dir, imageDir, rootDir string, driver machine.Driver, size Size) error {
	s.say("booting the template to snapshot it (%s of RAM, %d vCPU); this happens once",
		units.BytesSize(float64(size.RAMBytes)), size.CPUs)
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("the template did not boot within %v", bootTimeout))
	defer cancel()
	m, err := bootManifest(imageDir, rootDir)
	if err != nil {
		return err
	}
	packed, err := packInitramfs(imageDir, s.GuestInit, m.Executables)
	if err != nil {
		return err
	}
	if err := writeIdentity(dir, rootDir, m, packed); err != nil {
		return err
	}

	name, err := s.claimJail()
	if err != nil {
		return err
	}
	var files fileSet
	defer files.close()
	spec := machine.Spec{
		Name: name, RAMBytes: size.RAMBytes, CPUs: size.CPUs,
		RAM:  files.memory(size.RAMBytes),
		Root: files.open(filepath.Join(rootDir, rootFile)),
		Disk: files.unnamed(dir, size.DiskBytes), Volumes: files.drives(size, bootPlaceholderBytes, nil),
	}
	kernel, initramfs := files.open(filepath.Join(imageDir, kernelFile)), files.memory(0)
	state := files.create(filepath.Join(dir, stateFile), 0)
	ram, disk := files.create(filepath.Join(dir, ramFile), size.RAMBytes), files.create(filepath.Join(dir, diskFile), size.DiskBytes)
	if files.err != nil {
		return files.err
	}
	if _, err := initramfs.Write(packed); err != nil {
		return err
	}
	if err := format(ctx, spec.Disk); err != nil {
		return err
	}
	vm, err := driver.Boot(ctx, spec, kernel, initramfs)
	if err != nil {
		return fmt.Errorf("boot the template: %w", err)
	}
	if err := saveWhenReady(ctx, vm, state); err != nil {
		return err
	}
	return errors.Join(sparse.Compact(ram, spec.RAM), sparse.Compact(disk, spec.Disk))
}

// claimJail names the jail for this cache, which boots one VM at a time, and
// clears away what a builder that was killed left under that name.
func (s *Store) claimJail() (string, error) {
	var folder syscall.Stat_t
	if err := syscall.Stat(s.Dir, &folder); err != nil {
		return "", err
	}
	name := fmt.Sprintf("template-%d-%d", folder.Dev, folder.Ino)
	_ = jail.Remove(name) // at worst, this one boot has no cgroup
	return name, nil
}

func saveWhenReady(ctx context.Context, vm machine.Machine, state *os.File) error {
	guest, err := guestclient.New(vm.Channel(guestwire.Control), vm.Channel(guestwire.Work))
	if err != nil {
		return errors.Join(err, vm.Close())
	}
	defer guest.Close()
	if err := guest.Ping(ctx); err != nil {
		closed := vm.Close()
		ending := vm.Ending()
		return errors.Join(fmt.Errorf("the template did not boot: %w\n%s%s", err, ending.Console, ending.Stderr), closed)
	}
	return errors.Join(vm.Save(ctx, state), vm.Close())
}

func format(ctx context.Context, disk *os.File) error {
	mkfs, err := FindTool("mkfs.ext4")
	if err != nil {
		return err
	}
	// No reserve for root and enough inodes for a byte limit to be the only limit.
	cmd := exec.CommandContext(ctx, mkfs, "-q", "-F", "-m", "0", "-b", "4096", "-i", "8192", "-J", "size=32",
		"-O", "^resize_inode,sparse_super2", "-E", "lazy_itable_init,lazy_journal_init,nodiscard,num_backup_sb=0,root_owner=0:0", "/proc/self/fd/3")
	cmd.ExtraFiles = []*os.File{disk}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("format the session disk: %w: %s", err, output)
	}
	return nil
}

// writeIdentity stores the digests that each session's first event will name.
func writeIdentity(dir, rootDir string, m manifest, initramfs []byte) error {
	manifestDigest, err := digestFile(filepath.Join(rootDir, manifestFile))
	if err != nil {
		return err
	}
	raw := func(text string) []byte {
		digest, invalid := hex.DecodeString(text)
		err = errors.Join(err, invalid)
		return digest
	}
	initramfsDigest := sha256.Sum256(initramfs)
	encoded, failed := proto.Marshal(&glassboxv1.Template{
		Name: BaseName, KernelRelease: m.KernelRelease, InitramfsSha256: initramfsDigest[:],
		KernelSha256: raw(m.Kernel), RootSha256: raw(m.Root), ManifestSha256: raw(manifestDigest),
	})
	return errors.Join(err, failed, os.WriteFile(filepath.Join(dir, identityFile), encoded, 0o644))
}
