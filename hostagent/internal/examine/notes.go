package examine

// Notes are all that an examiner knows. They are stored as JSON.
type Notes struct {
	Excused map[string]string `json:"excused"`
	Cases   map[string]uint64 `json:"cases"`
	// Files is nil once they cannot be examined.
	Files *fileNotes `json:"files"`
}

type fileNotes struct {
	Seed      uint64          `json:"seed"`
	Claims    map[name]claims `json:"claims"`
	Aliases   map[name][]name `json:"aliases"`
	CutLeaves map[name]bool   `json:"cut_leaves"`
	Size      int             `json:"size"`
	Steps     int             `json:"steps"`
}

// Notes is for an examiner that will hear no more.
func (e *Examiner) Notes() Notes {
	e.mu.Lock()
	defer e.mu.Unlock()
	notes := Notes{Excused: e.excused, Cases: e.cases}
	if a := e.files; a != nil {
		notes.Files = &fileNotes{a.seed, a.claims, a.aliases, a.cutLeaves, a.size, a.steps}
	}
	return notes
}

// Continue takes over from the examiner whose notes these are.
func (e *Examiner) Continue(from Notes) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.excused, e.cases, e.files = from.Excused, from.Cases, nil
	if f := from.Files; f != nil {
		e.files = &account{f.Seed, f.Claims, f.Aliases, f.CutLeaves, f.Size, f.Steps}
	}
}
