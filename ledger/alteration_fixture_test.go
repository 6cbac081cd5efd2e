package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file alters records as a forger would who has read docs/ledger-format.md.
// It uses none of the ledger's own encoding.

// Places in a seal, and in a header after its length.
const (
	sealCountAt, sealHeadAt, sealPrevAt, sealEnd = 34, 42, 74, 122
	headerPrevAt, headerCommitmentAt             = 2 + 33, 2 + 65
)

// pieces has the entries of each of a bundle's members, or of a session's files.
type pieces map[string][][]byte

func (p pieces) clone() pieces {
	copied := pieces{}
	for name, entries := range p {
		copied[name] = nil
		for _, entry := range entries {
			copied[name] = append(copied[name], slices.Clone(entry))
		}
	}
	return copied
}

type forger struct{ *rand.Rand }

func (f forger) oneOf(names []string) string { return names[f.IntN(len(names))] }

func (f forger) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(f.Uint32())
	}
	return b
}

// garble changes bytes with no regard for what they mean.
func (f forger) garble(b []byte) (how string, _ []byte) {
	if len(b) == 0 {
		return "insert bytes", f.bytes(1 + f.IntN(8))
	}
	b, at := slices.Clone(b), f.IntN(len(b))
	end := min(len(b), at+1+f.IntN(8))
	switch how = f.oneOf([]string{"flip a bit", "flip a bit", "overwrite bytes", "zero bytes", "insert bytes", "delete bytes", "truncate"}); how {
	case "flip a bit":
		b[at] ^= 1 << f.IntN(8)
	case "overwrite bytes":
		copy(b[at:], f.bytes(end-at))
	case "zero bytes":
		clear(b[at:end])
	case "insert bytes":
		b = slices.Insert(b, at+f.IntN(2), f.bytes(end-at)...)
	case "delete bytes":
		b = slices.Delete(b, at, end)
	default:
		b = b[:at]
	}
	return how, b
}

// together lists what a careful forger alters in step.
var together = map[string]string{"headers": "details", "details": "headers", "seals": "leaves"}

// restructure alters whole entries of p, or takes them from the donor.
func (f forger) restructure(p, donor pieces) (how, name string) {
	name = f.oneOf(slices.Sorted(maps.Keys(p)))
	last := strings.LastIndexByte(name, '.') + 1
	stream, names := name[:last], []string{name}
	if partner := stream + together[name[last:]]; p[partner] != nil && f.IntN(3) > 0 {
		names = append(names, partner)
	}
	how = f.oneOf([]string{"change", "change", "drop", "swap", "repeat", "append", "splice", "cut", "remove", "blank", "rewrite", "roll back"})
	if n := len(p[stream+"details"]); how == "blank" || how == "rewrite" || how == "roll back" {
		if n > 0 && n == len(p[stream+"headers"]) && len(p[stream+"seals"]) > 0 {
			f.forge(how, p, stream, f.IntN(n))
		}
		return how, stream + "events"
	}
	i, j, length := f.IntN(1<<20), f.IntN(1<<20), 1+f.IntN(8)
	for _, name := range names {
		e, foreign := p[name], donor.clone()[name]
		if len(e) == 0 {
			continue
		}
		i, j := i%len(e), j%len(e)
		switch how {
		case "change":
			_, e[i] = f.garble(e[i])
		case "drop":
			e = slices.Delete(e, i, i+1)
		case "swap":
			e[i], e[j] = e[j], e[i]
		case "repeat":
			e = slices.Insert(e, i, slices.Clone(e[i]))
		case "append":
			e = append(e, slices.Concat(e, foreign)[i+j*len(foreign)/len(e)])
		case "splice":
			end := min(len(e), i+length)
			e = slices.Replace(e, i, end, foreign[min(i, len(foreign)):min(end, len(foreign))]...)
		case "cut":
			e = e[:i]
		}
		if p[name] = e; how == "remove" {
			delete(p, name)
		}
	}
	return how, strings.Join(names, " and ")
}

