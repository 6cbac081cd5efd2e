package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/record"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

const snapshotArgument = "a snapshot's id"

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Keep a session as it is now, to fork it later",
		Long: `A snapshot is a session's memory and disk at one moment, encrypted on the server.
It outlasts the session until it expires, and any number of sessions can begin
from it.` + serverHelp,
		Example: `  snapshot=$(glassbox snapshot create $id)
  glassbox session create --snapshot $snapshot`,
	}
	cmd.AddCommand(newSnapshotCreateCommand(), newSnapshotListCommand(), newSnapshotShowCommand(), newSnapshotSalvageCommand(), newSnapshotDeleteCommand())
	return cmd
}

func newSnapshotCreateCommand() *cobra.Command {
	var lifetime durationFlag
	var receipt string
	cmd := &cobra.Command{
		Use:   "create SESSION",
		Short: "Take a snapshot of a session and print its id",
		Long: `Take a snapshot of a session, which then goes on with its background processes.
Its connections are reset. No command may be under way.` + serverHelp,
		Example: "  snapshot=$(glassbox snapshot create $id --lifetime 72h)",
		Args:    oneArgument(sessionArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withRemote(cmd, args[0], func(client *glassbox.Client, id string) error {
				taken, err := takeSnapshot(cmd.Context(), cmd, client, id, lifetime.Duration)
				if err != nil {
					return err
				}
				if _, err := fmt.Fprintln(cmd.OutOrStdout(), escape.Line(taken.GetSnapshot().GetId())); err != nil {
					return err
				}
				warn(cmd, "saved in %s of disk until %s", size(taken.GetSnapshot().GetSaved().GetBytes()), moment(taken.GetSnapshot().GetExpireTime()))
				if err := saveReceipt(receipt, taken.GetReceipt()); err != nil {
					return fmt.Errorf("%w; the snapshot was taken all the same", err)
				}
				return nil
			})
		},
	}
	cmd.Flags().Var(&lifetime, "lifetime", "delete the snapshot after this long (default 24h)")
	cmd.Flags().StringVar(&receipt, "receipt", "", "save the host's signed word for the record up to the snapshot to this `FILE`")
	return cmd
}

func takeSnapshot(ctx context.Context, cmd *cobra.Command, client *glassbox.Client, id string, lifetime time.Duration) (*glassboxv1.CreateSnapshotResponse, error) {
	stop := spin(cmd.ErrOrStderr(), "taking a snapshot")
	taken, err := client.CreateSnapshot(ctx, id, lifetime)
	stop()
	if why := taken.GetMessage(); why != "" {
		warn(cmd, "session %s did not go on afterwards (%s); try 'glassbox session resume'", id, escape.Line(why))
	}
	return taken, err
}

func newSnapshotListCommand() *cobra.Command {
	var (
		quiet   bool
		asJSON  jsonFlag
		session string
	)
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List snapshots, newest first",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list := func(client *glassbox.Client, id string) error {
				got, err := client.Snapshots.ListSnapshots(cmd.Context(), &glassboxv1.ListSnapshotsRequest{SessionId: id})
				if err != nil {
					return err
				}
				if !quiet && !bool(asJSON) {
					return writeSnapshotTable(cmd.OutOrStdout(), got.GetSnapshots())
				}
				for _, each := range got.GetSnapshots() {
					if quiet {
						_, err = fmt.Fprintln(cmd.OutOrStdout(), escape.Line(each.GetId()))
					} else {
						err = writeJSONLine(cmd.OutOrStdout(), each)
					}
					if err != nil {
						return err
					}
				}
				return nil
			}
			if cmd.Flags().Changed("session") {
				return withRemote(cmd, session, list)
			}
			return withClient(func(client *glassbox.Client) error { return list(client, "") })
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only ids")
	cmd.Flags().StringVar(&session, "session", "", "list only those of the session with this `ID`")
	cmd.Flags().Var(&asJSON, "format", "text, or json for one object a line")
	return cmd
}

func writeSnapshotTable(w io.Writer, snapshots []*glassboxv1.Snapshot) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSESSION\tCREATED\tEXPIRES\tSIZE")
	for _, s := range snapshots {
		rest := "damaged\tnever\t"
		if s.GetMessage() == "" {
			rest = moment(s.GetCreateTime()) + "\t" + moment(s.GetExpireTime()) + "\t" + size(s.GetSaved().GetBytes())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", escape.Line(s.GetId()), escape.Line(s.GetSessionId()), rest)
	}
	return table.Flush()
}

// parseID takes a snapshot's id, or a session's, as people paste it.
func parseID(cmd *cobra.Command, text string) (string, error) {
	id, err := record.ParseStreamID(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return "", wrongCall(cmd, fmt.Errorf("%.64q is not an id, which has 32 hexadecimal digits; 'glassbox snapshot list' shows them", text))
	}
	return id.String(), nil
}

func withSnapshot(cmd *cobra.Command, name string, use func(client *glassbox.Client, id string) error) error {
	id, err := parseID(cmd, name)
	if err != nil {
		return err
	}
	return withClient(func(client *glassbox.Client) error { return use(client, id) })
}

func newSnapshotShowCommand() *cobra.Command {
	var asJSON jsonFlag
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a snapshot's session, size, expiry and digest",
		Args:  oneArgument(snapshotArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withSnapshot(cmd, args[0], func(client *glassbox.Client, id string) error {
				got, err := client.Snapshots.GetSnapshot(cmd.Context(), &glassboxv1.GetSnapshotRequest{SnapshotId: id})
				if err != nil {
					return err
				}
				if asJSON {
					return writeJSONLine(cmd.OutOrStdout(), got.GetSnapshot())
				}
				_, err = io.WriteString(cmd.OutOrStdout(), describeSnapshot(got.GetSnapshot()))
				return err
			})
		},
	}
	cmd.Flags().Var(&asJSON, "format", "text or json")
	return cmd
}

func describeSnapshot(s *glassboxv1.Snapshot) string {
	var out strings.Builder
	field := func(label, value string) { fmt.Fprintf(&out, "%-9s %s\n", label, escape.Line(value)) }
	field("id", s.GetId())
	field("session", s.GetSessionId())
	if s.GetMessage() != "" {
		field("damaged", s.GetMessage())
		return out.String()
	}
	field("created", moment(s.GetCreateTime())+", by release "+s.GetGlassboxVersion())
	field("expires", moment(s.GetExpireTime()))
	field("size", size(s.GetSaved().GetBytes()))
	field("template", versionLabel(s.GetTemplate().GetName(), s.GetTemplate().GetVersion()))
	field("runtime", describeRuntime(s.GetRuntime()))
	field("sha256", fmt.Sprintf("%x", s.GetSha256()))
	return out.String()
}

func newSnapshotDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete ID",
		Aliases: []string{"rm"},
		Short:   "Destroy a snapshot; its forks go on",
		Args:    oneArgument(snapshotArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withSnapshot(cmd, args[0], func(client *glassbox.Client, id string) error {
				_, err := client.Snapshots.DeleteSnapshot(cmd.Context(), &glassboxv1.DeleteSnapshotRequest{SnapshotId: id})
				return err
			})
		},
	}
}
