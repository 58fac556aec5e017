package listener

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const unixPrefix = "unix:"

// IsLoopback reports whether host, which may carry a port, can only mean this machine.
func IsLoopback(host string) bool {
	name := hostname(host)
	if strings.EqualFold(name, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(name)
	return err == nil && ip.IsLoopback()
}

// hostname returns host without its port or brackets.
func hostname(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	return (&url.URL{Host: host}).Hostname()
}

// checkNames refuses a host or an origin that no request could match.
func checkNames(hosts, origins []string) error {
	for _, host := range hosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			return fmt.Errorf("%q is not a host name: write it like gate.example.com", host)
		}
	}
	for _, origin := range origins {
		u, err := url.Parse(origin)
		isSchemeAndHost := err == nil && u.Host != "" && strings.EqualFold(origin, u.Scheme+"://"+u.Host)
		if !isSchemeAndHost || strings.Contains(origin, "*") {
			return fmt.Errorf("%q is not an origin: write it like https://app.example.com, with no path", origin)
		}
	}
	return nil
}

// An address is where to listen, as [net.Listen] takes it.
type address struct {
	network string
	name    string
	local   bool // only this machine can reach it
}

func parseAddress(text string) (address, error) {
	if path, ok := strings.CutPrefix(text, unixPrefix); ok && path != "" {
		return address{network: "unix", name: path, local: true}, nil
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		// The text may be a port alone.
		host = ""
		port = text
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return address{}, fmt.Errorf("cannot listen on %q: want PORT, HOST:PORT or unix:PATH", text)
	}
	// The name localhost is not looked up, since a resolver could map it to another address.
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	return address{network: "tcp", name: net.JoinHostPort(host, port), local: IsLoopback(host)}, nil
}

func (a address) bind() (net.Listener, error) {
	if a.network == "tcp" {
		return net.Listen(a.network, a.name)
	}
	if isAbandonedSocket(a.name) {
		if err := os.Remove(a.name); err != nil {
			return nil, err
		}
	}
	socket, err := net.Listen(a.network, a.name)
	if err != nil {
		return nil, err
	}
	// The group may connect, so that client and server can be different users.
	if err := os.Chmod(a.name, 0o660); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// isAbandonedSocket reports whether path is a socket on which nobody listens, as a killed process leaves behind.
func isAbandonedSocket(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err != nil {
		return errors.Is(err, syscall.ECONNREFUSED)
	}
	_ = conn.Close() // nothing was sent
	return false
}
