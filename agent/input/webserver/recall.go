package webserver

import "slices"

// Forgeable is a log whose address a client could choose, in a form that can be
// kept for the next start. The files may be mended by then, while the server
// still runs as before.
type Forgeable struct {
	Server  string `json:"server"` // its main file
	Log     string `json:"log"`
	Cause   string `json:"cause"`
	Setting string `json:"setting"` // the file that had it
}

// Recall adds what an earlier run knew to a first Look. That holds until the
// lines written since have been read, and the server has read the present files.
func (v *View) Recall(known []Forgeable, caughtUp bool) *View {
	var recalled former
	var settingFiles []string
	for _, f := range known {
		stillDoubted := slices.ContainsFunc(v.Writers, func(w Writer) bool { return w.Path == f.Log && w.Doubt != nil })
		if f.Server == v.Path && !stillDoubted {
			doubt := &Doubt{Pos: Pos{File: f.Setting}, Cause: f.Cause}
			recalled.writers = append(recalled.writers, Writer{Path: f.Log, Doubt: doubt, Former: true})
			settingFiles = append(settingFiles, f.Setting)
		}
	}
	if len(recalled.writers) == 0 {
		return v
	}
	// Where a reload cannot be seen, a restart is how the user says that there was one.
	edited := v.editedSince(settingFiles)
	if v.loaded().isBefore(edited) {
		recalled.until = edited
	} else if caughtUp {
		return v
	}
	return &View{v.Server, append(slices.Clone(v.former), recalled)}
}
