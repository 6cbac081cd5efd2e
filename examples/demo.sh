#!/usr/bin/env bash
# Runs a job in a microVM, reads its record, verifies it, and catches a forgery.
# `make demo` builds Glassbox and runs this. What it makes stays in bin/demo.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf bin/demo
mkdir bin/demo
go build -o bin/demo/forge ./examples/forge
cp -r examples/job bin/demo/job
export PATH="$PWD/bin:$PATH" GLASSBOX_DATA="$PWD/bin/demo/data" XDG_STATE_HOME="$PWD/bin/demo/state"
cd bin/demo

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi

step() { printf '\n%s%s%s\n' "$bold" "$*" "$plain"; }

show() {
	printf '\n%s$ %s%s\n' "$bold" "$1" "$plain"
	eval "$1"
}

fail() {
	echo "demo: $*" >&2
	exit 1
}

step "1. An agent totals some orders, and charts them with a script it never read."
show 'glassbox run --copy ./job:/job --bundle job.zip -- python3 /job/analyse.py'

step "2. The report looks fine. The record tells what else happened."
show 'glassbox events job.zip'
[[ $(glassbox events job.zip --kind read) == *'SENSITIVE read /etc/shadow'* ]] ||
	fail "the record lacks the read of /etc/shadow"

step "3. Anyone with this host's public key can check the record, offline."
show 'glassbox pubkey > host.pub'
show 'glassbox verify job.zip --key host.pub'

step "4. Someone edits the evidence, so that the read looks harmless."
show './forge job.zip forged.zip /etc/shadow /etc/passwd'
verdict=0
show 'glassbox verify forged.zip --key host.pub' || verdict=$?
((verdict == 1)) || fail "verify should have exited 1 on the forgery, not $verdict"

step "The forgery was caught. The files are in bin/demo."
