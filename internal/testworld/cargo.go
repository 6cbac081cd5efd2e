package testworld

import (
	"fmt"
	"net/http"
	"path"
)

func (w *World) buildCrate(p *Package) (err error) {
	manifest := fmt.Sprintf("[package]\nname = %q\nversion = %q\nedition = \"2021\"\n\n[dependencies]\n", p.Name, p.Version)
	for _, name := range p.Requires {
		manifest += name + " = \"*\"\n"
	}
	root := p.Name + "-" + p.Version + "/"
	p.URL = fmt.Sprintf("%s/crates/%s/%s/download", w.URL(FilesHost), p.Name, p.Version)
	p.Content, err = tarGzipped(padded([]member{
		{root + "Cargo.toml", manifest},
		{root + "src/lib.rs", fmt.Sprintf("pub const ID: &str = %q;\n", p.id())},
	}, p, root+"padding"))
	return err
}

// routeCargo is a sparse index.
func (w *World) routeCargo() {
	w.Handle("GET "+FilesHost+"/crates/", w.serveFile("cargo"))
	w.Handle("GET "+CargoHost+"/index/config.json", func(out http.ResponseWriter, r *http.Request) {
		writeJSON(out, "application/json", map[string]string{"dl": origin(r, FilesHost) + "/crates", "api": origin(r, CargoHost)})
	})
	w.Handle("GET "+CargoHost+"/index/", func(out http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		versions := w.versions("cargo", name)
		if len(versions) == 0 || r.URL.Path != "/index/"+crateFolder(name)+"/"+name {
			http.NotFound(out, r)
			return
		}
		for _, p := range versions {
			dependencies := []any{}
			for _, name := range p.Requires {
				dependencies = append(dependencies, map[string]any{
					"name": name, "req": "*", "kind": "normal", "features": []string{}, "optional": false, "default_features": true,
				})
			}
			writeJSON(out, "text/plain", map[string]any{
				"name": p.Name, "vers": p.Version, "deps": dependencies, "cksum": p.SHA256(), "features": struct{}{}, "yanked": false,
			})
		}
	})
}

func crateFolder(name string) string {
	switch len(name) {
	case 1, 2:
		return fmt.Sprint(len(name))
	case 3:
		return "3/" + name[:1]
	}
	return name[:2] + "/" + name[2:4]
}
