#!/usr/bin/env bash
# Installs what is missing on a Debian or Ubuntu host, and says what.
#
#   setup.sh go     a Go that can build this module
#   setup.sh run    that, and what sessions need
#   setup.sh test   that, and what the checks need
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/bin:$PATH"

run_packages=(qemu-system-x86 mmdebstrap e2fsprogs debian-archive-keyring uidmap)
test_packages=(make git clang llvm libbpf-dev gcc libc6-dev shellcheck python3-venv)

say() { echo "setup: $*" >&2; }

die() {
	say "$@"
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this needs root and there is no sudo; as root, run: $*"
	fi
}

update_lists() {
	[[ -z ${lists_updated:-} ]] || return 0
	lists_updated=yes
	# One broken third-party source should not stop an install from the others.
	as_root apt-get -qq update || say "apt-get update failed; going on with the lists at hand"
}

apt_install() {
	say "installing $*"
	update_lists
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@" >/dev/null ||
		die "apt-get could not install $*; mend what it reports above, then try again"
}

need_packages() {
	if ! command -v apt-get >/dev/null; then
		say "not Debian or Ubuntu, so nothing is installed; you need your system's equivalents of: $*"
		return
	fi
	local package missing=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | sort -u) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# From 1.21 on, Go fetches the toolchain that go.mod names.
go_will_do() {
	[[ $(cd / && GOTOOLCHAIN=local "$1" version 2>/dev/null) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 21))
}

# Links bin/go to a good enough Go that is installed but not first on PATH.
link_go() {
	local go
	for go in /usr/local/go/bin/go /usr/lib/go-1.*/bin/go; do
		if go_will_do "$go"; then
			say "using $go, through bin/go"
			mkdir -p bin
			ln -sf "$go" bin/go
			return 0
		fi
	done
	return 1
}

need_go() {
	if go_will_do go || link_go; then return; fi
	local wanted="Go 1.21 or later is needed" minor
	command -v apt-get >/dev/null || die "$wanted: install it from https://go.dev/dl/"
	update_lists
	minor=$(apt-cache pkgnames golang-1. | sed -n 's/^golang-1\.\([0-9]*\)-go$/\1/p' | sort -n | tail -n 1)
	((${minor:-0} >= 21)) ||
		die "$wanted, and apt offers none: add your release's backports to apt's sources, or install it from https://go.dev/dl/"
	need_packages "golang-1.$minor-go" ca-certificates
	link_go || die "golang-1.$minor-go is installed but does not run: install Go from https://go.dev/dl/"
}

need_python_tools() {
	local wanted=scripts/python-tools.txt installed=bin/venv/installed.txt
	if cmp -s $wanted $installed; then return; fi
	say "installing $(xargs <$wanted) into bin/venv"
	python3 -m venv --clear bin/venv
	bin/venv/bin/pip install --quiet --disable-pip-version-check -r $wanted
	cp $wanted $installed
}

case ${1:-} in
go)
	need_go
	;;
run)
	need_packages "${run_packages[@]}"
	need_go
	;;
test)
	need_packages "${run_packages[@]}" "${test_packages[@]}"
	need_go
	need_python_tools
	;;
*)
	die "usage: $0 go|run|test"
	;;
esac
