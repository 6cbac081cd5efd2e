package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/api"
	"github.com/glassbox/glassbox/internal/settings"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

func newServeCommand() *cobra.Command {
	var listen, file string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve sessions over Connect, gRPC and gRPC-Web",
		Long: `Serve runs the API on one port, with no other service. Callers need a key from
'glassbox apikey create'. SIGTERM or Ctrl-C drains it: no new session starts,
and those that are running get drain_timeout to finish.`,
		Example: "  glassbox serve\n  glassbox serve --config glassbox.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config := &glassboxv1.Config{}
			if file != "" {
				var err error
				if config, err = readConfig(file); err != nil {
					return err
				}
			}
			if listen != "" {
				config.Listen = listen
			}
			host, err := hostConfig(cmd, "")
			if err != nil {
				return err
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return settings.Locate(file, api.Serve(ctx, config, host, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))))
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "the `HOST:PORT` to listen on (default 127.0.0.1:7465)")
	cmd.Flags().StringVar(&file, "config", "", "a configuration `FILE`, in YAML")
	return cmd
}

func newConfigCommand() *cobra.Command {
	group := &cobra.Command{Use: "config", Short: "Check the server's configuration"}
	group.AddCommand(&cobra.Command{
		Use:     "check FILE",
		Short:   "Say what is wrong in a configuration file, with its line",
		Example: "  glassbox config check glassbox.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			file := arguments[0]
			config, err := readConfig(file)
			if err != nil {
				return err
			}
			if err := api.CheckConfig(config); err != nil {
				return settings.Locate(file, err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "ok")
			return err
		},
	})
	return group
}