// forge makes the alterations that leave a stream well formed.
func (f forger) forge(how string, p pieces, stream string, seq int) {
	headers, details, seals := p[stream+"headers"], p[stream+"details"], p[stream+"seals"]
	switch how {
	case "blank":
		// Present and empty, withheld or erased; with no body, a zeroed one, or its own.
		body := [][]byte{nil, nil, make([]byte, len(details[seq])-5), details[seq][5:]}[f.IntN(4)]
		details[seq] = detailEntry(byte(f.IntN(3)), body)
	case "roll back":
		kept := 1 + f.IntN(len(seals))
		count := binary.BigEndian.Uint64(seals[kept-1][sealCountAt:])
		p[stream+"headers"], p[stream+"details"], p[stream+"seals"] = headers[:count], details[:count], seals[:kept]
		if leaves := p[stream+"leaves"]; leaves != nil {
			p[stream+"leaves"] = leaves[:kept]
		}
	default:
		// Each further depth gets past one more check: the commitment, the chain, the seals' heads, their links.
		depth, body := f.IntN(5), f.bytes(16+f.IntN(20))
		if details[seq] = detailEntry(0, body); depth > 0 {
			copy(headers[seq][headerCommitmentAt:], domainHash("detail", body))
		}
		for i := seq + 1; depth > 1 && i < len(headers); i++ {
			copy(headers[i][headerPrevAt:], domainHash("event", headers[i-1][2:]))
		}
		for i := 1; depth > 2 && i < len(seals); i++ {
			if count := binary.BigEndian.Uint64(seals[i][sealCountAt:]); count > 0 {
				copy(seals[i][sealHeadAt:], domainHash("event", headers[count-1][2:]))
			}
			if depth > 3 {
				copy(seals[i][sealPrevAt:], domainHash("seal", seals[i-1][:sealEnd]))
			}
		}
	}
}

func detailEntry(state byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{state}, uint32(len(body))), body...)
}

func domainHash(domain string, data []byte) []byte {
	sum := sha256.Sum256(append([]byte("glassbox/v1/"+domain+"\x00"), data...))
	return sum[:]
}

func bundlePieces(m members) pieces {
	p := pieces{}
	for name, content := range m {
		switch name[strings.LastIndexByte(name, '.')+1:] {
		case "headers", "details", "seals":
			p[name] = m.frames(name)
		case "checkpoint":
			p[name] = slices.Collect(bytes.Lines(content))
		default:
			p[name] = [][]byte{content}
		}
	}
	return p
}

func (p pieces) members() members {
	m := members{}
	for name, entries := range p {
		m[name] = bytes.Join(entries, nil)
	}
	return m
}

// A stored seal is followed by two offsets, and it and a leaf's index by a crc.
var storedSizes = map[string]int{"seals": sealEnd + 16, "leaves": 8}

// folderPieces takes files by the names of a bundle's members. Those that are no stream's stay whole.
func folderPieces(files members) pieces {
	p := pieces{}
	for name, content := range files {
		last := strings.LastIndexByte(name, '.') + 1
		body, ours := bytes.CutPrefix(content, []byte("glassbox "+name[last:]+" 1\n"))
		if !ours || !slices.Contains(storedFiles, name[last:]) {
			p[name] = slices.Collect(slices.Chunk(content, 32))
			continue
		}
		if name[last:] == "seals" {
			end := 2 + binary.BigEndian.Uint16(body)
			p[name[:last]+"charter"], body = [][]byte{body[2:end]}, body[end:]
		}
		size, checked := storedSizes[name[last:]]
		if !checked {
			p[name] = members{name: body}.frames(name)
			continue
		}
		for entry := range slices.Chunk(body, size+4) {
			p[name] = append(p[name], entry[:size])
		}
	}
	return p
}

// files undoes folderPieces, and makes every offset and crc right.
func (p pieces) files() members {
	files := members{}
	for name, entries := range p {
		last := strings.LastIndexByte(name, '.') + 1
		stream, file := name[:last], name[last:]
		var content []byte
		if slices.Contains(storedFiles, file) {
			content = []byte("glassbox " + file + " 1\n")
		}
		if charter := bytes.Join(p[stream+"charter"], nil); file == "seals" {
			content = append(binary.BigEndian.AppendUint16(content, uint16(len(charter))), charter...)
		}
		for _, entry := range entries {
			if file == "seals" && len(entry) == storedSizes[file] {
				count := binary.BigEndian.Uint64(entry[sealCountAt:])
				entry = slices.Clone(entry[:sealEnd])
				for _, events := range [][][]byte{p[stream+"headers"], p[stream+"details"]} {
					entry = binary.BigEndian.AppendUint64(entry, uint64(len(bytes.Join(events[:min(count, uint64(len(events)))], nil))))
				}
			}
			if content = append(content, entry...); storedSizes[file] > 0 {
				content = binary.BigEndian.AppendUint32(content, crc32.ChecksumIEEE(entry))
			}
		}
		if file != "charter" {
			files[name] = content
		}
	}
	return files
}
