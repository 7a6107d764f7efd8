package access

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// User is someone who wants to read a log.
type User struct {
	Name   string // or the UID in digits, if it has none
	UID    uint32
	Groups []uint32
}

// Self is the user that this process runs as, with the groups that it has now.
func Self() User {
	uid := uint32(os.Geteuid())
	self := User{Name: userName(uid), UID: uid}
	groups, _ := os.Getgroups()
	for _, gid := range append(groups, os.Getegid()) {
		self.Groups = append(self.Groups, uint32(gid))
	}
	return self
}

// Lookup returns a user with the groups that a process started now would have.
func Lookup(name string) (User, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return User{}, fmt.Errorf("look up user %s: %w", name, err)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return User{}, fmt.Errorf("look up the groups of %s: %w", name, err)
	}
	found := User{Name: name, UID: parseID(account.Uid)}
	for _, gid := range groups {
		found.Groups = append(found.Groups, parseID(gid))
	}
	return found, nil
}

func parseID(digits string) uint32 {
	id, _ := strconv.ParseUint(digits, 10, 32) // On Linux they are always numbers.
	return uint32(id)
}

func userName(uid uint32) string {
	if account, err := user.LookupId(fmt.Sprint(uid)); err == nil {
		return account.Username
	}
	return fmt.Sprint(uid)
}

func groupName(gid uint32) string {
	if group, err := user.LookupGroupId(fmt.Sprint(gid)); err == nil {
		return group.Name
	}
	return fmt.Sprint(gid)
}

// aclEntry is one entry of a POSIX ACL, as the kernel stores it.
type aclEntry struct {
	Tag    uint16
	Rights Rights
	ID     uint32
}

// The tags of an aclEntry.
const (
	namedUser   = 0x02
	owningGroup = 0x04
	namedGroup  = 0x08
)

// readACL returns nothing for a file that has only its mode.
func readACL(path string) []aclEntry {
	const header, entrySize = 4, 8
	size, err := unix.Getxattr(path, "system.posix_acl_access", nil)
	if err != nil || size < header {
		return nil
	}
	data, entries := make([]byte, size), make([]aclEntry, (size-header)/entrySize)
	if _, err := unix.Getxattr(path, "system.posix_acl_access", data); err != nil {
		return nil
	}
	if _, err := binary.Decode(data[header:], binary.LittleEndian, entries); err != nil {
		return nil
	}
	return entries
}

// passes follows the access check of acl(5).
func (u User) passes(o Obstacle) bool {
	enough := func(rights Rights) bool { return rights&o.Needs == o.Needs }
	if u.UID == o.UID {
		return enough(Rights(o.Mode >> 6 & 7))
	}
	// With an ACL, the group's digit of the mode limits every entry.
	mask, acl := o.groupRights(), readACL(o.Path)
	if acl == nil {
		acl = []aclEntry{{Tag: owningGroup, Rights: mask}}
	}
	member := false
	for _, e := range acl { // Users come before groups.
		switch {
		case e.Tag == namedUser && e.ID == u.UID:
			return enough(e.Rights & mask)
		case e.Tag == owningGroup && slices.Contains(u.Groups, o.GID), e.Tag == namedGroup && slices.Contains(u.Groups, e.ID):
			if enough(e.Rights & mask) {
				return true
			}
			member = true
		}
	}
	return !member && enough(Rights(o.Mode&7))
}

func (o Obstacle) groupRights() Rights { return Rights(o.Mode >> 3 & 7) }
