package find

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ID tells files apart for as long as one of them is held open.
type ID struct{ Device, Inode uint64 }

// Info is what following a file needs to know of it. Times are in Unix
// nanoseconds.
type Info struct {
	ID       ID
	Size     int64
	Modified int64
	Changed  int64
	Born     int64 // 0 where the file system does not record it
	Regular  bool
	Dir      bool
	Deleted  bool
}

// Stat describes the file at path, following symbolic links.
func Stat(path string) (Info, error) {
	return statx(unix.AT_FDCWD, path, 0, path)
}

// StatOpen describes an open file. It is safe against a concurrent Close.
func StatOpen(file *os.File) (Info, error) {
	conn, err := file.SyscallConn()
	if err != nil {
		return Info{}, err
	}
	var info Info
	if closed := conn.Control(func(fd uintptr) {
		info, err = statx(int(fd), "", unix.AT_EMPTY_PATH, file.Name())
	}); closed != nil {
		return Info{}, closed
	}
	return info, err
}

func statx(fd int, path string, flags int, name string) (Info, error) {
	var st unix.Statx_t
	if err := unix.Statx(fd, path, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st); err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return Info{
		ID:       ID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino},
		Size:     int64(st.Size),
		Modified: nanos(st.Mtime),
		Changed:  nanos(st.Ctime),
		Born:     nanos(st.Btime),
		Regular:  st.Mode&unix.S_IFMT == unix.S_IFREG,
		Dir:      st.Mode&unix.S_IFMT == unix.S_IFDIR,
		Deleted:  st.Nlink == 0,
	}, nil
}
