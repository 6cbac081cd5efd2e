// Package tiles publishes the host log as C2SP tlog-tiles. It asks for no key,
// since a leaf is opaque, and serves nothing but checkpoints and signed tiles.
package tiles

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/glassbox/glassbox/ledger"
)

// Handler answers for paths below the log's prefix, such as "checkpoint".
func Handler(records *ledger.Ledger, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var content []byte
		var err error
		contentType, caching := "text/plain; charset=utf-8", "no-cache"
		switch r.URL.Path {
		case "checkpoint":
			content, err = newest(records)
		case "checkpoint.witnessed":
			content, err = records.VouchedCheckpoint()
		default:
			contentType, caching = "application/octet-stream", "public, max-age=31536000, immutable"
			content, err = records.Tile(r.URL.Path)
		}
		header := w.Header()
		// A tile that is not there yet soon will be.
		header.Set("Cache-Control", "no-store")
		switch {
		case errors.Is(err, ledger.ErrNotFound):
			http.NotFound(w, r)
		case err != nil:
			log.ErrorContext(r.Context(), "cannot serve the host log", "error", err)
			http.Error(w, "the log cannot be read", http.StatusInternalServerError)
		default:
			header.Set("Cache-Control", caching)
			header.Set("Content-Type", contentType)
			header.Set("Content-Length", strconv.Itoa(len(content)))
			header.Set("X-Content-Type-Options", "nosniff")
			_, _ = w.Write(content) // The client has gone.
		}
	})
}

// newest has cosignatures if the witnesses have caught up. It does not wait for
// them, or a witness that is down would hide the log's end from monitors.
func newest(records *ledger.Ledger) ([]byte, error) {
	bare, err := records.Checkpoint()
	if err != nil {
		return nil, err
	}
	if vouched, err := records.VouchedCheckpoint(); err == nil && bytes.HasPrefix(vouched, bare) {
		return vouched, nil
	}
	return bare, nil
}
