package lockfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// digests spells out the short names that the samples use.
var digests = strings.NewReplacer(
	"HEX_A", strings.Repeat("a", 64), "HEX_B", strings.Repeat("b", 64), "HEX_UPPER", strings.Repeat("A", 64),
	"HEX_512", strings.Repeat("0", 128), "SRI_512", "sha512-"+strings.Repeat("A", 86)+"==",
	"SRI_1", "sha1-"+strings.Repeat("A", 27)+"=", "H1", "h1:"+strings.Repeat("A", 43)+"=",
)

var samples = []struct {
	name, text string
	want       []string
}{
	{"requirements-dev.txt", `# made by a tool \
--index-url https://pypi.example/simple
-e .
./vendor/thing.whl
mine @ file:///src/mine
Six==1.16.0 \
    --hash=sha256:HEX_A \ 
    --hash sha256:HEX_B
    # via app
requests[socks, security] == 2.32.0 ; python_version >= "3.8" --hash=sha256:HEX_UPPER  # why
numpy==1.26.4; python_version < "3.10"
numpy (==2.1.0+cpu)
odd===1!2.0 --hash=sha512:HEX_512
Six==1.16.0 --hash=sha256:HEX_A \`, []string{
		"pip Six 1.16.0 sha256:HEX_A sha256:HEX_B", "pip requests 2.32.0 sha256:HEX_A",
		"pip numpy 1.26.4", "pip numpy 2.1.0+cpu", "pip odd 1!2.0 SRI_512",
	}},
	{"uv.lock", `version = 1
revision = 3
[[package]]
name = "app"
source = { editable = "." }
dependencies = [{ name = "six" }]
[[package]]
name = "six"
version = "1.16.0"
source = { registry = "https://pypi.example/simple" }
sdist = { url = "https://files.example/six.tar.gz", hash = "sha256:HEX_B", size = 1 }
wheels = [{ url = "https://files.example/six.whl", hash = "sha256:HEX_A" }]
[[package]]
name = "forked"
version = "1"
source = { git = "https://git.example/forked" }
`, []string{"pip six 1.16.0 sha256:HEX_A sha256:HEX_B"}},
	{"package-lock.json", `{"lockfileVersion": 3, "packages": {
"": {"name": "app", "version": "1.0.0", "dependencies": {"a": "^1"}},
"libs/own": {"version": "0.1.0"},
"node_modules/own": {"resolved": "libs/own", "link": true},
"node_modules/a": {"version": "1.0.0", "integrity": "SRI_1 SRI_512", "dependencies": {"@s/b": "2"}},
"node_modules/a/node_modules/@s/b": {"version": "2.0.0", "integrity": "SRI_1"},
"node_modules/a/node_modules/inside": {"version": "2.0.0", "inBundle": true},
"node_modules/alias": {"name": "real", "version": "3.0.0"},
"node_modules/forked": {"version": "1.0.0", "resolved": "git+ssh://git.example/forked#1"}
}}`, []string{"npm a 1.0.0 SRI_512", "npm @s/b 2.0.0 SRI_1", "npm real 3.0.0"}},
	{"npm-shrinkwrap.json", `{"lockfileVersion": 1, "dependencies": {
"a": {"version": "1.0.0", "resolved": false, "integrity": "SRI_512", "dependencies": {"b": {"version": "2.0.0"}}},
"alias": {"version": "npm:@s/real@3.0.0"},
"inside": {"version": "1.0.0", "bundled": true},
"own": {"version": "file:libs/own"}
}}`, []string{"npm a 1.0.0 SRI_512", "npm b 2.0.0", "npm @s/real 3.0.0"}},
	{"Cargo.lock", `version = 4
[[package]]
name = "app"
version = "0.1.0"
[[package]]
name = "itoa"
version = "1.0.11"
source = "sparse+https://index.example/"
checksum = "HEX_A"
[[package]]
name = "old"
version = "0.1.0"
source = "registry+https://git.example/index"
[metadata]
"checksum old 0.1.0 (registry+https://git.example/index)" = "HEX_B"
`, []string{"cargo itoa 1.0.11 sha256:HEX_A", "cargo old 0.1.0 sha256:HEX_B"}},
	{"go.sum", "mod.example/A v1.0.0 H1\nmod.example/A v1.0.0/go.mod H1\n\nmod.example/b v0.1.0/go.mod H1\n",
		[]string{"go mod.example/A v1.0.0 H1"}},
}

// expand writes files, given as names and contents in turn, and expands the first.
func expand(t *testing.T, files ...string) ([]string, error) {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(pair[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	policy := &glassboxv1.Policy{Packages: &glassboxv1.PackagePolicy{LockFiles: files[:1]}}
	before := proto.Clone(policy)
	if err := Expand(policy, dir); err != nil {
		if field := (*settings.FieldError)(nil); !errors.As(err, &field) || !proto.Equal(policy, before) {
			t.Errorf("after %v, the error names no setting or the policy has changed", err)
		}
		return nil, err
	}
	if len(policy.Packages.LockFiles) != 0 {
		t.Error("lock_files is still set")
	}
	var pins []string
	for _, pin := range policy.Packages.Pins {
		pins = append(pins, strings.Join(append([]string{pin.Manager, pin.Name, pin.Version}, pin.Digests...), " "))
	}
	return pins, nil
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestEachFormatGivesItsPinsHoweverItWasSaved(t *testing.T) {
	for _, sample := range samples {
		text := digests.Replace(sample.text)
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		for saved, content := range map[string]string{
			"plain": text, "CRLF": windows, "BOM": "\ufeff" + text,
			"UTF-16LE": asUTF16(binary.LittleEndian, windows), "UTF-16BE": asUTF16(binary.BigEndian, text),
		} {
			pins, err := expand(t, sample.name, content)
			if got, want := strings.Join(pins, "\n"), digests.Replace(strings.Join(sample.want, "\n")); err != nil || got != want {
				t.Errorf("%s as %s: %v\n%s\nwant\n%s", sample.name, saved, err, got, want)
			}
		}
	}
}

func TestIncludesAreRelativeToTheirFileAndMayFormACycle(t *testing.T) {
	pins, err := expand(t, "requirements.txt", "-r more/a.in\nz==1",
		"more/a.in", "--constraint=b.txt\na==1", "more/b.txt", "-r../requirements.txt\nb==1")
	if want := []string{"pip b 1", "pip a 1", "pip z 1"}; err != nil || !slices.Equal(pins, want) {
		t.Errorf("got %q, %v; want %q", pins, err, want)
	}
}

func TestFaultsNameTheirFileAndLine(t *testing.T) {
	var many strings.Builder
	for i := range maxPins + 1 {
		fmt.Fprintf(&many, "p%d==1\n", i)
	}
	for _, c := range []struct{ name, text, want string }{
		{"requirements.txt", "a==1 \\\n --hash=sha256:HEX_A\nsix\n", "requirements.txt:3: six has no exact version; write six==VERSION"},
		{"requirements.txt", "six>=1", ":1: six has no exact version"},
		{"requirements.txt", "six==1.*", ":1: six has no exact version"},
		{"requirements.txt", "six==1,<2", ":1: six has no exact version"},
		{"requirements.txt", "six @ https://me:hunter2@files.example/six.whl", ":1: a URL has no version"},
		{"requirements.txt", "-e git+https://me:hunter2@git.example/six", ":1: a URL has no version"},
		{"requirements.txt", "-r https://me:hunter2@files.example/r.txt", ":1: an included URL"},
		{"requirements.txt", "\n-r absent.txt", "requirements.txt:2: open "},
		{"requirements.txt", "-r .", "is not a regular file"},
		{"requirements.txt", "a==1 --hash=sha256:abc", `:1: "sha256:abc" is not a digest`},
		{"requirements.txt", "a==1 --hash", `:1: "" is not a digest`},
		{"requirements.txt", "a==1\n  --hash=sha256:HEX_A", ":2: --hash belongs to no requirement"},
		{"requirements.txt", "a\x00=\x00=\x001\x00", "save it as UTF-8"},
		{"requirements.txt", many.String(), ":20001: a policy holds at most 20000 pins"},
		{"requirements.txt", strings.Repeat("\n", maxFileBytes+1), "larger than 32 MiB"},
		{"uv.lock", "version = 1\n<<<<<<< HEAD\n", "uv.lock:2: "},
		{"uv.lock", "version = 2\n", "uv.lock:1: only version 1"},
		{"uv.lock", "version = 1\nx = " + strings.Repeat("[", 4<<20), "uv.lock:2: "},
		{"Cargo.lock", "", "Cargo.lock:1: it lists no package"},
		{"Cargo.lock", "[[package]]\nname = \"a\"\nversion = \"1\"\nsource = \"sparse+x\"\nchecksum = \"zz\"", "Cargo.lock:5: "},
		{"package-lock.json", "{\n\"lockfileVersion\": 3,\n}", "package-lock.json:3: this is not JSON"},
		{"package-lock.json", "{\n\"packages\": 3}", "package-lock.json:2: npm writes no number here"},
		{"package-lock.json", "{\n\"lockfileVersion\": 4}", "package-lock.json:2: lockfileVersion must be"},
		{"package-lock.json", "{\"lockfileVersion\": 3, \"packages\": {\n\"node_modules/a\": {}}}", `:2: the version of "a" is missing`},
		{"package-lock.json", "{\"lockfileVersion\": 3, \"packages\": {\"node_modules/a\": {\n\n\"integrity\": \"md5-AA==\"}}}", `:3: "md5-AA==" is not a digest`},
		{"go.sum", "a v1 H1\nb v1\n", "go.sum:2: this is not MODULE VERSION"},
		{"yarn.lock", "", `"yarn.lock" is no known kind of lock file`},
	} {
		_, err := expand(t, c.name, digests.Replace(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %.60q: got %v, want %q", c.name, c.text, err, c.want)
		}
	}
}

func TestAPolicyWithoutLockFilesIsLeftAlone(t *testing.T) {
	empty := &glassboxv1.Policy{}
	if err := errors.Join(Expand(nil, ""), Expand(empty, "")); err != nil || empty.Packages != nil {
		t.Errorf("got %v, %v", empty, err)
	}
}

func FuzzWhateverIsAcceptedFitsAPolicy(f *testing.F) {
	for i, sample := range samples {
		f.Add(uint8(i), []byte(digests.Replace(sample.text)))
	}
	f.Fuzz(func(t *testing.T, kind uint8, raw []byte) {
		name := samples[int(kind)%len(samples)].name
		set := newPinSet(maxPins)
		// With no files left to it, an include cannot reach this machine's own.
		for i := range maxFiles {
			set.files[fmt.Sprint(i)] = true
		}
		lock, err := decode(name, raw)
		if err == nil {
			err = parserFor(name)(set, lock)
		}
		if err != nil {
			if !strings.HasPrefix(err.Error(), name) {
				t.Errorf("%q does not name the file", err)
			}
			return
		}
		packages := &glassboxv1.PackagePolicy{Pins: set.pins}
		_, err = proto.Marshal(packages)
		if err := errors.Join(err, protovalidate.Validate(packages)); err != nil {
			t.Error(err)
		}
	})
}
