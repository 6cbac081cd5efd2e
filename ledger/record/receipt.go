package record

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	receiptMagic = "glassbox-receipt/1"
	maxReceipt   = 256 << 10
)

// Receipt is the host's signed word that a stream had a certain history. It
// proves that to anyone who has the host's public key, and a bundle that is
// shorter or different fails against it.
type Receipt struct {
	Stream StreamID
	// Seal is the encoded seal that the receipt is for.
	Seal []byte
	// Index and Proof place the seal's leaf in the tree of Checkpoint.
	Index      uint64
	Proof      []Hash
	Checkpoint []byte
}

// String returns the receipt as six lines of ASCII, for ParseReceipt.
func (r Receipt) String() string {
	var proof []byte
	for _, h := range r.Proof {
		proof = append(proof, h[:]...)
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s\nstream=%s\nseal=%s\nindex=%d\nproof=%s\ncheckpoint=%s\n",
		receiptMagic, r.Stream, encode(r.Seal), r.Index, encode(proof), encode(r.Checkpoint))
}

// MarshalText returns what String does.
func (r Receipt) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what ParseReceipt does.
func (r *Receipt) UnmarshalText(text []byte) (err error) {
	*r, err = ParseReceipt(text)
	return err
}

// ParseReceipt reads a receipt, with any byte order mark and any white space
// between its fields. It does not check the signature: the verifier does.
func ParseReceipt(text []byte) (Receipt, error) {
	if len(text) > maxReceipt {
		return Receipt{}, fmt.Errorf("not a receipt: it is over %d KiB", maxReceipt>>10)
	}
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(text)) // What is not text fails below.
	fields := strings.Fields(decoded)
	if len(fields) == 0 || fields[0] != receiptMagic {
		return Receipt{}, fmt.Errorf("not a receipt: it must begin with %q", receiptMagic)
	}
	r, err := parseReceiptFields(fields[1:])
	if err != nil {
		return Receipt{}, fmt.Errorf("the receipt is damaged (%w): copy it again, whole", err)
	}
	return r, nil
}

func parseReceiptFields(fields []string) (r Receipt, err error) {
	names := []string{"stream", "seal", "index", "proof", "checkpoint"}
	if len(fields) != len(names) {
		return r, fmt.Errorf("it has %d fields, not %d", len(fields), len(names))
	}
	for i, name := range names {
		var ok bool
		if fields[i], ok = strings.CutPrefix(fields[i], name+"="); !ok {
			return r, fmt.Errorf("it has no %s", name)
		}
	}
	decode := base64.StdEncoding.Strict().DecodeString
	var proof []byte
	if r.Stream, err = ParseStreamID(fields[0]); err != nil {
		return r, err
	}
	if r.Seal, err = decode(fields[1]); err != nil {
		return r, fmt.Errorf("seal: %w", err)
	}
	if r.Index, err = strconv.ParseUint(fields[2], 10, 63); err != nil {
		return r, errors.New("its index is not a number")
	}
	if proof, err = decode(fields[3]); err != nil || len(proof)%len(Hash{}) != 0 {
		return r, errors.New("its proof is not a list of hashes")
	}
	for h := range slices.Chunk(proof, len(Hash{})) {
		r.Proof = append(r.Proof, Hash(h))
	}
	if r.Checkpoint, err = decode(fields[4]); err != nil {
		return r, fmt.Errorf("checkpoint: %w", err)
	}
	return r, nil
}
