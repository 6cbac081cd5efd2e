package testworld

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strings"
)

const simpleJSON = "application/vnd.pypi.simple.v1+json"

func (w *World) buildWheel(p *Package) (err error) {
	module := strings.ReplaceAll(p.Name, "-", "_")
	info := module + "-" + p.Version + ".dist-info/"
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", p.Name, p.Version)
	var source string
	for _, name := range p.Requires {
		metadata += "Requires-Dist: " + name + "\n"
		source += "import " + strings.ReplaceAll(name, "-", "_") + "\n"
	}
	members := padded([]member{
		{module + "/__init__.py", source + fmt.Sprintf("ID = %q\n", p.id()) + p.Source},
		{info + "METADATA", metadata},
		{info + "WHEEL", "Wheel-Version: 1.0\nGenerator: testworld\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
	}, p, module+"/padding")
	record := info + "RECORD,,\n"
	for _, m := range members {
		digest := sha256.Sum256([]byte(m.content))
		record += fmt.Sprintf("%s,sha256=%s,%d\n", m.name, base64.RawURLEncoding.EncodeToString(digest[:]), len(m.content))
	}
	p.URL = fmt.Sprintf("%s/wheels/%s-%s-py3-none-any.whl", w.URL(FilesHost), module, p.Version)
	p.Content, err = zipped(append(members, member{info + "RECORD", record}))
	return err
}

// routePip answers below /simple in JSON if the client accepts that, and below /html never.
func (w *World) routePip() {
	w.Handle("GET "+FilesHost+"/wheels/{file}", w.serveFile("pip"))
	w.Handle("GET "+PipHost+"/html/{name}/{$}", w.pipPage)
	w.Handle("GET "+PipHost+"/simple/{name}/{$}", w.pipPage)
}

func (w *World) pipPage(out http.ResponseWriter, r *http.Request) {
	versions := w.versions("pip", r.PathValue("name"))
	if len(versions) == 0 {
		http.NotFound(out, r)
		return
	}
	out.Header().Set("Vary", "Accept")
	if strings.HasPrefix(r.URL.Path, "/simple/") && strings.Contains(r.Header.Get("Accept"), simpleJSON) {
		var files []any
		for _, p := range versions {
			files = append(files, map[string]any{"filename": path.Base(p.URL), "url": link(r, p), "hashes": map[string]string{"sha256": p.SHA256()}})
		}
		writeJSON(out, simpleJSON, map[string]any{"meta": map[string]string{"api-version": "1.0"}, "name": versions[0].Name, "files": files})
		return
	}
	out.Header().Set("Content-Type", "text/html")
	page := "<!DOCTYPE html>\n<html><body>\n"
	for _, p := range versions {
		page += fmt.Sprintf("<a href=\"%s#sha256=%s\">%s</a><br>\n", link(r, p), p.SHA256(), path.Base(p.URL))
	}
	_, _ = fmt.Fprintln(out, page+"</body></html>")
}
