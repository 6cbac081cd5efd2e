package registry

import (
	"fmt"
	"regexp"
	"strings"

	"deps.dev/util/semver"
	debian "github.com/knqyf263/go-deb-version"
)

var versionSystems = map[string]semver.System{Pip: semver.PyPI, NPM: semver.NPM, Go: semver.Go, Cargo: semver.Cargo}

// HasVersions reports whether a manager's packages have versions that rules can name.
func HasVersions(manager string) bool { return manager != Git && manager != Download }

// A .deb's file name has no epoch.
func withoutEpoch(version string) string { return version[strings.IndexByte(version, ':')+1:] }

// Compare orders two versions as their manager does.
func Compare(manager, a, b string) (int, error) {
	if a == b {
		return 0, nil
	}
	if manager == APT {
		left, err := debian.NewVersion(withoutEpoch(a))
		if err != nil {
			return 0, err
		}
		right, err := debian.NewVersion(withoutEpoch(b))
		return left.Compare(right), err
	}
	var parsed [2]*semver.Version
	for i, version := range []string{a, b} {
		if manager == Go {
			version = "v" + strings.TrimPrefix(version, "v")
		}
		var err error
		if parsed[i], err = versionSystems[manager].Parse(version); err != nil {
			return 0, err
		}
	}
	return parsed[0].Compare(parsed[1]), nil
}

// Versions is a list of comparisons that must all hold. An empty one holds for any version.
type Versions []comparison

type comparison struct {
	operator, version string
	// prefix is set for "1.2.*", whose version is then "1.2".
	prefix bool
}

var comparisonForm = regexp.MustCompile(`^(==|=|!=|<=|>=|<|>|)\s*[vV]?(\d[\w.+~:!-]*?)(\.\*)?(?:\s*,\s*|\s+|$)`)

// ParseVersions reads "1.2.3", "1.2.*" or ">=1.2, <2".
func ParseVersions(text string) (list Versions, _ error) {
	for rest := strings.TrimSpace(text); rest != "" && rest != "*"; {
		m := comparisonForm.FindStringSubmatch(rest)
		// Two bare versions would be read as "either", and mean "both".
		if m == nil || m[3] != "" && strings.ContainsAny(m[1], "<>") || strings.HasSuffix(m[2], ".x") ||
			len(list) > 0 && strings.Trim(m[1], "=") == "" {
			return nil, fmt.Errorf(`%q is not a version; write 1.2.3, 1.2.* or ">=1.2, <2", and one rule for each alternative`, text)
		}
		list, rest = append(list, comparison{m[1], m[2], m[3] != ""}), rest[len(m[0]):]
	}
	return list, nil
}

// Match fails for a version that the manager's rules cannot order.
func (v Versions) Match(manager, version string) (bool, error) {
	for _, c := range v {
		order, err := c.order(manager, version)
		if err != nil {
			return false, err
		}
		holds := map[string]bool{
			"": order == 0, "=": order == 0, "==": order == 0, "!=": order != 0,
			"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0,
		}
		if !holds[c.operator] {
			return false, nil
		}
	}
	return true, nil
}

func (c comparison) order(manager, version string) (int, error) {
	if manager == Pip && !strings.Contains(c.version, "+") {
		// As in pip, 2.1 also means 2.1+cpu.
		version, _, _ = strings.Cut(version, "+")
	}
	if !c.prefix {
		return Compare(manager, version, c.version)
	}
	if rest, found := strings.CutPrefix(strings.TrimPrefix(version, "v"), c.version); found && (rest == "" || rest[0] < '0' || rest[0] > '9') {
		return 0, nil
	}
	return 1, nil
}
