//go:build linux

package audit

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/glassbox/glassbox/api/internal/output"
	"github.com/glassbox/glassbox/api/internal/problem"
	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	"github.com/glassbox/glassbox/proto/glassbox/v1/glassboxv1connect"
)

const outputChunk = 64 << 10

// GetOutputText implements ReviewService.
func (r *Review) GetOutputText(ctx context.Context, request *glassboxv1.GetOutputTextRequest) (*glassboxv1.GetOutputTextResponse, error) {
	of, err := r.admit(ctx, glassboxv1connect.ReviewServiceGetOutputTextProcedure, request.GetSessionId())
	if err != nil {
		return nil, err
	}
	folder, ended, err := r.Live.StoredOutput(ctx, of.id.String(), request.GetCommand())
	switch reason := problem.Reason(err); {
	case reason == problem.NotFound.Reason:
		return &glassboxv1.GetOutputTextResponse{Absent: "this output was not kept: a server keeps only that of the commands that it ran itself"}, nil
	case reason == problem.OutputExpired.Reason:
		return &glassboxv1.GetOutputTextResponse{Absent: errors.Unwrap(err).Error()}, nil
	case err != nil:
		return nil, err
	}
	stream := output.Stdout
	if request.GetStderr() {
		stream = output.Stderr
	}
	size, err := folder.Size(request.GetCommand(), stream)
	if err != nil {
		return nil, err
	}
	// The bytes before the offset tell whether it is within a character.
	offset := min(request.GetOffset(), size)
	from := offset - min(offset, utf8.UTFMax-1)
	data, err := folder.Read(request.GetCommand(), stream, from, int64(min(size-from, outputChunk)))
	if err != nil {
		return nil, err
	}
	start, end := cut(data, min(int(offset-from), len(data)), from+uint64(len(data)) < size, ended)
	response := &glassboxv1.GetOutputTextResponse{NextOffset: from + uint64(end), Size: size}
	for line := range bytes.Lines(data[start:end]) {
		response.Lines = append(response.Lines, escape.Text(bytes.TrimSuffix(line, []byte("\n"))))
	}
	return response, nil
}

// cut picks whole characters of data from about start on and, where more is stored, whole lines if it can.
func cut(data []byte, start int, moreStored, ended bool) (_, end int) {
	for back := 1; back <= start; back++ {
		if _, size := utf8.DecodeRune(data[start-back:]); size > back || !utf8.FullRune(data[start-back:]) && !ended {
			start -= back
			break
		}
	}
	if newline := bytes.LastIndexByte(data[start:], '\n'); moreStored && newline >= 0 {
		return start, start + newline + 1
	}
	for end = max(start, len(data)-utf8.UTFMax+1); end < len(data) && (moreStored || !ended); end++ {
		if !utf8.FullRune(data[end:]) {
			return start, end
		}
	}
	return start, len(data)
}
