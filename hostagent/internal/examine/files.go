package examine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/glassbox/glassbox/internal/event"
	glassboxv1 "github.com/glassbox/glassbox/proto/glassbox/v1"
)

const (
	// maxNames keeps a session's account within some tens of MiB.
	maxNames = 2 << 20
	// maxAliases bounds the former names of one folder, and so the work for each event.
	maxAliases = 1024
	// A session starts with firstSteps for following renames, and earns stepsEach with each
	// event or change, so that no pattern of renames costs more than its length.
	firstSteps, stepsEach = 4 << 20, 256
	// longPath is where the sensor gives only a leaf.
	longPath = 4096
)

// claims is what the guest has said of one name.
type claims uint8

const (
	// written is made, written to, or linked, after which another name may write to it.
	written claims = 1 << iota
	owned
	removed
	// parent has had something happen below it.
	parent
	// left was renamed, with all below it.
	left
	// moved holds what no event describes: files of the template, or with paths that were cut.
	moved
)

// name is a keyed hash of a path, which costs the same however long that is.
type name uint64

// account is the guest's story of its files. Events are attempts, which may
// have failed, so a claim is never taken back.
type account struct {
	seed   uint64
	claims map[name]claims
	// aliases has the former names of renamed folders.
	aliases map[name][]name
	// cutLeaves has the files whose folders the sensor could not name.
	cutLeaves map[name]bool
	size      int
	// steps is what resolve may still spend.
	steps int
}

func newAccount() *account {
	return &account{seed: rand.Uint64(), claims: map[name]claims{}, aliases: map[name][]name{}, cutLeaves: map[name]bool{}, steps: firstSteps}
}

func (a *account) child(of name, leaf []byte) name {
	// A hash that another process can repeat, since an account outlasts a pause.
	var hash xxhash.Digest
	hash.ResetWithSeed(a.seed ^ uint64(of))
	_, _ = hash.Write(leaf) // it cannot fail
	return name(hash.Sum64())
}

func components(path []byte) func(func([]byte) bool) {
	return bytes.SplitSeq(bytes.TrimPrefix(path, []byte("/")), []byte("/"))
}

func (a *account) claim(file *glassboxv1.File, what claims) (at name) {
	if file.GetPathCut() {
		a.cutLeaves[a.child(0, file.GetPath())] = true
		return 0
	}
	for leaf := range components(file.GetPath()) {
		a.claims[at] |= parent
		at = a.child(at, leaf)
	}
	a.claims[at] |= what
	return at
}

// resolve returns what is claimed of a path under all names that it may have
// had, the same of the folders above it, and the names that have anything below.
func (a *account) resolve(path []byte) (own, above claims, folders []name) {
	folders = []name{0}
	a.steps += stepsEach
	for leaf := range components(path) {
		var next []name
		above, own = above|own, 0
		for _, folder := range folders {
			at := a.child(folder, leaf)
			if own |= a.claims[at]; a.claims[at]&parent != 0 {
				next = append(next, at)
			}
			next = append(next, a.aliases[at]...)
		}
		a.steps -= len(folders) + len(next)
		slices.Sort(next)
		if folders = slices.Compact(next); len(folders) > maxAliases || a.steps < 0 {
			return own | moved, above | moved | left, nil
		}
	}
	return own, above, folders
}

func (a *account) add(kind string, action *glassboxv1.FileAction) {
	file, destination := action.GetFile(), action.GetDestination()
	switch kind {
	case event.FileCreate, event.FileWrite, event.FileTruncate, event.FileLink:
		if a.claim(file, written); destination != nil {
			a.claim(destination, written)
		}
	case event.FileChown:
		a.claim(file, owned)
	case event.FileDelete:
		a.claim(file, removed)
	case event.FileRename:
		if a.rename(file, destination); action.GetVia() == "exchange" {
			a.rename(destination, file)
		}
	}
}

// overgrown says why the account is too much to go on with, if it is.
func (a *account) overgrown() string {
	switch {
	case len(a.claims)+len(a.cutLeaves)+a.size > maxNames:
		return fmt.Sprint("the workload used more than ", maxNames, " names")
	case a.steps < 0:
		return "the workload's renames were too tangled to follow"
	}
	return ""
}

func (a *account) rename(from, to *glassboxv1.File) {
	own, above, folders := a.resolve(from.GetPath())
	what := written | removed
	// If the new name is taken the call may fail, and leave a folder of the template there.
	if own&written == 0 || (own|above)&moved != 0 || to.GetInode() != 0 || len(a.cutLeaves) > 0 || from.GetPathCut() {
		what |= moved
	}
	a.claim(from, removed|left)
	at := a.claim(to, what)
	if to.GetPathCut() || len(folders) == 0 {
		return
	}
	all := slices.Concat(a.aliases[at], folders)
	a.steps -= len(all)
	slices.Sort(all)
	if all = slices.Compact(all); len(all) > maxAliases {
		a.claims[at] |= moved | left
		return
	}
	a.size += len(all) - len(a.aliases[at])
	a.aliases[at] = all
}

func (a *account) explains(change *glassboxv1.DiskChange) bool {
	path := change.GetPath()
	if len(a.cutLeaves) > 0 && (len(path) >= longPath || a.cutLeaves[a.child(0, path[bytes.LastIndexByte(path, '/')+1:])]) {
		return true
	}
	own, above, _ := a.resolve(path)
	switch {
	case change.GetChange() == event.Deleted:
		return own&removed != 0 || above&left != 0
	case own&written != 0 || above&moved != 0:
		return true
	case change.GetChange() == event.Created:
		return false
	}
	// Setting an ACL changes the mode, and passes no hook.
	return !slices.ContainsFunc(change.GetDiffers(), func(what string) bool { return what != "mode" && (what != "owner" || own&owned == 0) })
}
