//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/hostagent"
	"github.com/glassbox/glassbox/internal/event"
	"github.com/glassbox/glassbox/internal/testworld"
	"github.com/glassbox/glassbox/ledger"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func init() {
	register("gateway-throughput", withWorld(benchThroughput))
	register("gateway-memory", withWorld(benchMemory))
	register("gateway-install", withWorld(benchInstall))
}

// withWorld lends a benchmark servers on loopback, and a policy that allows their registries.
func withWorld(run func(context.Context, *bench, *testworld.World, *glassboxv1.Policy) error) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		world, err := testworld.Start()
		if err != nil {
			return err
		}
		policy := &glassboxv1.Policy{Gateway: world.Gateway(), Packages: &glassboxv1.PackagePolicy{Registries: world.Registries()}}
		return errors.Join(run(ctx, b, world, policy), world.Close())
	}
}

// Without TLS an emulated guest is much faster, which leaves the gateway a larger share.
const plainBytes, secureBytes = 256 << 20, 32 << 20

// serveNoise sends plainBytes to whoever connects.
func serveNoise(ctx context.Context) (port int, stop func(), _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", testworld.Loopback+":0")
	if err != nil {
		return 0, nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.Copy(conn, testworld.Noise(plainBytes)) // the guest counts what arrives
			conn.Close()
		}
	})
	address, _ := listener.Addr().(*net.TCPAddr)
	return address.Port, func() { listener.Close(); serving.Wait() }, nil
}

func benchThroughput(ctx context.Context, b *bench, world *testworld.World, policy *glassboxv1.Policy) (err error) {
	port, stop, err := serveNoise(ctx)
	if err != nil {
		return err
	}
	defer stop()
	opaque, inspected := world.Allow(testworld.APIHost), world.Allow(testworld.SecondHost)
	opaque.Ports, inspected.Inspect = append(opaque.Ports, uint32(port)), true
	policy.Network = &glassboxv1.NetworkPolicy{Allow: []*glassboxv1.NetworkRule{opaque, inspected}}
	bare, err := b.startBaseline(ctx, shippedGuest, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bare.close()) }()

	// The bare guest has no DNS, and does not know the world's authority.
	const anyAddress = "198.18.1.1"
	curl := func(origin string, size int64) (bareScript, script string) {
		u, _ := url.Parse(origin)
		script = fmt.Sprintf(`test $(curl -fksS --http1.1 -o /dev/null -w '%%{size_download}' %s) = %d`, testworld.NoiseURL(origin, size), size)
		return strings.Replace(script, "curl", "curl --resolve "+u.Host+":"+anyAddress, 1), script
	}
	raw := func(host string) string {
		return fmt.Sprintf(`bash -c 'dd bs=1M of=/dev/null </dev/tcp/%s/%d 2>&1 | grep -q ^%d'`, host, port, plainBytes)
	}
	return b.inSession(ctx, policy, func(session *hostagent.Session, _ *ledger.Ledger) error {
		compare := func(what string, share float64) func(bareScript, script string) error {
			return func(bareScript, script string) error {
				return b.compare(ctx, what+" / bare forwarder", float64(int(100/share))/100, 12, bare.trial(shell(bareScript)...), sessionTrial(session, shell(script)...))
			}
		}
		return errors.Join(
			compare("256 MiB of TCP", 0.8)(raw(anyAddress), raw(testworld.APIHost)),
			compare("32 MiB of TLS", 0.8)(curl(world.URL(testworld.APIHost), secureBytes)),
			compare("256 MiB of HTTP, inspected", 0.6)(curl(world.PlainURL(testworld.SecondHost), plainBytes)),
			compare("32 MiB of HTTPS, inspected", 0.6)(curl(world.URL(testworld.SecondHost), secureBytes)),
			compare("32 MiB of HTTPS, hashed and cached", 0.6)(curl(world.URL(testworld.DownloadHost), secureBytes)),
		)
	})
}

// benchMemory watches this process, which holds both the gateway and the server.
func benchMemory(ctx context.Context, b *bench, world *testworld.World, policy *glassboxv1.Policy) error {
	origin := world.PlainURL(testworld.DownloadHost)
	policy.Packages.Registries = []*glassboxv1.Registry{{Manager: "download", Url: origin, Cidr: testworld.Loopback}}
	return b.inSession(ctx, policy, func(session *hostagent.Session, _ *ledger.Ledger) error {
		var peaks []float64
		// A download allocates so little that a smaller one ends before the heap first reaches its goal.
		for _, size := range []int64{2e9, 6e9} {
			runtime.GC()
			done, peak := make(chan error), 0.0
			go func() {
				_, err := sessionTrial(session, "curl", "-fsSo", "/dev/null", testworld.NoiseURL(origin, size))(ctx)
				done <- err
			}()
			for ticks, running := time.Tick(20*time.Millisecond), true; running; {
				select {
				case err := <-done:
					if running = false; err != nil {
						return err
					}
				case <-ticks:
					status, _ := os.ReadFile("/proc/self/status") // 0 would show
					peak = max(peak, figures(status)["RssAnon:"]/1024)
				}
			}
			peaks = append(peaks, peak)
		}
		b.bound(fmt.Sprintf("peak memory, 6 GB download / 2 GB (%.0f / %.0f MiB)", peaks[1], peaks[0]), peaks[1]/peaks[0], 1.25, "×")
		return nil
	})
}

func benchInstall(ctx context.Context, b *bench, world *testworld.World, policy *glassboxv1.Policy) error {
	const sessions = 2
	var missing, files, installs int
	for range sessions {
		err := b.inSession(ctx, policy, func(session *hostagent.Session, records *ledger.Ledger) error {
			var listing strings.Builder
			execution, err := session.Execute(hostagent.Command{
				Argv:   shell("touch /tmp/before; pip install -q greeter >&2; find / -xdev -type f -cnewer /tmp/before"),
				Stdout: &listing, Stderr: os.Stderr,
			})
			if err != nil || execution.Result().GetExitCode() != 0 {
				return errors.Join(errors.New("pip install failed"), err)
			}
			recorded := map[string]bool{}
			for stored, err := range records.Events(session.ID(), 0) {
				var detail glassboxv1.Detail
				if err := errors.Join(err, proto.Unmarshal(stored.Detail, &detail)); err != nil {
					return err
				}
				recorded[string(detail.GetFile().GetFile().GetPath())], recorded[string(detail.GetFile().GetDestination().GetPath())] = true, true
				if stored.Kind == event.PackageInstall {
					installs++
				}
			}
			for path := range strings.Lines(listing.String()) {
				if files++; !recorded[strings.TrimSuffix(path, "\n")] {
					missing++
				}
			}
			summary, _, err := session.Close(hostagent.ReasonCompleted)
			missing += int(summary.GetCoverage().GetRecordsLost())
			return err
		})
		if err != nil {
			return err
		}
	}
	wheels := []*testworld.Package{world.Package("pip", "greeter", "1.1.0"), world.Package("pip", "punctuation", "1.0.0")}
	b.bound("wheels fetched again by a second session's pip install", float64(world.Fetches(wheels[0].URL)+world.Fetches(wheels[1].URL)-len(wheels)), 0, "")
	b.bound(fmt.Sprintf("of %d files and %d installs, those without an event", files, sessions*len(wheels)), float64(missing+sessions*len(wheels)-installs), 0, "")
	return nil
}
