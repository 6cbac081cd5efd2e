#!/usr/bin/env bash
# Sends two sessions through real Kafka into real ClickHouse, then finds, reconciles, verifies and exports them.
# `make demo-pipeline` builds Glassbox and runs this. What it makes stays in bin/demo-pipeline.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf bin/demo-pipeline
mkdir bin/demo-pipeline
go build -o bin/demo-pipeline ./examples/servers ./examples/services
export PATH="$PWD/bin:$PATH" GLASSBOX_DATA="$PWD/bin/demo-pipeline/host" XDG_STATE_HOME="$PWD/bin/demo-pipeline/state"
unset GLASSBOX_URL
cd bin/demo-pipeline

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi

step() { printf '\n%s%s%s\n' "$bold" "$*" "$plain"; }

fail() {
	echo "demo: $*; the logs are in bin/demo-pipeline" >&2
	exit 1
}

# show COMMAND TEXT... runs the command, which has to succeed and to print each text.
show() {
	local command=$1 text
	shift
	printf '\n%s$ %s%s\n' "$bold" "$command" "$plain"
	eval "$command" 2>&1 | tee shown.txt || fail "that should have succeeded"
	for text; do grep -qF -- "$text" shown.txt || fail "that should have shown: $text"; done
}

started=()
finish() {
	local i
	for ((i = ${#started[@]} - 1; i >= 0; i--)); do
		if kill "${started[i]}" 2>/dev/null; then wait "${started[i]}" || true; fi
	done
}
trap finish EXIT

# background LOG ARGUMENT... runs glassbox until the demo ends.
background() {
	printf '\n%s$ glassbox %s &%s\n' "$bold" "${*:2}" "$plain"
	glassbox "${@:2}" >"$1" 2>&1 &
	started+=($!)
}

await() {
	local limit=$((SECONDS + 60))
	until "$@" 2>/dev/null; do
		((SECONDS < limit)) || fail "after a minute, still not: $*"
		sleep 0.2
	done
}

ask() { curl -sS --fail-with-body --noproxy '*' "http://$http/?default_format=$1" --data-binary "$2"; }
sql() { ask PrettyCompactMonoBlock "$1"; }
all_stored() { [[ $(ask TSV "SELECT count() FROM glassbox.events WHERE session IN ('$good', '$bad')") == "$recorded" ]]; }
all_exported() { grep -rqE "$bad.*session\.close|session\.close.*$bad" export; }
no_lag() { [[ $(glassbox pipeline status --config pipeline.yaml | grep -cE '^(ship|ingest|store|push) .*  0 (seals|messages)') == 4 ]]; }
last_session() { glassbox events last --format json | sed -nE '1s/.*"session":"([^"]+)".*/\1/p'; }

step "1. Kafka and ClickHouse start on loopback."
export REPORTS_TOKEN="demo-token-$RANDOM-$RANDOM"
exec {services}< <(exec ./services ../../examples/services/policy.yaml)
started+=($!)
exec {servers}< <(exec ./servers .)
started+=($!)
cat <&"$services" >policy.yaml
read -r kafka clickhouse http <&"$servers" || fail "they did not start"
cat >pipeline.yaml <<EOF
pipeline:
  kafka: {brokers: ["$kafka"]}
  clickhouse: {addresses: ["$clickhouse"]}
  hosts_file: hosts.pub
  sinks:
    - {name: files, file: {folder: export}}
EOF
show 'cat pipeline.yaml'

step "2. Two agents run. One sends its report. The other tries a port that it was not given."
api=api.example:$(grep -oPm1 'ports: \[\K\d+' policy.yaml)
show "glassbox run --policy policy.yaml --secret REPORTS_TOKEN@api.example -- \\
    sh -c 'curl -sS -w \"\\n\" -H \"Authorization: Bearer \$REPORTS_TOKEN\" -d done https://$api/reports'" accepted
good=$(last_session)
show "glassbox run --policy policy.yaml -- curl -fsS http://api.example:${http##*:} || true" 'no rule allows port'
bad=$(last_session)
recorded=$(for id in "$good" "$bad"; do glassbox events "$id" --format json; done | wc -l)

step "3. The host is enrolled, and its ledger goes through Kafka into ClickHouse."
show 'glassbox pubkey >> hosts.pub'
show 'glassbox pipeline ship --once --config pipeline.yaml'
background ingest.log ingest --config pipeline.yaml
await all_stored

step "4. SQL finds all $recorded events: who ran curl, and what was refused."
show "sql \"SELECT session, seq, command_line FROM glassbox.events
    WHERE kind = 'process.exec' AND has(programs, 'curl') ORDER BY time\"" "$good" "$bad"
show "sql \"SELECT session, seq, kind, domains, rule FROM glassbox.events
    WHERE source = 'gateway' AND outcome = 'denied'\"" "$bad" net.connection api.example
! grep -qF "$good" shown.txt || fail "the first session should have been refused nothing"

step "5. The events go on to a SIEM, as OCSF. Here a folder stands in for one."
background push.log pipeline push --config pipeline.yaml
await all_exported
show "grep -rh net.connection export | grep Blocked" class_uid "$bad"

step "6. Nothing lags, and the signed seals prove that nothing is missing or changed."
await no_lag
show 'glassbox pipeline status --config pipeline.yaml' ' 0 findings, 0 messages set aside'
show 'glassbox pipeline reconcile --config pipeline.yaml' WHOLE

step "7. The host is lost for good. ClickHouse alone gives a bundle that verifies."
show 'rm -r host'
show "glassbox bundle $bad -o session.zip --config pipeline.yaml"
show 'glassbox verify session.zip --key hosts.pub' INTACT "$bad"

step "Both sessions arrived whole. The files are in bin/demo-pipeline."
