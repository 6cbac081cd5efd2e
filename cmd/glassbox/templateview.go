package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

// versionLabel is NAME:VERSION, or the name alone for the base template.
func versionLabel(name string, version uint32) string {
	if version == 0 {
		return name
	}
	return fmt.Sprintf("%s:%d", name, version)
}

func newTemplateListCommand() *cobra.Command {
	var (
		tenant tenantFlag
		asJSON jsonFlag
	)
	cmd := &cobra.Command{
		Use:     "list [NAME]",
		Aliases: []string{"ls"},
		Short:   "List each version of each template, with its age",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withTemplates(cmd, tenant, func(service templateService) error {
				listed, err := service.ListTemplates(cmd.Context(), &glassboxv1.ListTemplatesRequest{Name: strings.Join(args, "")})
				if err != nil {
					return err
				}
				if !asJSON {
					return writeTemplateTable(cmd.OutOrStdout(), listed.GetTemplates())
				}
				for _, version := range listed.GetTemplates() {
					if err := writeJSONLine(cmd.OutOrStdout(), version); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	tenant.add(cmd)
	cmd.Flags().Var(&asJSON, "format", "text, or json for one object a line")
	return cmd
}

func newTemplateShowCommand() *cobra.Command {
	var (
		tenant tenantFlag
		asJSON jsonFlag
	)
	cmd := &cobra.Command{
		Use:   "show NAME[:VERSION]",
		Short: "Show a template's age, digest and defaults, and how it was made",
		Args:  oneArgument(templateArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withTemplates(cmd, tenant, func(service templateService) error {
				got, err := service.GetTemplate(cmd.Context(), &glassboxv1.GetTemplateRequest{Template: args[0]})
				if err != nil {
					return err
				}
				if asJSON {
					return writeJSONLine(cmd.OutOrStdout(), got)
				}
				_, err = io.WriteString(cmd.OutOrStdout(), describeTemplate(got.GetTemplate(), got.GetRecipe()))
				return err
			})
		},
	}
	tenant.add(cmd)
	cmd.Flags().Var(&asJSON, "format", "text or json")
	return cmd
}

func writeJSONLine(w io.Writer, message proto.Message) error {
	encoded, err := protojson.Marshal(message)
	if err != nil {
		return err
	}
	// protojson varies its spacing on purpose.
	var line bytes.Buffer
	if err := json.Compact(&line, encoded); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, visibleJSON(line.Bytes()))
	return err
}

// visibleJSON spells out the characters that JSON allows in a string and a terminal would obey.
func visibleJSON(text []byte) string {
	var out strings.Builder
	for _, r := range string(text) {
		if r == '\n' || r == '\t' || r == ' ' || !escape.Hidden(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func ageOf(version *glassboxv1.TemplateVersion) string {
	return strings.ToLower(units.HumanDuration(time.Since(version.GetCreateTime().AsTime())))
}

func templateOrigin(version *glassboxv1.TemplateVersion) string {
	if version.GetSessionId() != "" {
		return "a recipe, on " + version.GetBase()
	}
	return cmp.Or(version.GetImage(), "an image's file")
}

func writeTemplateTable(w io.Writer, versions []*glassboxv1.TemplateVersion) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TEMPLATE\tAGE\tSIZE\tPACKAGES\tFROM")
	for _, v := range versions {
		name := escape.Line(versionLabel(v.GetName(), v.GetVersion()))
		if v.GetDamaged() {
			fmt.Fprintf(table, "%s\t\t\t\tdamaged; delete it\n", name)
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", name, ageOf(v), size(v.GetSizeBytes()), v.GetPackages(), escape.Line(templateOrigin(v)))
		}
	}
	return table.Flush()
}

func describeTemplate(v *glassboxv1.TemplateVersion, recipe *glassboxv1.Recipe) string {
	var out strings.Builder
	field := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(&out, "%-9s %s\n", label, escape.Line(value))
			}
		}
	}
	field("template", versionLabel(v.GetName(), v.GetVersion()))
	field("made", fmt.Sprintf("%s (%s ago)", moment(v.GetCreateTime()), ageOf(v)))
	field("digest", v.GetDigest())
	field("size", size(v.GetSizeBytes()))
	field("packages", fmt.Sprint(v.GetPackages()))
	field("from", templateOrigin(v))
	field("image id", v.GetImageId())
	field("session", v.GetSessionId())
	field("user", v.GetUser())
	field("directory", v.GetDirectory())
	field("variable", v.GetEnvironment()...)
	for _, file := range recipe.GetFiles() {
		field("file", file.GetPath())
	}
	field("apt", strings.Join(recipe.GetPackages().GetApt(), " "))
	field("pip", strings.Join(recipe.GetPackages().GetPip(), " "))
	field("npm", strings.Join(recipe.GetPackages().GetNpm(), " "))
	field("command", recipe.GetCommands()...)
	return out.String()
}
