package lockfile

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
)

var digestBytes = map[string]int{"sha1": 20, "sha256": 32, "sha384": 48, "sha512": 64}

// spell writes a digest as a pin does.
func spell(algorithm string, sum []byte) string {
	if algorithm == "sha256" {
		return "sha256:" + hex.EncodeToString(sum)
	}
	return algorithm + "-" + base64.StdEncoding.EncodeToString(sum)
}

// hexDigest reads ALGORITHM:HEX.
func hexDigest(text string) (string, error) {
	algorithm, digits, _ := strings.Cut(strings.ToLower(text), ":")
	sum, err := hex.DecodeString(digits)
	if size, known := digestBytes[algorithm]; err != nil || !known || len(sum) != size {
		return "", fmt.Errorf("%.80q is not a digest such as sha256: and 64 hex digits", text)
	}
	return spell(algorithm, sum), nil
}

// integrityDigests reads a Subresource Integrity value. It keeps only the
// strongest algorithm, since a file passes by matching any one digest.
func integrityDigests(text string) ([]string, error) {
	var digests []string
	strongest := 0
	for field := range strings.FieldsSeq(text) {
		field, _, _ = strings.Cut(field, "?")
		algorithm, encoded, _ := strings.Cut(field, "-")
		sum, err := base64.StdEncoding.DecodeString(encoded)
		if size, known := digestBytes[algorithm]; err != nil || !known || len(sum) != size {
			return nil, fmt.Errorf("%.100q is not a digest such as sha512-BASE64", field)
		}
		if len(sum) > strongest {
			digests, strongest = nil, len(sum)
		}
		if len(sum) == strongest {
			digests = append(digests, spell(algorithm, sum))
		}
	}
	return digests, nil
}
