package lockfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	comment     = regexp.MustCompile(`(^|\s)#.*`)
	include     = regexp.MustCompile(`^(?:-[rc]\s*|--(?:requirement|constraint)[=\s]\s*)(.+)$`)
	editable    = regexp.MustCompile(`^(?:-e\s*|--editable[=\s]\s*)`)
	localPath   = regexp.MustCompile(`^(?:[./]|(?:[^@]+@\s*)?file:)`)
	optionStart = regexp.MustCompile(`\s--?[A-Za-z]`)
	hashOption  = regexp.MustCompile(`\s--hash(?:=|\s*)(\S*)`)
	projectName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*`)
	// What follows the name: extras, then one exact version.
	exactVersion = regexp.MustCompile(`^\s*(?:\[[^\]]*\])?\s*\(?\s*===?\s*([A-Za-z0-9][A-Za-z0-9.!+_-]*)\s*\)?\s*$`)
)

// parseRequirements reads pip's format. Markers are not evaluated, so what any
// platform would install is pinned.
func parseRequirements(s *pinSet, f file) error {
	var joined strings.Builder
	number, first := 0, 1
	// The added line ends a continuation that the file leaves open.
	for line := range strings.SplitSeq(f.text+"\n", "\n") {
		number++
		if strings.Contains(line, "#") {
			line = comment.ReplaceAllString(line, "")
		}
		line, continues := strings.CutSuffix(strings.TrimRight(line, " \t"), `\`)
		joined.WriteString(line)
		if continues {
			continue
		}
		if line = strings.TrimSpace(joined.String()); line != "" {
			if err := s.requirementsLine(filepath.Dir(f.path), line); err != nil {
				return f.at(first, err)
			}
		}
		joined.Reset()
		first = number + 1
	}
	return nil
}

// requirementsLine never quotes a whole line, since a URL may hold a password.
func (s *pinSet) requirementsLine(dir, line string) error {
	if match := include.FindStringSubmatch(line); match != nil {
		if strings.Contains(match[1], "://") {
			return errors.New("an included URL is not fetched; include a file")
		}
		return s.read(dir, strings.Trim(match[1], `"'`), parseRequirements)
	}
	line = editable.ReplaceAllString(line, "")
	switch {
	case strings.HasPrefix(line, "--hash"):
		return errors.New(`--hash belongs to no requirement; end the line before it with \`)
	case strings.HasPrefix(line, "-"), localPath.MatchString(line):
		return nil
	}

	options := ""
	if at := optionStart.FindStringIndex(line); at != nil {
		line, options = line[:at[0]], line[at[0]:]
	}
	line, _, _ = strings.Cut(line, ";")
	name := projectName.FindString(line)
	version := exactVersion.FindStringSubmatch(line[len(name):])
	switch {
	case strings.Contains(line, "://"):
		return errors.New("a URL has no version to pin; write NAME==VERSION, or move it to a file that is not listed here")
	case name == "":
		return errors.New("this is not a requirement; write NAME==VERSION")
	case version == nil:
		return fmt.Errorf("%.80s has no exact version; write %.80[1]s==VERSION, as `pip freeze` does", name)
	}
	var digests []string
	for _, option := range hashOption.FindAllStringSubmatch(options, maxDigests+1) {
		digest, err := hexDigest(strings.Trim(option[1], `"'`))
		if err != nil {
			return err
		}
		digests = append(digests, digest)
	}
	return s.add("pip", name, version[1], digests...)
}
