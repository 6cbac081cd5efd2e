package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

const serverHelp = `

GLASSBOX_URL names the server, by default http://127.0.0.1:7465, and
GLASSBOX_API_KEY holds the key.`

// useServer says whether evidence comes from a server, not the data folder.
func useServer() bool { return os.Getenv("GLASSBOX_URL") != "" }

// withClient lends use a client, and adds a remedy to the errors of a bad setup.
func withClient(use func(*glassbox.Client) error) error {
	client, err := glassbox.New(glassbox.Config{})
	if err != nil {
		return err
	}
	switch err = use(client); glassbox.Reason(err) {
	case glassbox.ReasonUnreachable:
		return fmt.Errorf("%w; start the server with 'glassbox serve', or check GLASSBOX_URL", err)
	case "unauthenticated":
		return fmt.Errorf("%w; check GLASSBOX_API_KEY", err)
	}
	return err
}

// orDataFolder is for the commands that GLASSBOX_URL turns from the data folder to a server.
func orDataFolder(cmd *cobra.Command, name string, err error) error {
	const remedy = "unset GLASSBOX_URL to read the data folder, where the sessions of 'run' are"
	if reason := glassbox.Reason(err); reason == "not_found" || reason == glassbox.ReasonUnreachable {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	if err == nil && name == lastSession && useServer() {
		warn(cmd, "that was the server's last session; %s", remedy)
	}
	return err
}

// withRemote lends use a client and the id of the session that name stands for.
func withRemote(cmd *cobra.Command, name string, use func(client *glassbox.Client, id string) error) error {
	id, err := parseSession(name)
	if err != nil {
		return wrongCall(cmd, err)
	}
	return withClient(func(client *glassbox.Client) error {
		if name != lastSession {
			return use(client, id.String())
		}
		newest, err := client.Sessions.ListSessions(cmd.Context(), &glassboxv1.ListSessionsRequest{PageSize: 1})
		if err != nil {
			return err
		}
		if len(newest.GetSessions()) == 0 {
			return errors.New("this tenant has no session yet; make one with 'glassbox session create'")
		}
		return use(client, newest.GetSessions()[0].GetId())
	})
}

// parseSession reads a session's id, and gives none for 'last'.
func parseSession(name string) (record.StreamID, error) {
	id, err := record.ParseStreamID(name)
	if err != nil && name != lastSession {
		return id, fmt.Errorf("%q is neither a session's 32-digit id nor 'last'", name)
	}
	return id, nil
}

// pairs reads the NAME=VALUE arguments of a flag.
func pairs(flag string, arguments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, argument := range arguments {
		name, value, found := strings.Cut(argument, "=")
		if name == "" || !found {
			return nil, fmt.Errorf("--%s %s: write NAME=VALUE", flag, argument)
		}
		values[name] = value
	}
	return values, nil
}

func environmentMap(flags []string) (map[string]string, error) {
	variables, err := environment(flags)
	if err != nil {
		return nil, err
	}
	return pairs("env", variables)
}
