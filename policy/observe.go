package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/common/types"
	"go.yaml.in/yaml/v3"
)

// A Kind says how a call is observed.
type Kind string

// The three probes, and the independent observer that runs probes of its own.
const (
	File    Kind = "file"
	HTTP    Kind = "http"
	Command Kind = "command"
	Remote  Kind = "remote"
)

const (
	maxWait     = 2 * time.Minute // for `timeout` and for `settle`
	maxReplyCap = 16 << 20        // for `max_size` where what is read goes into the ledger
)

// Observe is a rule's `observe`. Package observer acts on it.
type Observe struct {
	Kind    Kind
	Timeout time.Duration // for one look, or one request to an independent observer
	Settle  time.Duration // how long to keep looking while `expect` does not hold
	MaxSize int64         // of the file, body or output

	Argv      []string // Command
	Dir       string   // Command: where it runs, which is beside the policy file
	Address   string   // Remote: "unix:PATH" or a URL. HTTP: the scheme and host
	TokenFile string   // HTTP and Remote: holds a bearer token
	CAFile    string   // HTTP and Remote: the certificates to trust in place of the system's

	location template    // File: the path. HTTP: the URL
	target   *expression // optional
}

// Locate returns the path or the URL that a file or http probe looks at for a call.
func (o *Observe) Locate(c Call) (string, error) { return o.location.expand(newScope(c)) }

// Target returns the value of `target`, which names what a call touches, or "" if there is none.
func (o *Observe) Target(c Call) (string, error) {
	if o.target == nil {
		return "", nil
	}
	return template{{value: o.target}}.expand(newScope(c))
}

func (r *reader) observe(node *yaml.Node) *Observe {
	m := r.mapping(node, "`observe`",
		"file", "http", "command", "remote", "timeout", "settle", "max_size", "target", "token_file", "ca_file")
	var kinds []Kind
	for _, kind := range []Kind{File, HTTP, Command, Remote} {
		if m.has(string(kind)) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) != 1 {
		m.fail(m.line, "`observe` takes exactly one of file, http, command and remote")
		return nil
	}

	o := &Observe{Kind: kinds[0], Timeout: 5 * time.Second, MaxSize: 1 << 20}
	var inapplicable []string
	var err error
	switch o.Kind {
	case File:
		o.location = template{{value: m.expression("file", types.StringType)}}
		o.MaxSize = 1 << 30
		inapplicable = []string{"target", "token_file", "ca_file"}
	case HTTP:
		o.Address, o.location, err = m.urlTemplate("http")
	case Command:
		if m.entries["command"].Kind != yaml.SequenceNode {
			err = errors.New("no shell is used, so write a list such as [git, status]")
		}
		o.Argv = m.texts("command")
		o.Dir = m.beside(".")
		if len(o.Argv) > 0 && strings.ContainsAny(o.Argv[0], `/\`) {
			o.Argv[0] = m.beside(o.Argv[0])
		}
		inapplicable = []string{"token_file", "ca_file"}
	case Remote:
		o.Address, err = m.remoteAddress()
		o.Timeout = 20 * time.Second
		inapplicable = []string{"settle", "max_size", "target"}
	}
	if err != nil {
		m.reject(string(o.Kind), "%v", err)
	}
	for _, key := range inapplicable {
		if m.has(key) {
			m.reject(key, "this does not apply to `%s`", o.Kind)
		}
	}

	o.Timeout = m.duration("timeout", o.Timeout)
	o.Settle = m.duration("settle", 0)
	o.MaxSize = m.size("max_size", o.MaxSize)
	if o.Kind != File && o.MaxSize > maxReplyCap {
		m.reject("max_size", "the limit is %d MiB, because what the probe reads is logged", maxReplyCap>>20)
	}
	o.target = m.expression("target", nil)
	o.TokenFile = m.beside(m.text("token_file"))
	o.CAFile = m.beside(m.text("ca_file"))
	if o.TokenFile != "" && isExposed(o.Address) {
		m.reject("token_file", "a token is sent beyond this machine only over https")
	}
	return o
}

// beside resolves a path from the file's own directory, never from the working
// directory, where an agent can write.
func (r *reader) beside(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.file), path)
}

func (m mapping) remoteAddress() (string, error) {
	address := m.text("remote")
	if socket, ok := strings.CutPrefix(address, "unix:"); ok && socket != "" {
		return "unix:" + m.beside(socket), nil
	}
	if _, err := parseURL(address); err != nil {
		return "", fmt.Errorf("%w, or be unix:PATH", err)
	}
	if !m.has("token_file") {
		return "", errors.New("an observer on TCP needs `token_file`")
	}
	return strings.TrimSuffix(address, "/"), nil
}

var errAddress = errors.New("the address must start with http:// or https:// and a fixed host, with no password or #fragment")

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, errAddress
	}
	isWeb := u.Scheme == "http" || u.Scheme == "https"
	if !isWeb || u.Hostname() == "" || u.User != nil || strings.Contains(text, "#") {
		return nil, errAddress
	}
	return u, nil
}

// isExposed reports whether requests to an address would cross a network in the clear.
func isExposed(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return !ip.IsLoopback() && u.Hostname() != "localhost"
}

func (m mapping) duration(key string, otherwise time.Duration) time.Duration {
	if !m.has(key) {
		return otherwise
	}
	d, err := time.ParseDuration(strings.ReplaceAll(m.text(key), " ", ""))
	if err != nil || d <= 0 || d > maxWait {
		m.reject(key, "write a time with its unit, such as 500ms or 10s, of at most 2m")
	}
	return d
}

func (m mapping) size(key string, otherwise int64) int64 {
	if !m.has(key) {
		return otherwise
	}
	digits := m.text(key)
	shift := 0
	for i, unit := range []string{"KiB", "MiB", "GiB"} {
		if before, ok := strings.CutSuffix(digits, unit); ok {
			digits = strings.TrimSpace(before)
			shift = 10 * (i + 1)
			break
		}
	}
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || n <= 0 {
		m.reject(key, "write a whole number of bytes, KiB, MiB or GiB, such as 64KiB")
	}
	return n << shift
}
