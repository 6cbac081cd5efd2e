//go:build linux

package guest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"github.com/glassbox/glassbox/internal/guestwire"
)

// readDigests returns the digests of the template's executables, by path.
func readDigests() (map[string][sha256.Size]byte, error) {
	list, err := os.ReadFile("/" + guestwire.DigestsFile)
	if err != nil {
		return nil, err
	}
	digests := map[string][sha256.Size]byte{}
	for line := range strings.Lines(string(list)) {
		text, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
		digest, err := hex.DecodeString(text)
		if err != nil || len(digest) != sha256.Size {
			return nil, fmt.Errorf("%s: no digest in %q", guestwire.DigestsFile, line)
		}
		digests[path] = [sha256.Size]byte(digest)
	}
	return digests, nil
}
