package testworld

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// AptSource is the line for sources.list.
func (w *World) AptSource() string {
	return "deb [trusted=yes] " + w.PlainURL(AptHost) + "/debian stable main"
}

func debControl(p *Package) string {
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Test World <packages@debian.example>\n", p.Name, p.Version)
	if len(p.Requires) > 0 {
		control += "Depends: " + strings.Join(p.Requires, ", ") + "\n"
	}
	return control + "Description: prints its name and version\n"
}

// poolPath leaves out the version's epoch, as Debian does.
func poolPath(p *Package) string {
	return fmt.Sprintf("pool/main/%s/%s/%s_%s_all.deb", p.Name[:1], p.Name, p.Name, p.Version[strings.Index(p.Version, ":")+1:])
}

func (w *World) buildDeb(p *Package) error {
	control, controlErr := tarGzipped([]member{{"./", ""}, {"./control", debControl(p)}})
	data, dataErr := tarGzipped(padded([]member{
		{"./", ""}, {"./usr/", ""}, {"./usr/bin/", ""}, {"./usr/share/", ""},
		{"./usr/bin/" + p.Name, "#!/bin/sh\necho " + p.id() + "\n"},
	}, p, "./usr/share/"+p.Name+".padding"))
	p.URL = w.PlainURL(AptHost) + "/debian/" + poolPath(p)
	p.Content = []byte("!<arch>\n")
	for _, m := range []member{{"debian-binary", "2.0\n"}, {"control.tar.gz", string(control)}, {"data.tar.gz", string(data)}} {
		p.Content = fmt.Appendf(p.Content, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s", m.name, builtAt.Unix(), 0, 0, "100644", len(m.content), m.content)
		if len(m.content)%2 == 1 {
			p.Content = append(p.Content, '\n')
		}
	}
	return errors.Join(controlErr, dataErr)
}

func (w *World) routeApt() {
	w.Handle("GET "+AptHost+"/debian/pool/", w.serveFile("apt"))
	w.Handle("GET "+AptHost+"/debian/dists/stable/{file...}", func(out http.ResponseWriter, r *http.Request) {
		content, found := w.aptLists()[r.PathValue("file")]
		if !found {
			http.NotFound(out, r)
			return
		}
		serveContent(out, r, bytes.NewReader(content))
	})
}

func (w *World) aptLists() map[string][]byte {
	const list = "main/binary-amd64/Packages"
	var packages []byte
	for _, p := range w.published("apt") {
		packages = fmt.Appendf(packages, "%sFilename: %s\nSize: %d\nSHA256: %s\n\n", debControl(p), poolPath(p), len(p.Content), p.SHA256())
	}
	lists := map[string][]byte{list: packages, list + ".gz": gzipped(packages)}
	release := fmt.Appendf(nil, "Suite: stable\nCodename: stable\nDate: %s\nArchitectures: amd64\nComponents: main\nSHA256:\n", builtAt.Format(time.RFC1123))
	for _, name := range []string{list, list + ".gz"} {
		release = fmt.Appendf(release, " %s %d %s\n", sha256Hex(lists[name]), len(lists[name]), name)
	}
	lists["Release"] = release
	return lists
}
