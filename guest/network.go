//go:build linux

package guest

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/jsimonetti/rtnetlink/v2/rtnl"
	"golang.org/x/sys/unix"

	"github.com/glassbox/glassbox/internal/guestwire"
)

const (
	card = "eth0"
	// These are where the base, and any other image, keeps the public authorities.
	baseBundle  = lowerDir + "/usr/share/ca-certificates/bundle.pem"
	imageBundle = lowerDir + guestwire.BundleFile
)

func raiseNetwork() error {
	err := apply(
		// The workload has no capability over the network, yet expects root's ease.
		setting{"/proc/sys/net/ipv4/ip_unprivileged_port_start", 0},
		setting{"/proc/sys/net/ipv4/ping_group_range", fmt.Sprint(guestwire.IDBase, guestwire.IDBase+guestwire.IDCount-1)},
		// The link loses nothing, so there is no congestion to start slowly for.
		setting{"/proc/sys/net/ipv4/tcp_slow_start_after_idle", 0},
		setting{"/proc/sys/net/ipv4/tcp_rmem", "4096 1048576 4194304"},
		setting{"/proc/sys/net/ipv6/conf/" + card + "/addr_gen_mode", 1},
		setting{"/sys/class/net/" + card + "/mtu", guestwire.MTU},
		setting{"/sys/class/net/" + card + "/flags", unix.IFF_UP | unix.IFF_NOARP},
		setting{"/sys/class/net/lo/flags", unix.IFF_UP | unix.IFF_LOOPBACK},
	)
	if err != nil {
		return err
	}
	device, err := net.InterfaceByName(card)
	if err != nil {
		return err
	}
	kernel, err := rtnl.Dial(nil)
	if err != nil {
		return err
	}
	defer kernel.Close()
	for _, address := range guestwire.GuestAddresses {
		bits := address.BitLen()
		err := errors.Join(
			kernel.AddrAdd(device, &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, bits)}),
			kernel.RouteAdd(device, net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}, nil),
		)
		if err != nil {
			return fmt.Errorf("give %s the address %v: %w", card, address, err)
		}
	}
	return nil
}

// mountTrust keeps the certificates off the session's disk, in a folder that
// only PID 1 can write, and reaches by a path that the workload cannot change.
func mountTrust() error {
	bundle := imageBundle
	if isBase() {
		bundle = baseBundle
	}
	public, err := os.ReadFile(bundle)
	if err != nil {
		return err
	}
	err = mountAll(
		mount{"tmpfs", guestwire.TrustDir, "tmpfs", inert, "mode=755"},
		mount{source: guestwire.TrustDir, target: rootDir + guestwire.TrustDir, flags: unix.MS_BIND},
	)
	return errors.Join(err, os.WriteFile(guestwire.BundleFile, public, 0o644), os.WriteFile(guestwire.AuthoritiesFile, nil, 0o644))
}

func trust(authorities []byte) error {
	for _, path := range []string{guestwire.BundleFile, guestwire.AuthoritiesFile} {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = file.Write(authorities)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
