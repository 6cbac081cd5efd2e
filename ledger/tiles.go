package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/glassbox/glassbox/ledger/internal/hostlog"
)

// Tile returns a tile of the host log by its C2SP path, such as "tile/0/001.p/7".
// For any other path, and for a tile that no checkpoint covers yet, it returns
// ErrNotFound. So what it returns for a path never changes.
func (l *Ledger) Tile(path string) ([]byte, error) {
	missing := fmt.Errorf("tile %w", ErrNotFound)
	rest, isTile := strings.CutPrefix(path, "tile/")
	level, place, _ := strings.Cut(rest, "/")
	switch level {
	case "entries":
		level = "0"
	case "data": // tlog's name for them.
		return nil, missing
	}
	// This accepts only the one spelling of each tile.
	tile, err := tlog.ParseTilePath("tile/8/" + level + "/" + place)
	if !isTile || err != nil || tile.L > 7 {
		return nil, missing
	}
	view, err := hostlog.Read(l.path(logFolder))
	if err != nil {
		return nil, err
	}
	signed := view.Tree().N >> (tile.H * tile.L)
	if tile.N < 0 || tile.N > signed>>tile.H || tile.N<<tile.H+int64(tile.W) > signed {
		return nil, missing
	}
	content, err := os.ReadFile(l.path(logFolder, path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missing
	}
	return content, err
}
