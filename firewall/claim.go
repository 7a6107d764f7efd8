package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// ErrClaimed means that another process looks after the table.
var ErrClaimed = errors.New("another spoofwall is running in this network namespace and holds table inet spoofwall")

// The claim is a netfilter log group, to which nothing is ever logged. A group
// makes a good lock: it belongs to one socket in each network namespace, ends
// with that socket, takes CAP_NET_ADMIN, and is no part of the ruleset.
const (
	claimGroup = 29559 // "sw" in ASCII

	// The kernel's NFULNL_MSG_CONFIG, NFULA_CFG_CMD and NFULNL_CFG_CMD_BIND.
	logConfig      = 1
	attrLogCommand = 1
	commandBind    = 1
)

// Claim makes this the only Firewall of its network namespace that can claim
// the table, until Close or the end of the process. If another has, the error
// matches ErrClaimed. A kernel without nfnetlink_log grants every claim, since
// that is no reason to ban nobody.
func (f *Firewall) Claim() error {
	if f.claim != nil {
		return nil
	}
	socket, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return fmt.Errorf("claim table inet spoofwall: %w", err)
	}
	err = bindGroup(socket)
	if err == nil {
		f.claim = socket
		return nil
	}
	_ = socket.Close() // It holds nothing.
	switch {
	case errors.Is(err, unix.EPERM): // Open has shown that it is not for want of privilege.
		return fmt.Errorf("%w; stop it first, or reach it with its own --config and --state-dir", ErrClaimed)
	case errors.Is(err, unix.EINVAL): // The kernel does not know the subsystem.
		return nil
	}
	return fmt.Errorf("claim table inet spoofwall: %w", err)
}

func bindGroup(socket *netlink.Conn) error {
	command, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: attrLogCommand, Data: []byte{commandBind}}})
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, claimGroup)
	_, err = socket.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_ULOG<<8 | logConfig, Flags: netlink.Request | netlink.Acknowledge},
		Data:   append(header, command...),
	})
	return err
}

func (f *Firewall) release() error {
	socket := f.claim
	f.claim = nil
	if socket == nil {
		return nil
	}
	return socket.Close()
}
