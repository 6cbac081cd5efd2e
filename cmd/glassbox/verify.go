package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glassbox/glassbox/internal/escape"
	"github.com/glassbox/glassbox/ledger/logcheck"
	"github.com/glassbox/glassbox/ledger/record"
	"github.com/glassbox/glassbox/ledger/verify"
)

// maxTrustFile bounds a key file or a receipt.
const maxTrustFile = 1 << 20

const keyHelp = "trust the public keys in this `FILE`; required, and may be repeated"

func newVerifyCommand() *cobra.Command {
	var trust trustFlags
	var asJSON jsonFlag
	cmd := &cobra.Command{
		Use:   "verify BUNDLE --key FILE",
		Short: "Check that a bundle is unchanged and complete",
		Long: `Check a bundle offline: every event, every seal and the host's signature.

Nothing in the bundle is taken on trust, so get the key by another route than
the bundle itself: it is what 'glassbox pubkey' prints on the host.

With --log it also reads the host's whole log, which shows a session that was
cut short or has a second history.

Exit codes:
  0  intact and complete
  1  altered, or not signed by a trusted key
  2  no verdict: a wrong call, the file is not a bundle, or the log cannot be read
  3  intact as far as it goes, but incomplete`,
		Example: `  glassbox verify job.zip --key host.pub
  glassbox verify job.zip --key host.pub --log https://host.example/log`,
		Args: oneArgument("a bundle file"),
		// Exit code 1 accuses someone, so no ordinary failure may use it.
		Annotations: map[string]string{failureCode: "2"},
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := trust.options()
			if err != nil {
				return err
			}
			file, size, err := openBundleFile(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			var report logcheck.Report
			withLog := trust.given("log")
			if withLog {
				report, err = verifyWithLog(cmd.Context(), trust.logPlace, file, size, options)
			} else {
				report.Report, err = verify.Bundle(file, size, options)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if asJSON {
				err = writeVerdictJSON(cmd.OutOrStdout(), report)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), explainReport(report, options.Receipt != nil, withLog))
			}
			if err != nil {
				return err
			}
			return exitError{code: int(report.Verdict)}
		},
	}
	trust.addFlags(cmd, keyHelp)
	cmd.Flags().Var(&asJSON, "format", "print the verdict as text or json")
	return cmd
}

func verifyWithLog(ctx context.Context, place string, bundle io.ReaderAt, size int64, options verify.Options) (logcheck.Report, error) {
	log, err := logcheck.Open(place)
	if err != nil {
		return logcheck.Report{}, fmt.Errorf("--log: %w", err)
	}
	defer log.Close()
	return log.Verify(ctx, bundle, size, options)
}

func readTrust(keyPaths []string, receiptPaths ...string) (verify.Options, error) {
	var options verify.Options
	if len(keyPaths) == 0 {
		return options, errors.New("--key is required: give the file that 'glassbox pubkey > host.pub' writes on the host")
	}
	for _, path := range keyPaths {
		keys, err := parseFile(path, verify.ParseKeys)
		if err != nil {
			return options, fmt.Errorf("key file %w", err)
		}
		options.Keys = append(options.Keys, keys...)
	}
	receipt, err := readReceipt(receiptPaths)
	options.Receipt = receipt
	return options, err
}

// readReceipt gives nil for no path.
func readReceipt(paths []string) (*record.Receipt, error) {
	if len(paths) > 1 {
		return nil, errors.New("give one --receipt at a time; the latest pins the most")
	} else if len(paths) == 0 {
		return nil, nil
	}
	receipt, err := parseFile(paths[0], record.ParseReceipt)
	if err != nil {
		return nil, fmt.Errorf("receipt %w", err)
	}
	return &receipt, nil
}

func parseFile[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, fmt.Errorf("%s: %w", escape.Word([]byte(path)), errors.Unwrap(err))
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxTrustFile+1))
	if err == nil && len(content) > maxTrustFile {
		err = errors.New("it is over 1 MiB, so it must be some other file")
	}
	if err == nil {
		value, err = parse(content)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// verdictText lays out a verdict, in which any text may be an adversary's.
type verdictText struct{ strings.Builder }

func (t *verdictText) field(label, format string, args ...any) {
	fmt.Fprintf(t, "  %-9s %s\n", label, escape.Line(fmt.Sprintf(format, args...)))
}

func (t *verdictText) list(title string, items []string) {
	fmt.Fprintf(t, "\n%s\n", title)
	for _, item := range items {
		fmt.Fprintf(t, "  - %s\n", escape.Line(item))
	}
}

func explainReport(r logcheck.Report, withReceipt, withLog bool) string {
	var out verdictText
	field, list := out.field, out.list
	switch r.Verdict {
	case verify.Intact:
		out.WriteString("INTACT: this record is complete, and has not changed since the host signed it.\n\n")
	case verify.Incomplete:
		out.WriteString("INCOMPLETE: what is here has not changed since the host signed it, but it may not be the whole story.\n")
		list("Because:", r.Incomplete)
		out.WriteString("\n")
	default:
		out.WriteString("ALTERED: this record was changed or damaged, or the key or receipt given is not its own. Do not rely on it.\n\n")
		field("where", "%s", r.Where)
		field("why", "%s", r.Why)
		return out.String()
	}
	field("session", "%s, tenant %s", r.Session, r.Tenant)
	if r.Parent != nil {
		field("parent", "%s, at its seal %d", r.Parent.Stream, r.Parent.Seal)
	}
	if r.Ancestors > 0 {
		field("ancestors", "%d proved, each up to where the next began", r.Ancestors)
	}
	if r.Events > 0 {
		field("time", "%s to %s UTC", r.First.UTC().Format(time.DateTime), r.Last.UTC().Format(time.DateTime))
	}
	field("events", "%d", r.Events)
	if r.Erased > 0 {
		field("erased", "the details of %d, each with a signed record of its erasure ('glassbox events --erasures')", r.Erased)
	}
	if r.Withheld > 0 {
		field("withheld", "the details of %d, which the host still has", r.Withheld)
	}
	field("signed by", "%s", r.Signer)
	describeVouching(r.Report, field)
	if withReceipt {
		field("receipt", "matches")
	}
	if withLog {
		field("log", "agrees, in all its %d entries", r.Searched)
	}
	if r.ErasedSince {
		field("since", "the log has an erasure that this bundle does not show, so the host may no longer have all these details")
	}
	list("Not checked:", append(r.NotChecked, "that what the session did was harmless ('glassbox events' shows what it did)"))
	return out.String()
}
