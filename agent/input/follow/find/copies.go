package find

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// oldDirs are the usual values of logrotate's olddir. Any other directory
// below a log may belong to another site, whose log has the same name.
var oldDirs = []string{"archive", "archived", "archives", "old", "olddir", "oldlogs", "rotated"}

// Copies lists the rotated copies of a log, beside it or in one of oldDirs.
func Copies(log string) []string {
	dir, base := filepath.Split(log)
	names := namesIn(dir)
	copies := copiesAmong(names, dir, base)
	for _, old := range oldDirs {
		if !holds(names, old) {
			continue
		}
		below := dir + old + "/"
		if archived := namesIn(below); !holds(archived, base) {
			copies = append(copies, copiesAmong(archived, below, base)...)
		}
	}
	return copies
}

func copiesAmong(names []string, dir, base string) (copies []string) {
	stem := strings.TrimSuffix(base, filepath.Ext(base))
	first, _ := slices.BinarySearch(names, stem)
	for _, other := range names[first:] {
		if !strings.HasPrefix(other, stem) {
			break
		}
		name := ParseName(other)
		// An archive is still being written while its original is there.
		unfinished := name.Compressed && holds(names, strings.TrimSuffix(other, filepath.Ext(other)))
		if other != base && name.Live == base && !unfinished {
			copies = append(copies, dir+other)
		}
	}
	return copies
}

// Family returns the name of the log whose copies are related to a file: the
// file's own, unless it is a copy itself or one of a dated series.
func Family(path string) string {
	exists := func(live string) bool {
		_, err := Stat(live)
		return err == nil
	}
	if name := ParseName(path); name.scheme == dated || name.IsCopy(exists) {
		return name.Live
	}
	return path
}

func holds(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// listings keeps a thousand logs in one directory from listing it a thousand
// times. Its key is the directory's description, which every change alters.
var listings, _ = lru.New[Info, []string](8)

// namesIn returns the sorted names in a directory, or none if it is closed.
func namesIn(dir string) []string {
	dir = filepath.Clean(dir)
	info, err := Stat(dir)
	if err != nil || !info.Dir {
		return nil
	}
	if names, ok := listings.Get(info); ok {
		return names
	}
	settled := time.Since(time.Unix(0, info.Changed)).Abs() >= settle
	listing, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer listing.Close()
	names, err := listing.Readdirnames(-1)
	slices.Sort(names)
	if settled && err == nil {
		listings.Add(info, names)
	}
	return names
}
