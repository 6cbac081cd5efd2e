package testworld

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// GitCommit is the one commit of the repository at [World.GitURL]. It holds a
// README that says "hello".
const GitCommit = "5f5551433880f679996db57e64a2a04229d7767e"

const (
	repositoryPath = "/team/greeter.git"
	history        = "commit refs/heads/main\ncommitter Test World <git@git.example> 1704067200 +0000\ndata 6\nGreet\n" +
		"M 644 inline README\ndata 6\nhello\n"
)

// GitURL is a repository that anyone may clone and push to.
func (w *World) GitURL() string { return w.URL(GitHost) + repositoryPath }

// routeGit needs git on this host, but only once the repository is asked for.
func (w *World) routeGit() {
	backend := sync.OnceValues(w.gitBackend)
	w.Handle(GitHost+"/team/", func(out http.ResponseWriter, r *http.Request) {
		handler, err := backend()
		if err != nil {
			http.Error(out, err.Error(), http.StatusInternalServerError)
			return
		}
		// CGI takes no body of unknown length.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		handler.ServeHTTP(out, r)
	})
}

func (w *World) gitBackend() (http.Handler, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	environment := []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_PROJECT_ROOT=" + w.dir, "GIT_HTTP_EXPORT_ALL=1", "PATH=" + os.Getenv("PATH")}
	repository := filepath.Join(w.dir, repositoryPath)
	for _, arguments := range [][]string{
		{"init", "--bare", "--initial-branch=main", repository},
		{"-C", repository, "config", "http.receivepack", "true"},
		{"-C", repository, "fast-import"},
	} {
		cmd := exec.CommandContext(w.life, git, arguments...)
		cmd.Env, cmd.Stdin = environment, strings.NewReader(history)
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("git %q: %w: %s", arguments, err, output)
		}
	}
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Dir: w.dir, Env: environment, Stderr: io.Discard}, nil
}
