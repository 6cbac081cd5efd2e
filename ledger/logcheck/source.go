// Package logcheck holds evidence against the host log, which shows what a
// bundle alone cannot: a fork, a rollback, a shortened or second history, and
// a session that was removed. docs/monitoring.md is its manual.
//
// It reads C2SP tlog-tiles from a server or a folder, believes only what leads
// to a checkpoint that a given key signed, and bounds each answer. It streams
// the log, however long. A log that cannot be read is an error, and never a
// verdict. It builds on every platform.
package logcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	checkpointPath = "checkpoint"
	// witnessedPath is no part of C2SP. It has the newest cosigned checkpoint.
	witnessedPath = "checkpoint.witnessed"
	maxCheckpoint = 128 << 10
	fetchTimeout  = 30 * time.Second
	// parallel is how many files are fetched at once.
	parallel = 8
)

// Log is a place where a host log is published. It is for one goroutine.
type Log struct {
	// Copy, if set, is given each file that a scan has checked, the checkpoint
	// last, by its path in the log. Together they are a copy of the log.
	Copy func(path string, content []byte) error

	// Either folder is set, or address and web are.
	folder  string
	address *url.URL
	web     *http.Client
	// located means that address is known to have a checkpoint below it.
	located bool
}

// Open names a log by its URL or its folder, or by the server or data folder
// that has it. It contacts nobody.
func Open(location string) (*Log, error) {
	location = strings.TrimSpace(location)
	if !strings.Contains(location, "://") {
		return openFolder(location)
	}
	address, err := url.Parse(location)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("write the log's URL like https://host.example/log")
	}
	return &Log{address: address, web: &http.Client{
		Timeout: fetchTimeout,
		// The log must not steer its checker into the checker's own network.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxResponseHeaderBytes: 64 << 10,
			MaxIdleConnsPerHost: parallel, IdleConnTimeout: fetchTimeout,
		},
	}}, nil
}

func openFolder(location string) (*Log, error) {
	for _, folder := range []string{location, filepath.Join(location, "ledger", "log")} {
		_, err := os.Stat(filepath.Join(folder, checkpointPath))
		if err == nil && location != "" {
			return &Log{folder: folder}, nil
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%q is not a log: give a URL like https://host.example/log, or a folder with the file %q", location, checkpointPath)
}

// Close ends idle connections.
func (l *Log) Close() {
	if l.web != nil {
		l.web.CloseIdleConnections()
	}
}

// unreadError is a file that could not be had, which accuses nobody.
type unreadError struct {
	place string
	err   error
}

func (e *unreadError) Error() string {
	return fmt.Sprintf("cannot read the log at %s: %v", e.place, e.err)
}
func (e *unreadError) Unwrap() error { return e.err }

func (l *Log) unread(path string, err error) error {
	if l.web == nil {
		return &unreadError{filepath.Join(l.folder, path), err}
	}
	return &unreadError{l.address.JoinPath(path).Redacted(), err}
}

func (l *Log) readCheckpoint(ctx context.Context) ([]byte, error) {
	signed, err := l.read(ctx, checkpointPath, maxCheckpoint)
	if l.web != nil && !l.located && errors.Is(err, fs.ErrNotExist) {
		below := &Log{address: l.address.JoinPath("log"), web: l.web}
		if found, failed := below.read(ctx, checkpointPath, maxCheckpoint); failed == nil {
			l.address, signed, err = below.address, found, nil
		}
	}
	l.located = l.located || err == nil
	return signed, err
}

// read returns a whole file. Its error is fs.ErrNotExist only if the log says that there is none.
func (l *Log) read(ctx context.Context, path string, limit int) ([]byte, error) {
	open := l.get
	if l.web == nil {
		open = l.openFile
	}
	body, err := open(ctx, path)
	if err != nil {
		return nil, l.unread(path, err)
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err == nil && len(content) > limit {
		err = fmt.Errorf("it is over the limit of %d bytes", limit)
	}
	if err != nil {
		return nil, l.unread(path, err)
	}
	return content, nil
}

func (l *Log) openFile(ctx context.Context, path string) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	path = filepath.Join(l.folder, path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	// Opening a pipe would wait for ever.
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	return os.Open(path)
}

func (l *Log) get(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.address.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	if path == checkpointPath {
		request.Header.Set("Cache-Control", "no-cache")
	}
	response, err := l.web.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	status := response.StatusCode
	if status == http.StatusOK {
		return response.Body, nil
	}
	response.Body.Close()
	switch {
	case status == http.StatusNotFound:
		return nil, fs.ErrNotExist
	case status/100 == 3:
		return nil, fmt.Errorf("it redirects to %.200q, which is not followed; give the log's own URL", response.Header.Get("Location"))
	}
	return nil, fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
}
