package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/api"
	"github.com/glassbox/glassbox/internal/escape"
)

// holding is what the files of one kind take on disk.
type holding struct {
	Folder string `json:"folder"`
	Kind   string `json:"kind"`
	Bytes  uint64 `json:"bytes"`
	// patterns match names below the folder.
	patterns []string
	freedBy  string
}

// The first kind that matches has a file, and the last has the rest.
func dataKinds() []holding {
	return []holding{
		{Kind: "ledger", patterns: []string{"ledger", "keys"}, freedBy: "nothing; erase zeroes details in place"},
		{Kind: "unfinished templates", patterns: []string{"templates/*/.draft-*", "templates/.trash/*"}, freedBy: "df --collect, unless one is being made"},
		{Kind: "templates", patterns: []string{"templates/[^.]*/[^.]*/[0-9]*"}, freedBy: "template delete"},
		{Kind: "output", patterns: []string{"output"}, freedBy: "the server, after output.retention"},
		{Kind: "packages", patterns: []string{"packages"}, freedBy: "deleting packages/"},
		{Kind: "server state", patterns: []string{"control.db*", "pipeline"}},
		{Kind: "other"},
	}
}

func cacheKinds() []holding {
	return []holding{
		{Kind: "base images", patterns: []string{"v*-image-*"}, freedBy: "deleting the folder"},
		{Kind: "memory snapshots", patterns: []string{"v*-snapshot-*"}, freedBy: "deleting the folder"},
		{Kind: "other"},
	}
}

func newDfCommand() *cobra.Command {
	var (
		asJSON  jsonFlag
		collect bool
	)
	cmd := &cobra.Command{
		Use:   "df",
		Short: "Show what the data folder and the cache take on disk, by kind",
		Long: `Show what this host's data folder and cache take on disk, by kind, and what frees
each. The disks of running sessions have no name, and are not counted.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := hostConfig(cmd, "")
			if err == nil && collect {
				err = api.CollectTemplates(config.DataDir)
			}
			if err != nil {
				return err
			}
			data, cache := dataKinds(), cacheKinds()
			// What could be measured is worth showing.
			unread := errors.Join(measure(config.DataDir, data), measure(config.CacheDir, cache))
			if !asJSON {
				return errors.Join(unread, writeHoldings(cmd, data, cache))
			}
			for _, each := range slices.Concat(data, cache) {
				if err := json.NewEncoder(cmd.OutOrStdout()).Encode(each); err != nil {
					return err
				}
			}
			return unread
		},
	}
	cmd.Flags().BoolVar(&collect, "collect", false, "first remove templates that a killed process left half made or half deleted")
	cmd.Flags().Var(&asJSON, "format", "text, or json for one object a line")
	return cmd
}

// measure counts blocks, since disks and memory snapshots are sparse.
func measure(folder string, kinds []holding) (unread error) {
	for i := range kinds {
		kinds[i].Folder = folder
	}
	// A folder is walked before what it holds, which then has its kind.
	kindOf := map[string]int{}
	// The slash follows a folder that is a link.
	_ = filepath.WalkDir(folder+"/", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			if unread == nil && !errors.Is(err, fs.ErrNotExist) {
				unread = err
			}
			return nil
		}
		below, _ := filepath.Rel(folder, name)
		kind, known := kindOf[filepath.Dir(below)]
		if !known {
			kind = slices.IndexFunc(kinds, func(h holding) bool {
				return slices.ContainsFunc(h.patterns, func(pattern string) bool { matched, _ := filepath.Match(pattern, below); return matched })
			})
		}
		if kind < 0 {
			kind = len(kinds) - 1
		} else if entry.IsDir() {
			kindOf[below] = kind
		}
		if status, ok := info.Sys().(*syscall.Stat_t); ok {
			kinds[kind].Bytes += uint64(status.Blocks) * 512
		}
		return nil
	})
	return unread
}

func writeHoldings(cmd *cobra.Command, folders ...[]holding) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tSIZE\tFREED BY")
	for _, kinds := range folders {
		var total uint64
		for _, each := range kinds {
			total += each.Bytes
		}
		fmt.Fprintf(table, "%s\t%s\t\n", escape.Line(kinds[0].Folder), size(total))
		for _, each := range kinds {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", each.Kind, size(each.Bytes), each.freedBy)
		}
	}
	return table.Flush()
}
