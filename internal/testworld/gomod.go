package testworld

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"golang.org/x/mod/module"
)

func goMod(p *Package) string {
	text := "module " + p.Name + "\n\ngo 1.21\n"
	for _, name := range p.Requires {
		text += "\nrequire " + name + " v1.0.0\n"
	}
	return text
}

func (w *World) buildModule(p *Package) error {
	escaped, err := module.EscapePath(p.Name)
	if err != nil {
		return err
	}
	source := "package " + path.Base(p.Name) + "\n"
	for _, name := range p.Requires {
		source += fmt.Sprintf("import _ %q\n", name)
	}
	root := p.Name + "@" + p.Version + "/"
	p.URL = fmt.Sprintf("%s/%s/@v/%s.zip", w.URL(GoHost), escaped, p.Version)
	p.Content, err = zipped(padded([]member{
		{root + "go.mod", goMod(p)},
		{root + "id.go", source + fmt.Sprintf("const ID = %q\n", p.id())},
	}, p, root+"padding"))
	return err
}

// routeGo is a module proxy with no checksum database.
func (w *World) routeGo() {
	w.Handle("GET "+GoHost+"/{path...}", func(out http.ResponseWriter, r *http.Request) {
		escaped, file, _ := strings.Cut(r.PathValue("path"), "/@v/")
		name, _ := module.UnescapePath(escaped)
		texts := map[string]string{}
		for _, p := range w.versions("go", name) {
			texts["list"] += p.Version + "\n"
			texts[p.Version+".mod"] = goMod(p)
			texts[p.Version+".info"] = fmt.Sprintf(`{"Version":%q}`, p.Version)
		}
		if text, found := texts[file]; found {
			_, _ = io.WriteString(out, text)
			return
		}
		w.serveFile("go")(out, r)
	})
}
