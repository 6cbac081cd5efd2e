package testworld

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// NoiseURL serves [Noise] of a size, on any name. It lies within the download registry on DownloadHost.
func NoiseURL(origin string, size int64) string {
	return fmt.Sprintf("%s/releases/noise/%d.bin", origin, size)
}

// Noise is that many bytes that gzip cannot shrink, always the same, in constant memory.
func Noise(size int64) io.ReadSeeker { return io.NewSectionReader(repeated(noiseBlock()), 0, size) }

// Its length is prime, so that a lost or repeated buffer changes all that follows.
var noiseBlock = sync.OnceValue(func() []byte {
	block := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	return block
})

type repeated []byte

func (block repeated) ReadAt(into []byte, offset int64) (n int, _ error) {
	for n < len(into) {
		n += copy(into[n:], block[(offset+int64(n))%int64(len(block)):])
	}
	return n, nil
}

func (w *World) buildDownload(p *Package) (err error) {
	p.URL = w.URL(DownloadHost) + "/releases/" + p.Name
	p.Content, err = io.ReadAll(io.MultiReader(strings.NewReader(p.Name+"\n"), Noise(p.Padding)))
	return err
}

func (w *World) routeDownloads() {
	w.Handle("GET /releases/noise/{file}", func(out http.ResponseWriter, r *http.Request) {
		size, err := strconv.ParseUint(strings.TrimSuffix(r.PathValue("file"), ".bin"), 10, 63)
		if err != nil {
			http.NotFound(out, r)
			return
		}
		serveContent(out, r, Noise(int64(size)))
	})
	w.Handle("GET "+DownloadHost+"/releases/{file}", w.serveFile("download"))
	w.Handle("GET "+DownloadHost+"/releases/redirect", redirect)
}
