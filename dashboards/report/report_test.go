package report

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/glassbox/glassbox/internal/escape"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	hostile = "\"'></style></pre></svg><script>alert(1)</script>\x1b[2J\u202e\x00\xff"
	shown   = `"'></style></pre></svg><script>alert(1)</script>\x1b[2J\u202e\x00\xff`
)

// filled has text in every string of m, however deep, so that a field added later is tried too.
func filled[M proto.Message](m M, text string) M {
	r := m.ProtoReflect()
	for i := range r.Descriptor().Fields().Len() {
		field := r.Descriptor().Fields().Get(i)
		var value protoreflect.Value
		switch {
		case field.IsMap():
			continue
		case field.Kind() == protoreflect.StringKind:
			value = protoreflect.ValueOfString(text)
		case field.Kind() == protoreflect.Uint32Kind:
			value = protoreflect.ValueOfUint32(1)
		case field.Kind() == protoreflect.Uint64Kind:
			value = protoreflect.ValueOfUint64(1)
		case field.Message() != nil:
			if value = r.NewField(field); field.IsList() {
				value = value.List().NewElement()
			}
			filled(value.Message().Interface(), text)
		default:
			continue
		}
		if field.IsList() {
			r.Mutable(field).List().Append(value)
		} else {
			r.Set(field, value)
		}
	}
	return m
}

func sample(verdict, text string) *Report {
	rows := filled(&glassboxv1.ListRowsResponse{}, text)
	r := &Report{
		Trust: filled(&glassboxv1.Trust{}, text), Bundle: text, Version: text, Unread: text, Recheck: []string{text},
		Against: []*glassboxv1.Fact{filled(&glassboxv1.Fact{}, text)}, Overview: filled(&glassboxv1.Overview{}, text),
		Timeline: filled(&glassboxv1.GetTimelineResponse{}, text), Disk: rows, Network: rows,
		Processes: []Branch{{Process: filled(&glassboxv1.ProcessNode{}, text)}, {Depth: 99, Omitted: 1}},
	}
	r.Trust.Verdict = verdict
	return r
}

func written(t *testing.T, r *Report) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHostileTextChangesNoMarkupAndIsVisible(t *testing.T) {
	markup := func(page string) string {
		return strings.Join(regexp.MustCompile(`<[^>]*>`).FindAllString(page, -1), "")
	}
	for verdict := range verdicts {
		for _, readable := range []bool{true, false} {
			attacked, plain := sample(verdict, hostile), sample(verdict, "plain")
			if !readable {
				attacked.Overview, plain.Overview = nil, nil
			}
			page := written(t, attacked)
			if markup(page) != markup(written(t, plain)) || !strings.Contains(html.UnescapeString(page), shown) {
				t.Errorf("%s: the text was taken for markup, or is not shown:\n%s", verdict, page)
			}
			if !utf8.ValidString(page) || strings.ContainsFunc(page, func(r rune) bool { return r != '\n' && escape.Hidden(r) }) {
				t.Errorf("%s: something is invisible in %q", verdict, page)
			}
		}
	}
}

func TestThePolicyAllowsTheStyleAndNothingElse(t *testing.T) {
	page := written(t, sample("intact", "plain"))
	sum := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<style>(.*)</style>`).FindStringSubmatch(page)[1]))
	if want := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "';"; !strings.Contains(html.UnescapeString(page), want) {
		t.Errorf("no %q in:\n%s", want, page)
	}
	if found := regexp.MustCompile(`<script|<link|src=|style=|url\(|@import|href="[^#]`).FindString(page); found != "" {
		t.Errorf("the page has %q", found)
	}
}

func TestWhatIsCutIsCounted(t *testing.T) {
	r := sample("intact", "plain")
	r.Network.Total = 1_234_568
	r.Overview.Contacted = &glassboxv1.Tally{More: 100}
	for range maxInList + 2 {
		r.Overview.Contacted.Items = append(r.Overview.Contacted.Items, &glassboxv1.TallyItem{Text: strings.Repeat("é", maxLine+7), Count: 3})
	}
	r.Overview.Policy = make([]string, maxPolicyLines+5)
	page := written(t, r)
	for _, want := range []string{"Left out: 1,234,567 more", "Left out: 106 more", "and 274 more", "Left out: 5 more lines", "é… (7 more characters)"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
}

func TestMissingDetailsDoNotPassForNothingDone(t *testing.T) {
	r := sample("incomplete", "plain")
	r.Overview.Contacted = nil
	for _, whole := range []bool{false, true} {
		if whole {
			r.Overview.Absent, r.Overview.Gaps = nil, nil
		}
		page := written(t, r)
		for _, claim := range []string{"none recorded", "No contact is recorded"} {
			if strings.Contains(page, claim) != whole {
				t.Errorf("with all details, %t: %q in:\n%s", whole, claim, page)
			}
		}
	}
}

func TestTheSummaryTellsOfGapsAndEndsWithUploads(t *testing.T) {
	r := sample("incomplete", "plain")
	r.Overview.Contacted, r.Overview.Absent = nil, nil
	if page := written(t, r); !strings.Contains(page, "Not known: the record has a gap.") {
		t.Errorf("no word of the gap in:\n%s", page)
	}
	if answers := summarize(r.Overview); !strings.HasPrefix(answers[len(answers)-1].Label, "Uploaded") {
		t.Errorf("got %v", answers)
	}
}

func TestThereIsNoReportWithoutAVerdict(t *testing.T) {
	var out strings.Builder
	if err := sample("unchecked", "plain").Write(&out); err == nil || out.Len() > 0 {
		t.Errorf("got %v and %q", err, &out)
	}
}
