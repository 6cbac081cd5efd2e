package ledger

// Dir returns the data folder that the ledger was opened in.
func (l *Ledger) Dir() string { return l.dir }
