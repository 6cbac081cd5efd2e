package examine

// Mounted is told of a volume's place before its changes are. The host names
// them by that place, and the guest by wherever a rename has since taken it.
func (e *Examiner) Mounted(path string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.files == nil {
		return
	}
	if _, above, _ := e.files.resolve([]byte(path)); above&left != 0 {
		e.excuse(Files, "the workload renamed a folder above a volume, whose changes then were not examined")
	}
}
