//go:build linux

package firecracker

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/internal/guestwire"
)

type unjailed struct {
	sockets string
	done    chan struct{}
}

func (u unjailed) Dial(name string) (net.Conn, error) {
	return net.Dial("unix", filepath.Join(u.sockets, name))
}

func (u unjailed) Done() <-chan struct{} { return u.done }

// RunBare restores a machine in a Firecracker without a jail, calls use with its
// channels, and kills it. Its network leads nowhere. It is the benchmarks'
// baseline: glassbox does not link it, and it is not for untrusted work.
func RunBare(ctx context.Context, d *Driver, spec machine.Spec, state *os.File, use func(control, work net.Conn) error) error {
	sockets, err := os.MkdirTemp("", Name)
	if err != nil {
		return err
	}
	defer os.RemoveAll(sockets)
	cmd := exec.CommandContext(ctx, d.path, "--api-sock", filepath.Join(sockets, apiSocket), "--level", "Error")
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{spec.RAM, spec.Root, spec.Disk, nil, state}, os.Stderr, os.Stderr
	// Firecracker makes the tap that the snapshot names, which must not be in the host's network.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	vmm := unjailed{sockets, make(chan struct{})}
	go func() {
		defer close(vmm.done)
		_ = cmd.Wait()
	}()
	defer func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-vmm.done
	}()
	api, err := dialAPI(vmm)
	if err != nil {
		return err
	}
	defer api.conn.Close()
	if err := api.send(loadSnapshotWithVsock(filepath.Join(sockets, vsockSocket)), resume); err != nil {
		return err
	}
	control, noControl := connect(vmm, guestwire.Control)
	work, noWork := connect(vmm, guestwire.Work)
	if err := errors.Join(noControl, noWork); err != nil {
		return err
	}
	return use(control, work)
}

func loadSnapshotWithVsock(path string) request {
	load := loadSnapshot
	load.body = maps.Clone(load.body)
	load.body["vsock_override"] = object{"uds_path": path}
	return load
}
