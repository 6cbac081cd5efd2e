//go:build linux

package test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/glassbox/glassbox/internal/testworld"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func TestAnImageIsPulledOverTLSOnlyFromARegistryThatIsTrusted(t *testing.T) {
	t.Parallel()
	h, _ := newWorld(t)
	quiet := log.New(io.Discard, "", 0)
	images := httptest.NewUnstartedServer(registry.New(registry.Logger(quiet)))
	images.Config.ErrorLog = quiet
	images.StartTLS()
	t.Cleanup(images.Close)
	address, image := images.Listener.Addr().String()+"/team/app:1", imageWith(t, []byte("one"))
	succeeds(0, remote.Write(succeeds(name.NewTag(address))(t), image, remote.WithTransport(images.Client().Transport)))(t)

	h.template("import", "app", address).is(t, 1, "certificate")
	h.env = append(h.env, "SSL_CERT_FILE="+h.write("images.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: images.Certificate().Raw}))))
	for _, user := range []*host{h, h.serve(fmt.Sprintf("tenants: {acme: {image_registries: [{url: %q}]}}", images.URL)).cliAs("acme")} {
		user.template("import", "app", address).is(t, 0).prints(t, "app:1\n")
		if got, want := user.showTemplate("app").ImageID, succeeds(image.ConfigName())(t).String(); got != want {
			t.Errorf("its image id is %s, want %s", got, want)
		}
	}
}

func TestARecipeInstallsFromNpmOnATemplateThatHasNode(t *testing.T) {
	t.Parallel()
	if os.Getenv("GLASSBOX_TEST_SLOW") == "" {
		t.Skip("builds twice; run `make test-slow`")
	}
	h, w := newWorld(t)
	node := h.packNode()
	w.Handle("GET "+testworld.APIHost+"/node.tar", func(out http.ResponseWriter, r *http.Request) { http.ServeFile(out, r, node) })
	policy := h.policyFile(&glassboxv1.Policy{
		Gateway: w.Gateway(), Network: allowing(w.Allow(testworld.APIHost)), Packages: &glassboxv1.PackagePolicy{Registries: w.Registries()},
	})
	fetch := fmt.Sprintf("commands: [%q]", "curl -fsS -o /tmp/node.tar "+w.URL(testworld.APIHost)+"/node.tar; "+unpackNode)
	h.template("build", "node", h.write("node.yaml", fetch), "--policy", policy).is(t, 0)
	recipe := h.write("app.yaml", "base: node\npackages: {npm: ['@world/greeter@1.0.0']}\nenvironment: {npm_config_prefix: /usr/local}")
	h.template("build", "app", recipe, "--policy", policy).is(t, 0, "npm install @world/greeter").prints(t, "app:1\n")
	mentions(t, h.must("template", "inventory", "app"), "world/greeter@1.0.0", "pkg:npm/punctuation@1.0.0")
	h.glassbox("run", "-q", "--template", "app", "--", "node", "-p", `require("/usr/local/lib/node_modules/@world/greeter")`).
		is(t, 0).prints(t, "@world/greeter 1.0.0\n")
	h.verify(h.showTemplate("app").SessionID).is(t, 0)
}
