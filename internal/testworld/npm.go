package testworld

import (
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// Integrity is the file's SHA-512, as npm writes it.
func (p *Package) Integrity() string {
	digest := sha512.Sum512(p.Content)
	return "sha512-" + base64.StdEncoding.EncodeToString(digest[:])
}

func npmManifest(p *Package) map[string]any {
	dependencies := map[string]string{}
	for _, name := range p.Requires {
		dependencies[name] = "*"
	}
	return map[string]any{"name": p.Name, "version": p.Version, "dependencies": dependencies}
}

func (w *World) buildTarball(p *Package) error {
	manifest, err := json.Marshal(npmManifest(p))
	if err != nil {
		return err
	}
	source := fmt.Sprintf("module.exports = %q;\n", p.id())
	for _, name := range p.Requires {
		source += fmt.Sprintf("require(%q);\n", name)
	}
	p.URL = fmt.Sprintf("%s/%s/-/%s-%s.tgz", w.URL(NpmHost), p.Name, path.Base(p.Name), p.Version)
	p.Content, err = tarGzipped(padded([]member{{"package/package.json", string(manifest)}, {"package/index.js", source}}, p, "package/padding"))
	return err
}

func (w *World) routeNpm() {
	w.Handle("POST "+NpmHost+"/-/npm/v1/security/advisories/bulk", func(out http.ResponseWriter, _ *http.Request) {
		writeJSON(out, "application/json", struct{}{})
	})
	w.Handle("GET "+NpmHost+"/{name...}", func(out http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		if strings.Contains(name, "/-/") {
			w.serveFile("npm")(out, r)
			return
		}
		versions, latest := map[string]any{}, ""
		for _, p := range w.versions("npm", name) {
			manifest := npmManifest(p)
			manifest["dist"] = map[string]string{"tarball": link(r, p), "integrity": p.Integrity(), "shasum": fmt.Sprintf("%x", sha1.Sum(p.Content))}
			versions[p.Version], latest = manifest, p.Version
		}
		if latest == "" {
			http.NotFound(out, r)
			return
		}
		writeJSON(out, "application/json", map[string]any{"name": name, "dist-tags": map[string]string{"latest": latest}, "versions": versions})
	})
}
