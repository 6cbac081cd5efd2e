package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

const timeForms = "2030-01-31 or 2030-01-31T12:00:00, in UTC unless it has a zone, or an age such as 12h or 7d"

// timeFlag is a moment, given as such or by how long ago it was.
type timeFlag struct{ at *timestamppb.Timestamp }

func (*timeFlag) Type() string { return "time" }

func (f *timeFlag) String() string {
	if f.at == nil {
		return ""
	}
	return f.at.AsTime().Format(time.RFC3339Nano)
}

func (f *timeFlag) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
			f.at = timestamppb.New(at)
			return nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		text = strconv.FormatUint(24*days, 10) + "h"
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("write " + timeForms)
	}
	f.at = timestamppb.New(time.Now().Add(-age))
	return nil
}
