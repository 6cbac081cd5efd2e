package main

import (
	"encoding/binary"
	"time"

	"github.com/glassbox/glassbox/export/internal/warehouse"
)

// encode writes the count of rows, then their fields. Numbers and lengths are varints.
func encode(rows []warehouse.Row) (b []byte) {
	number := func(n uint64) { b = binary.AppendUvarint(b, n) }
	text := func(s string) { b = append(binary.AppendUvarint(b, uint64(len(s))), s...) }
	number(uint64(len(rows)))
	for i := range rows {
		for _, value := range rows[i].Values() {
			switch v := value.(type) {
			case string:
				text(v)
			case []byte:
				text(string(v))
			case []string:
				number(uint64(len(v)))
				for _, s := range v {
					text(s)
				}
			case time.Time:
				number(uint64(v.UnixNano()))
			case int64:
				number(uint64(v))
			case uint64:
				number(v)
			case uint32:
				number(uint64(v))
			case uint8:
				number(uint64(v))
			}
		}
	}
	return b
}

// decode trusts its input. All of a message's strings share one allocation.
func decode(b []byte) []warehouse.Row {
	all, at := string(b), 0
	number := func() uint64 {
		n, size := binary.Uvarint(b[at:])
		at += size
		return n
	}
	text := func() string {
		size := int(number())
		at += size
		return all[at-size : at]
	}
	var row warehouse.Row
	rows, fields := make([]warehouse.Row, number()), row.Fields()
	for i := range rows {
		for _, field := range fields {
			switch f := field.(type) {
			case *string:
				*f = text()
			case *[]byte:
				size := len(text())
				*f = b[at-size : at]
			case *[]string:
				*f = make([]string, number())
				for j := range *f {
					(*f)[j] = text()
				}
			case *time.Time:
				*f = time.Unix(0, int64(number())).UTC()
			case *int64:
				*f = int64(number())
			case *uint64:
				*f = number()
			case *uint32:
				*f = uint32(number())
			case *uint8:
				*f = uint8(number())
			}
		}
		rows[i] = row
	}
	return rows
}
