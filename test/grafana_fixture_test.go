//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const grafanaFolder = "../dashboards/grafana/"

// boardQuery is a panel's or a variable's query, named by its board and title.
type boardQuery struct {
	name, text string
	// labels are those that its legend or its alert's message shows.
	labels []string
}

func shownLabels(text string) (labels []string) {
	for _, found := range regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+)`).FindAllStringSubmatch(text, -1) {
		labels = append(labels, found[1])
	}
	return labels
}

func boardQueries(t *testing.T) (sql, promQL []boardQuery) {
	type source struct{ Type string }
	add := func(from source, name, text string, labels ...string) {
		if from.Type == "prometheus" {
			promQL = append(promQL, boardQuery{name, text, labels})
		} else {
			sql = append(sql, boardQuery{name, text, labels})
		}
	}
	for _, file := range succeeds(filepath.Glob(grafanaFolder + "boards/*.json"))(t) {
		var board struct {
			Templating struct {
				List []struct {
					Type, Name, Query string
					Datasource        source
				}
			}
			Panels []struct {
				Title      string
				Datasource source
				Targets    []struct{ RawSQL, Expr, LegendFormat string }
			}
		}
		noError(t, json.Unmarshal(succeeds(os.ReadFile(file))(t), &board))
		for _, variable := range board.Templating.List {
			if variable.Type == "query" {
				add(variable.Datasource, "$"+variable.Name, variable.Query)
			}
		}
		for _, panel := range board.Panels {
			name := strings.TrimSuffix(filepath.Base(file), ".json") + ": " + panel.Title
			if len(panel.Targets) == 0 {
				t.Errorf("%s has no query", name)
			}
			for _, target := range panel.Targets {
				add(panel.Datasource, name, target.RawSQL+target.Expr, shownLabels(target.LegendFormat)...)
			}
		}
	}
	if len(sql) == 0 || len(promQL) == 0 {
		t.Fatal("no boards were found")
	}
	return sql, promQL
}

// boardView is what a viewer has chosen.
type boardView struct {
	tenant, pkg string
	until       time.Time
}

// expand does as Grafana does with variables, and then as its ClickHouse plugin does with macros.
func (v boardView) expand(t *testing.T, sql string) string {
	encode := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	sql = strings.NewReplacer("${tenant:percentencode}", encode(v.tenant), "${package:percentencode}", encode(v.pkg)).Replace(sql)
	period := fmt.Sprintf("$1 >= toDateTime(%d) AND $1 <= toDateTime(%d)", v.until.Add(-24*time.Hour).Unix(), v.until.Unix())
	sql = regexp.MustCompile(`\$__timeFilter\((\w+)\)`).ReplaceAllString(sql, period)
	// The interval is so long that a test's events never straddle two.
	sql = regexp.MustCompile(`\$__timeInterval\((\w+)\)`).ReplaceAllString(sql, "toStartOfInterval(toDateTime($1), INTERVAL 1400000000 second)")
	if strings.Contains(sql, "$") {
		// Grafana's formats for SQL leave a backslash as it is, with which a value can end its string.
		t.Fatalf("a macro is unknown, or a variable is not percent-encoded, in: %s", sql)
	}
	return sql
}

var timeColumn = regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d [\d:.]+\t`)

// show returns a query's rows without their times, with "; " between rows and "|" between columns.
func (s *site) show(t *testing.T, v boardView, q boardQuery) string {
	t.Helper()
	address := "http://" + s.clickHouse.HTTPAddress + "/?readonly=1&default_format=TSVRaw&database=" + s.name
	response := succeeds(http.Post(address, "text/plain", strings.NewReader(v.expand(t, q.text))))(t) //nolint:bodyclose // it is closed below
	defer response.Body.Close()
	rows := strings.TrimSuffix(string(succeeds(io.ReadAll(response.Body))(t)), "\n")
	if response.StatusCode != http.StatusOK {
		t.Errorf("%s: %s", q.name, rows)
	}
	return strings.NewReplacer("\t", "|", "\n", "; ").Replace(timeColumn.ReplaceAllString(rows, ""))
}
