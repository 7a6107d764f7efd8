package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Silence alone cannot tell a dropped packet from a busy machine. A probe
// therefore counts as dropped only after several later ones, sent from the
// client's own address, have come back. Tests must not ban that address.
const (
	controlRounds = 3
	controlGrace  = 10 * time.Millisecond
)

// Answers reports whether a port of h answers the client address from. A UDP
// port has to reply to any datagram, as Echo does. It is an error if the port
// answers nobody. "No" takes about 30 ms.
func (h *Host) Answers(network Network, from netip.Addr, port uint16) (bool, error) {
	to := netip.AddrPortFrom(h.AddrFor(from), port)
	p, err := h.site.send(network, from, to)
	if err != nil {
		return false, err
	}
	defer unix.Close(p.fd)
	return h.site.judge(p, network, to)
}

// Replies writes request to an open TCP connection from the client, and reports
// whether the other end takes it and replies. It discards one read of the reply.
func (s *Site) Replies(conn net.Conn, request string) (replied bool, err error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return false, fmt.Errorf("probe a %T: only plain TCP connections work", conn)
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false, err
	}
	if _, err := conn.Write([]byte(request)); err != nil {
		return false, err
	}
	if replied, err = s.acknowledged(raw, tcp.RemoteAddr().(*net.TCPAddr).AddrPort()); !replied {
		return false, err
	}
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return false, err
	}
	_, err = conn.Read(make([]byte, 64<<10))
	return err == nil, errors.Join(err, conn.SetReadDeadline(time.Time{}))
}

// acknowledged waits for the peer's kernel, which is prompt even when the
// program behind it is not, but may hold an acknowledgement back for 200 ms.
func (s *Site) acknowledged(raw syscall.RawConn, to netip.AddrPort) (acked bool, err error) {
	const delayedAck = 250 * time.Millisecond
	controlErr := raw.Control(func(fd uintptr) {
		p := probe{int(fd), unix.POLLIN}
		if acked, err = p.wait(delayedAck); acked || err != nil {
			return
		}
		if acked, err = s.judge(p, TCP, to); acked || err != nil {
			return
		}
		var unacknowledged int
		unacknowledged, err = unix.IoctlGetInt(p.fd, unix.SIOCOUTQ)
		acked = err == nil && unacknowledged == 0
	})
	return acked, errors.Join(err, controlErr)
}

// probe is a socket whose packet has left, and the event that an answer causes.
// Plain system calls keep the order of packets out of the scheduler's hands.
type probe struct {
	fd    int
	event int16
}

func (s *Site) judge(p probe, network Network, to netip.AddrPort) (bool, error) {
	for range controlRounds {
		if err := s.control(network, to); err != nil {
			return false, fmt.Errorf("%s %s does not answer the control address: %w", network, to, err)
		}
		if answered, err := p.wait(controlGrace); answered || err != nil {
			return answered, err
		}
	}
	return false, nil
}

func (s *Site) control(network Network, to netip.AddrPort) error {
	p, err := s.send(network, s.Client.AddrFor(to.Addr()), to)
	if err != nil {
		return err
	}
	defer unix.Close(p.fd)
	answered, err := p.wait(patience)
	if err == nil && !answered {
		return unix.ETIMEDOUT
	}
	return err
}

// send sends a SYN or a datagram from the client.
func (s *Site) send(network Network, from netip.Addr, to netip.AddrPort) (p probe, err error) {
	if err := checkEnds(from, to); err != nil {
		return p, err
	}
	family, kind := unix.AF_INET6, unix.SOCK_STREAM
	if from.Is4() {
		family = unix.AF_INET
	}
	p.event = unix.POLLOUT
	if network == UDP {
		kind, p.event = unix.SOCK_DGRAM, unix.POLLIN
	}
	err = s.Client.Do(func() error {
		p.fd, err = unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return p, err
	}
	// Closing with a reset leaves no TIME_WAIT entry to use up the ports.
	err = errors.Join(unix.SetsockoptLinger(p.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Bind(p.fd, sockaddr(netip.AddrPortFrom(from, 0))))
	if err == nil {
		err = unix.Connect(p.fd, sockaddr(to))
	}
	if err == nil && network == UDP {
		_, err = unix.Write(p.fd, []byte("probe"))
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return p, errors.Join(fmt.Errorf("probe %s from %s: %w", to, from, err), unix.Close(p.fd))
	}
	return p, nil
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// wait reports whether the answer is there after at most limit.
func (p probe) wait(limit time.Duration) (bool, error) {
	deadline := time.Now().Add(limit)
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: p.event}}, int(max(0, time.Until(deadline).Milliseconds())))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || ready == 0 {
			return false, err
		}
		errno, err := unix.GetsockoptInt(p.fd, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno != 0 {
			err = syscall.Errno(errno)
		}
		return err == nil, err
	}
}
