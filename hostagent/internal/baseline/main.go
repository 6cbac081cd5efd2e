//go:build linux

// Baseline times commands in a bare VM, for test/bench: the same VMM and
// template as a session's, with no jail, no ledger and no word to the sensor.
//
// It reads one argv at a time as a JSON array, runs it, and prints the
// nanoseconds taken. Each gets a VM of its own, whose restore and kill count.
// With -live all share one VM, and only the command counts. Nothing drains the
// sensor, so a live guest that has one is frozen once its ring fills. Each TCP
// connection, whatever its address, is copied to the same port of the host's loopback;
// that is on QEMU, as a bare Firecracker has no network.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/hostagent/internal/firecracker"
	"github.com/glassbox/glassbox/hostagent/internal/guestclient"
	"github.com/glassbox/glassbox/hostagent/internal/machine"
	"github.com/glassbox/glassbox/hostagent/internal/qemu"
	"github.com/glassbox/glassbox/hostagent/internal/template"
	guestv1 "github.com/glassbox/glassbox/proto/glassbox/guest/v1"
)

func main() {
	store := &template.Store{Progress: os.Stderr}
	flag.StringVar(&store.Dir, "cache", "", "the `folder` of templates")
	flag.StringVar(&store.Mirror, "mirror", "", "a Debian mirror, should the template be missing")
	guestInit := flag.String("init", "", "the `file` of the guest's PID 1")
	scratch := flag.String("scratch", "", "the `folder` for disks")
	live := flag.Bool("live", false, "run every command in one VM")
	runtime := flag.String("runtime", "qemu", "qemu or firecracker")
	flag.Parse()
	if err := run(context.Background(), store, *runtime, *guestInit, *scratch, *live); err != nil {
		fmt.Fprintln(os.Stderr, "baseline:", err)
		os.Exit(1)
	}
}

type bareRunner func(ctx context.Context, spec machine.Spec, state *os.File, use func(control, work net.Conn) error) error

func choose(runtime string) (machine.Driver, bareRunner, error) {
	if runtime == firecracker.Name {
		driver, err := firecracker.New(os.Getenv("GLASSBOX_FIRECRACKER"))
		return driver, func(ctx context.Context, spec machine.Spec, state *os.File, use func(control, work net.Conn) error) error {
			return firecracker.RunBare(ctx, driver, spec, state, use)
		}, err
	}
	driver, err := qemu.New(machine.CheckKVM() == nil)
	return driver, func(ctx context.Context, spec machine.Spec, state *os.File, use func(control, work net.Conn) error) error {
		return qemu.RunBare(ctx, driver, spec, state, func(control, work, network net.Conn) error {
			defer forward(ctx, network)()
			return use(control, work)
		})
	}, err
}

func run(ctx context.Context, store *template.Store, runtime, guestInit, scratch string, live bool) (err error) {
	if store.GuestInit, err = os.ReadFile(guestInit); err != nil {
		return err
	}
	limits, err := hostagent.CompleteLimits(nil)
	if err != nil {
		return err
	}
	driver, runBare, err := choose(runtime)
	if err != nil {
		return err
	}
	snapshot, err := store.Snapshot(ctx, driver, template.SizeFor(limits))
	if err != nil {
		return err
	}
	defer snapshot.Close()

	inNewVM := func(use func(*guestclient.Client) error) (took time.Duration, err error) {
		err = template.WithParts(snapshot, scratch, func(spec machine.Spec, state *os.File) error {
			start := time.Now()
			defer func() { took = time.Since(start) }()
			return runBare(ctx, spec, state, func(control, work net.Conn) error {
				guest, err := guestclient.New(control, work)
				if err != nil {
					return err
				}
				defer guest.Close()
				return use(guest)
			})
		})
		return took, err
	}
	if !live {
		return answer(func(request *guestv1.Exec) (time.Duration, error) {
			return inNewVM(func(guest *guestclient.Client) error { return execute(ctx, guest, request) })
		})
	}
	_, err = inNewVM(func(guest *guestclient.Client) error {
		// The same limits as a session's, since they change how the guest's kernel works.
		if err := guest.Begin(ctx, limits, nil); err != nil {
			return err
		}
		return answer(func(request *guestv1.Exec) (time.Duration, error) {
			start := time.Now()
			err := execute(ctx, guest, request)
			return time.Since(start), err
		})
	})
	return err
}

// answer times each command on standard input, until that ends.
func answer(timed func(*guestv1.Exec) (time.Duration, error)) error {
	lines := json.NewDecoder(os.Stdin)
	for number := uint32(1); ; number++ {
		var argv []string
		if err := lines.Decode(&argv); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		request := &guestv1.Exec{Command: number}
		for _, argument := range argv {
			request.Argv = append(request.Argv, []byte(argument))
		}
		took, err := timed(request)
		if err != nil {
			return fmt.Errorf("%q: %w", argv, err)
		}
		fmt.Println(took.Nanoseconds())
	}
}

func execute(ctx context.Context, guest *guestclient.Client, request *guestv1.Exec) error {
	process, err := guest.Exec(ctx, request)
	if err != nil {
		return err
	}
	status, err := process.Follow(io.Discard, os.Stderr)
	if err == nil && status != 0 {
		err = fmt.Errorf("wait status %#x", uint32(status))
	}
	return err
}
