//go:build linux

package machine

// Tail keeps the last bytes written to it.
type Tail []byte

func (t *Tail) Write(data []byte) (int, error) {
	const keep = 4096
	all := append(*t, data...)
	*t = all[max(0, len(all)-keep):]
	return len(data), nil
}
