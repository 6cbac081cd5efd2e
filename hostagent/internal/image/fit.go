//go:build linux

package image

import (
	"errors"
	"io/fs"
	"path"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// bundles are where distributions keep the public authorities. The agent names the first to every command.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// baseBundle is the base's, to which its own first bundle leads only in a session.
const baseBundle = "/usr/share/ca-certificates/bundle.pem"

const largestBundle = 4 << 20

// fit adds what the guest needs. Its PID 1 mounts on some paths, and reads one,
// from outside the workload's root, so none of those may lead through a link.
func (t *tree) fit(defaults Defaults) error {
	if etc := t.root.children["etc"]; etc != nil && !etc.isFolder() {
		return bad("its /etc is not a folder")
	}
	public, err := t.publicAuthorities()
	if err != nil {
		return err
	}
	for _, name := range []string{"/dev", "/proc", "/sys", guestwire.TrustDir} {
		folder, err := t.folder(path.Dir(name))
		if err != nil {
			return err
		}
		delete(folder.children, path.Base(name))
		if err := t.put(folder, path.Base(name), newFolder(0o755)); err != nil {
			return err
		}
	}
	if err := t.trust(); err != nil {
		return err
	}
	if t.root.children["tmp"] == nil {
		if err := t.place("/tmp", newFolder(fs.ModeSticky|0o777)); err != nil {
			return err
		}
	}
	_, err = t.folder(defaults.Directory)
	return errors.Join(err,
		t.write(guestwire.BundleFile, string(public)),
		t.write("/etc/resolv.conf", "nameserver "+guestwire.GatewayAddress.String()+"\n"),
		t.writeMissing("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
		t.writeMissing("/etc/group", "root:x:0:\n"),
	)
}

// publicAuthorities returns the image's own list, which may be empty.
func (t *tree) publicAuthorities() ([]byte, error) {
	for _, name := range append(bundles[:len(bundles):len(bundles)], baseBundle) {
		n, err := t.resolve(name, false)
		if err != nil {
			return nil, err
		}
		if public, err := t.read(n, largestBundle); err != nil || len(public) > 0 {
			if len(public) > 0 && public[len(public)-1] != '\n' {
				public = append(public, '\n')
			}
			return public, err
		}
	}
	return nil, nil
}

// trust leads programs to the bundle that has each session's authority.
func (t *tree) trust() error {
	// This one keeps that authority when update-ca-certificates replaces the bundle.
	links := [][2]string{{"/usr/local/share/ca-certificates/glassbox.crt", guestwire.AuthoritiesFile}, {bundles[0], guestwire.BundleFile}}
	for _, name := range bundles[1:] {
		if n, _ := t.resolve(name, false); n.isFile() {
			links = append(links, [2]string{name, guestwire.BundleFile})
		}
	}
	for _, link := range links {
		if err := t.place(link[0], newLink(link[1])); err != nil {
			return err
		}
	}
	return nil
}

// nameHost replaces what an image has of the machine that built it, as a container runtime would.
func (t *tree) nameHost() error {
	return errors.Join(t.write("/etc/hostname", "glassbox\n"), t.write("/etc/hosts", "127.0.0.1 localhost glassbox\n::1 localhost\n"))
}

func (t *tree) write(name, text string) error {
	stored, err := t.storeBytes([]byte(text))
	if err != nil {
		return err
	}
	return t.place(name, &node{mode: 0o644, content: stored})
}

func (t *tree) writeMissing(name, text string) error {
	if n, err := t.resolve(name, false); err != nil || n != nil {
		return err
	}
	return t.write(name, text)
}
