//go:build linux

package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	cyclonedx "github.com/CycloneDX/cyclonedx-go"
	"github.com/package-url/packageurl-go"
)

// What taking an inventory may cost.
const (
	largestDatabase = 32 << 20
	inventoryBytes  = 512 << 20
	mostPackages    = 50_000
	longestFields   = 512
)

// installed is a package as its own manager's files describe it.
type installed struct{ kind, name, version, architecture string }

// parserFor returns what reads the file at a path, if that describes packages.
func parserFor(name string) func([]byte) []installed {
	folder, file := path.Dir(name), path.Base(name)
	switch {
	case name == "/var/lib/dpkg/status", folder == "/var/lib/dpkg/status.d" && !strings.HasSuffix(file, ".md5sums"):
		return parseDpkg
	case name == "/lib/apk/db/installed", name == "/usr/lib/apk/db/installed":
		return parseApk
	case file == "METADATA" && strings.HasSuffix(folder, ".dist-info"), file == "PKG-INFO" && strings.HasSuffix(folder, ".egg-info"):
		return parsePython
	case file == "package.json":
		above := path.Dir(folder)
		if strings.HasPrefix(path.Base(above), "@") {
			above = path.Dir(above)
		}
		if path.Base(above) == "node_modules" {
			return parseNpm
		}
	}
	return nil
}

// stanzas yields the wanted fields of each paragraph of "Name: value" lines.
func stanzas(text []byte, wanted ...string) func(yield func(map[string]string) bool) {
	return func(yield func(map[string]string) bool) {
		fields := map[string]string{}
		for line := range bytes.Lines(text) {
			name, value, _ := bytes.Cut(line, []byte(":"))
			if slices.Contains(wanted, string(name)) {
				fields[string(name)] = string(bytes.TrimSpace(value))
			} else if len(bytes.TrimRight(line, "\r\n")) == 0 && len(fields) > 0 {
				if !yield(fields) {
					return
				}
				clear(fields)
			}
		}
		if len(fields) > 0 {
			yield(fields)
		}
	}
}

func parseDpkg(text []byte) (list []installed) {
	for f := range stanzas(text, "Package", "Version", "Architecture", "Status") {
		if gone := strings.HasSuffix(f["Status"], " config-files") || strings.HasSuffix(f["Status"], " not-installed"); !gone && len(list) <= mostPackages {
			list = append(list, installed{packageurl.TypeDebian, f["Package"], f["Version"], f["Architecture"]})
		}
	}
	return list
}

func parseApk(text []byte) (list []installed) {
	for f := range stanzas(text, "P", "V", "A") {
		if len(list) <= mostPackages {
			list = append(list, installed{packageurl.TypeApk, f["P"], f["V"], f["A"]})
		}
	}
	return list
}

func parsePython(text []byte) []installed {
	// What follows the first paragraph is the package's description.
	for f := range stanzas(text, "Name", "Version") {
		return []installed{{kind: packageurl.TypePyPi, name: f["Name"], version: f["Version"]}}
	}
	return nil
}

func parseNpm(text []byte) []installed {
	var p struct{ Name, Version string }
	_ = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &p) // then it has no name, which is reported
	return []installed{{kind: packageurl.TypeNPM, name: p.Name, version: p.Version}}
}

func (p installed) sound() bool {
	all := p.name + p.version + p.architecture
	return p.name != "" && p.version != "" && len(all) <= longestFields &&
		!strings.ContainsFunc(all, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) })
}

func (p installed) url(distribution string) string {
	url := packageurl.PackageURL{Type: p.kind, Name: p.name, Version: p.version}
	switch p.kind {
	case packageurl.TypeDebian:
		url.Namespace = cmp.Or(distribution, "debian")
	case packageurl.TypeApk:
		url.Namespace = cmp.Or(distribution, "alpine")
	case packageurl.TypePyPi:
		url.Name = strings.ToLower(strings.ReplaceAll(p.name, "_", "-"))
	case packageurl.TypeNPM:
		if scope, name, scoped := strings.Cut(p.name, "/"); scoped {
			url.Namespace, url.Name = scope, name
		}
	}
	if p.architecture != "" {
		url.Qualifiers = packageurl.Qualifiers{{Key: "arch", Value: p.architecture}}
	}
	return url.ToString()
}

var releaseField = regexp.MustCompile(`(?m)^(ID|VERSION_ID)=["']?([A-Za-z0-9._-]{1,64})["']?\r?$`)

// system returns the name and version of the image's distribution, if it says.
func (t *tree) system() (name, version string, _ error) {
	n, err := t.resolve("/etc/os-release", false)
	if err != nil {
		return "", "", err
	}
	text, err := t.read(n, 64<<10)
	fields := map[string]string{}
	for _, match := range releaseField.FindAllStringSubmatch(string(text), -1) {
		fields[match[1]] = match[2]
	}
	return fields["ID"], fields["VERSION_ID"], err
}

// packages returns what is installed by package URL, and how many files or entries it had to pass over.
func (t *tree) packages(ctx context.Context, distribution string) (found map[string]installed, unread int, _ error) {
	found = map[string]installed{}
	left, namesLeft := int64(inventoryBytes), 4<<20
	err := walk("/", t.root, func(name string, n *node) error {
		parse := parserFor(name)
		switch {
		case path.Base(name) == "rpm" && n.isFolder() && (n.children["rpmdb.sqlite"] != nil || n.children["Packages"] != nil || n.children["Packages.db"] != nil):
			unread++
			return nil
		case parse == nil || !n.isFile():
			return nil
		case n.content.size > min(left, largestDatabase):
			unread++
			return nil
		}
		left -= n.content.size
		text, err := t.read(n, largestDatabase)
		for _, p := range parse(text) {
			if url := p.url(distribution); p.sound() && len(found) < mostPackages && len(url) <= namesLeft {
				found[url], namesLeft = p, namesLeft-len(url)
			} else {
				unread++
			}
		}
		return cmp.Or(err, context.Cause(ctx))
	})
	return found, unread, err
}

func (t *tree) writeInventory(ctx context.Context, draft string, m *Manifest) error {
	distribution, release, err := t.system()
	if err != nil {
		return err
	}
	found, unread, err := t.packages(ctx, distribution)
	if err != nil {
		return err
	}
	components := []cyclonedx.Component{}
	if distribution != "" {
		components = append(components, cyclonedx.Component{Type: cyclonedx.ComponentTypeOS, Name: distribution, Version: release})
	}
	for _, url := range slices.Sorted(maps.Keys(found)) {
		p := found[url]
		components = append(components, cyclonedx.Component{Type: cyclonedx.ComponentTypeLibrary, BOMRef: url, PackageURL: url, Name: p.name, Version: p.version})
	}
	bom := cyclonedx.NewBOM()
	bom.Components = &components
	if unread > 0 {
		bom.Compositions = &[]cyclonedx.Composition{{Aggregate: cyclonedx.CompositionAggregateIncomplete}}
		bom.Properties = &[]cyclonedx.Property{{Name: "glassbox:unread", Value: fmt.Sprint(unread)}}
	}
	var document bytes.Buffer
	if err := cyclonedx.NewBOMEncoder(&document, cyclonedx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cyclonedx.SpecVersion1_6); err != nil {
		return err
	}
	m.Packages, m.Inventory = len(found), fmt.Sprintf("%x", sha256.Sum256(document.Bytes()))
	return writeSealed(filepath.Join(draft, InventoryFile), document.Bytes())
}
