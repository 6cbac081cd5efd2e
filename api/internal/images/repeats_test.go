package images

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// hollow is a layer that unpacks to nothing.
type hollow struct{ v1.Layer }

func (hollow) DiffID() (v1.Hash, error) {
	digest, _, err := v1.SHA256(strings.NewReader(""))
	return digest, err
}

func TestABlobThatUnpacksToNothingCannotBeListedOverAndOver(t *testing.T) {
	layer := hollow{static.NewLayer(bytes.Repeat(gzipped(nil), 20_000), types.OCILayer)}
	for times, refused := range map[int]bool{2: false, maxLayers: true} {
		image := must(mutate.AppendLayers(empty.Image, slices.Repeat([]v1.Layer{layer}, times)...))
		_, unpacked := unpack(asLayout(t.TempDir(), indexOf(mutate.IndexAddendum{Add: image})), t.TempDir())
		r := serve(t, image, nil)
		pulled := r.pull(t, r.host+"/team/app:1", &glassboxv1.ImageRegistry{Url: "http://" + r.host})
		for _, err := range []error{unpacked, pulled} {
			if (err != nil) != refused || refused && !strings.Contains(err.Error(), "too often") {
				t.Errorf("listed %d times: %v", times, err)
			}
		}
	}
}
