//go:build linux

package image

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cyclonedx "github.com/CycloneDX/cyclonedx-go"
	"github.com/package-url/packageurl-go"
)

func (m made) inventory() (urls []string, complete bool) {
	m.Helper()
	document, err := ReadInventory(m.dir)
	Check(m, err)
	bom := cyclonedx.BOM{Components: &[]cyclonedx.Component{}}
	Check(m, cyclonedx.NewBOMDecoder(bytes.NewReader(document), cyclonedx.BOMFileFormatJSON).Decode(&bom))
	for _, component := range *bom.Components {
		if component.Type != cyclonedx.ComponentTypeOS {
			urls = append(urls, component.PackageURL)
		}
	}
	return urls, bom.Compositions == nil
}

const dpkgStatus = `Package: libc6
Status: install ok installed
Architecture: amd64
Version: 2.39-0ubuntu8
Description: a library
 Package: not-this
 .

Package: removed
Status: deinstall ok config-files
Version: 1
`

func TestTheInventoryListsWhatEachManagerInstalled(t *testing.T) {
	t.Parallel()
	m := imported(t, []Entry{
		file("usr/lib/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n"), Link("etc/os-release", "../usr/lib/os-release"),
		file("var/lib/dpkg/status", dpkgStatus), file("var/lib/dpkg/status.d/tzdata", "Package: tzdata\nVersion: 2024a\n"),
		file("lib/apk/db/installed", "C:Q1=\nP:musl\nV:1.2.5-r0\nA:x86_64\n\nP:zlib\nV:1.3\n"),
		file("venv/Typing_Extensions-4.dist-info/METADATA", "Name: Typing_Extensions\r\nVersion: 4.1\r\n\r\nName: prose\r\n"),
		file("old-1.dist-info/METADATA", "Name: old\nVersion: 1\n"),
		file("app/node_modules/@scope/a/package.json", "\uFEFF"+`{"name": "@scope/a", "version": "1.0.0"}`),
		file("app/node_modules/b/package.json", `{"name": "b", "version": "2.0.0"}`),
		file("app/node_modules/c/node_modules/b/package.json", `{"name": "b", "version": "2.0.0"}`),
		file("app/node_modules/b/test/package.json", `{"name": "fixture", "version": "0"}`),
	}, []Entry{file(".wh.old-1.dist-info", "")})
	want := []string{
		"pkg:apk/ubuntu/musl@1.2.5-r0?arch=x86_64", "pkg:apk/ubuntu/zlib@1.3", "pkg:deb/ubuntu/libc6@2.39-0ubuntu8?arch=amd64", "pkg:deb/ubuntu/tzdata@2024a",
		"pkg:npm/%40scope/a@1.0.0", "pkg:npm/b@2.0.0", "pkg:pypi/typing-extensions@4.1",
	}
	if urls, complete := m.inventory(); !slices.Equal(urls, want) || !complete || m.Packages != len(want) {
		t.Errorf("complete %t, counted %d:\n%s", complete, m.Packages, strings.Join(urls, "\n"))
	}
}

func TestAnInventoryThatPassesSomethingOverSaysSo(t *testing.T) {
	t.Parallel()
	for name, entry := range map[string]Entry{
		"an escape":    file("a.dist-info/METADATA", "Name: a\x1b[2J\nVersion: 1\n"),
		"a long name":  file("a.dist-info/METADATA", "Version: 1\nName: "+strings.Repeat("a", longestFields)),
		"deep nesting": file("node_modules/a/package.json", strings.Repeat("[", 1<<20)),
		"rpm":          file("var/lib/rpm/rpmdb.sqlite", ""),
	} {
		if urls, complete := imported(t, []Entry{entry}).inventory(); len(urls) > 0 || complete {
			t.Errorf("%s: %q, complete %t", name, urls, complete)
		}
	}
}

func TestAnAlteredInventoryOrALaterFormatIsRefused(t *testing.T) {
	t.Parallel()
	m := imported(t)
	for _, c := range [][3]string{{InventoryFile, "{}", "was altered"}, {ManifestFile, `{"version": 2}`, "later release"}, {ManifestFile, "{", "damaged"}} {
		name := filepath.Join(m.dir, c[0])
		Check(t, errors.Join(os.Remove(name), os.WriteFile(name, []byte(c[1]), 0o600)))
		if _, err := ReadInventory(m.dir); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("want %q, got %v", c[2], err)
		}
	}
}

func FuzzAPackageHasAURLOfItsOwnKind(f *testing.F) {
	f.Add(dpkgStatus)
	f.Add("P:a?b#c\nV:1@2\nA:&x=\n\nName: A_b\nVersion: 1")
	f.Add(`{"name": "@a/b", "version": "1"}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func([]byte) []installed{parseDpkg, parseApk, parsePython, parseNpm} {
			for _, p := range parse([]byte(text)) {
				if !p.sound() {
					continue
				}
				if url, err := packageurl.FromString(p.url("")); err == nil && (url.Type != p.kind || url.Subpath != "" || len(url.Qualifiers) > 1) {
					t.Errorf("%+v became %+v", p, url)
				}
			}
		}
	})
}
