package main

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
	glassbox "github.com/glassbox/glassbox/sdk/go"
)

func newDfCommand() *cobra.Command {
	var (
		asJSON  jsonFlag
		collect bool
	)
	cmd := &cobra.Command{
		Use:   "df",
		Short: "Show what is kept on disk, by kind",
		Long: `Show what this host's data folder and cache take on disk, by kind, and what frees
each. The disks of running sessions have no name, and are not counted.

With GLASSBOX_URL set, show instead what your tenant keeps on that server,
against its quotas.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case !useServer():
				return localDf(cmd, collect, bool(asJSON))
			case collect:
				return wrongCall(cmd, errors.New("--collect works on the data folder: run it on the server's host, with GLASSBOX_URL unset"))
			}
			return withClient(func(client *glassbox.Client) error {
				kinds, err := client.GetStorage(cmd.Context())
				if err != nil {
					return err
				}
				if !asJSON {
					return writeStorageTable(cmd.OutOrStdout(), kinds)
				}
				for _, each := range kinds {
					if err := writeJSONLine(cmd.OutOrStdout(), each); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&collect, "collect", false, "first remove what a killed process left half made or half deleted")
	cmd.Flags().Var(&asJSON, "format", "text, or json for one object a line")
	return cmd
}

func writeStorageTable(w io.Writer, kinds []*glassboxv1.Storage) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tCOUNT\tSIZE")
	for _, each := range kinds {
		count, bytes := fmt.Sprint(each.GetCount()), size(each.GetBytes())
		if each.MaxCount != nil {
			count += fmt.Sprint(" of ", each.GetMaxCount())
		}
		if each.MaxBytes != nil {
			bytes += " of " + size(each.GetMaxBytes())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", escape.Line(each.GetKind()), count, bytes)
	}
	return table.Flush()
}
