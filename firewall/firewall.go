// Package firewall owns the nftables table "inet spoofwall". It knows prefixes
// and durations, and nothing about why an address is banned.
//
// The table has a base chain at prerouting and before connection tracking
// and DNAT. It therefore sees the public port of a container and every packet
// of an open connection, and no other table's "accept" can overrule it. The
// chain only ever drops, so it overrules no other table either. A host that does
// DNAT gets a second one, dnatChain.
//
// A large set does not fit one netlink transaction. To replace sets without a
// gap, new ones are filled beside the old under a new serial number, and one
// small transaction then points the rules at them. That is why the sets have
// names like banned_ipv4_1.
package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// Ban drops the packets of one address or one IPv6 /64 for a time.
type Ban struct {
	Prefix netip.Prefix  // a /32, a /128 or an IPv6 /64
	For    time.Duration // clamped to between 100 ms and ten years
}

// MaxProtected is how many protected ranges a Spec should have at most. The
// kernel's time to load and to list them grows with the square of their number,
// and no ban can be added meanwhile.
const MaxProtected = 5000

// Spec says which packets a ban may drop.
type Spec struct {
	Ports     []uint16      // TCP and UDP destination ports
	Protected *netipx.IPSet // sources that are never dropped; may be nil
}

// Equal reports whether two specs say the same.
func (spec Spec) Equal(other Spec) bool {
	none := new(netipx.IPSet)
	return slices.Equal(spec.Ports, other.Ports) && cmp.Or(spec.Protected, none).Equal(cmp.Or(other.Protected, none))
}

// Firewall is a connection to the kernel. It is not safe for concurrent use,
// but for Close.
type Firewall struct {
	busy   sync.Mutex // held by the calls that a daemon makes, so that Close can tell
	kernel kernel
	serial int    // of the newest sets
	built  *built // nil before the first Rebuild and after a failed change
	drops  drops
	claim  *netlink.Conn // nil until Claim
}

// built describes what the kernel should hold.
type built struct {
	spec    Spec
	chains  []*nftables.Chain
	scope   scope
	bans    banSets
	roster  roster
	outline outline
}

var errNotBuilt = errors.New("table inet spoofwall has to be rebuilt")

// Open connects to nftables and changes nothing. Without the privilege, the
// error matches os.ErrPermission.
func Open() (*Firewall, error) {
	f := new(Firewall)
	_, err := f.kernel.generation()
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("open nftables: %w: banning needs CAP_NET_ADMIN; use sudo or the systemd unit, or add --dry-run to ban nobody", os.ErrPermission)
	case err != nil:
		return nil, fmt.Errorf("open nftables: %w; use a kernel with nf_tables, or add --dry-run to ban nobody", err)
	}
	return f, nil
}

// Rebuild makes the table hold exactly spec and bans, whatever it held before.
// The old rules stay in force until the new ones are complete, and each ban is
// in force as soon as its batch is written. It reads bans once, and keeps only
// a few thousand in memory.
func (f *Firewall) Rebuild(spec Spec, bans iter.Seq[Ban]) error {
	f.busy.Lock()
	defer f.busy.Unlock()
	f.built = nil
	if err := f.rebuild(spec, bans); err != nil {
		return fmt.Errorf("rebuild table inet spoofwall: %w", err)
	}
	return nil
}

func (f *Firewall) rebuild(spec Spec, bans iter.Seq[Ban]) error {
	if err := f.kernel.commit(ensureTable); err != nil {
		return err
	}
	if err := f.drops.update(&f.kernel); err != nil {
		return err
	}
	if err := f.nextSerial(); err != nil {
		return err
	}
	b := &built{bans: newBanSets(f.serial), roster: roster{}}
	if err := f.kernel.commit(b.bans.create); err != nil {
		return err
	}
	if err := f.prepare(b, spec); err != nil {
		return err
	}
	if err := f.enforceEarly(b); err != nil {
		return err
	}
	w := writer{kernel: &f.kernel, built: b, queue: queueAdd}
	for ban := range bans {
		if err := w.write(ban); err != nil {
			return err
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	return f.activate(b)
}

// Configure replaces the ports and the protected ranges in one step, and leaves
// the bans alone. It fails where Check would. After an error, call Rebuild.
func (f *Firewall) Configure(spec Spec) error {
	// Going on would adopt someone else's changes as ours.
	if err := f.Check(); err != nil {
		return err
	}
	f.busy.Lock()
	defer f.busy.Unlock()
	if err := f.reactivate(spec); err != nil {
		return fmt.Errorf("configure table inet spoofwall: %w", err)
	}
	return nil
}

// Apply starts or restarts the bans in add and ends those in lift, whether or
// not the kernel holds them. After an error, call Rebuild.
func (f *Firewall) Apply(add []Ban, lift []netip.Prefix) error {
	f.busy.Lock()
	defer f.busy.Unlock()
	if f.built == nil {
		return errNotBuilt
	}
	if err := f.apply(add, lift); err != nil {
		f.built = nil
		return fmt.Errorf("change bans in table inet spoofwall: %w", err)
	}
	return nil
}

func (f *Firewall) apply(add []Ban, lift []netip.Prefix) error {
	// Lifts go first: a wrong ban costs more than a late one.
	w := writer{kernel: &f.kernel, built: f.built, queue: queueLift, lifts: true}
	for _, prefix := range lift {
		if err := w.write(Ban{Prefix: prefix}); err != nil {
			return err
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.queue, w.lifts = queueRestart, false
	for _, ban := range add {
		if err := w.write(ban); err != nil {
			return err
		}
	}
	return w.flush()
}

// Dropped returns the packets dropped since the first Rebuild. When someone
// deletes the table, those since the last Check or Dropped go uncounted.
func (f *Firewall) Dropped() (uint64, error) {
	f.busy.Lock()
	defer f.busy.Unlock()
	if err := f.drops.update(&f.kernel); err != nil {
		return f.drops.total, fmt.Errorf("read the counter of table inet spoofwall: %w", err)
	}
	return f.drops.total, nil
}

// Close leaves the table in place: bans outlive the process, and end on their
// kernel timeouts. It gives up the claim. It does not wait for a call that hangs
// in the kernel, and then leaves the sockets to the end of the process.
func (f *Firewall) Close() error {
	if !f.busy.TryLock() {
		return errors.New("close nftables: a call is still under way")
	}
	defer f.busy.Unlock()
	return errors.Join(f.kernel.close(), f.release())
}

// Remove deletes the table, if there is one.
func (f *Firewall) Remove() error {
	f.built = nil
	err := f.kernel.commit(func(c *nftables.Conn) error {
		c.DelTable(table)
		return nil
	})
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove table inet spoofwall: %w", err)
	}
	return nil
}
