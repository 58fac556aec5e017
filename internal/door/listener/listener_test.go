package listener

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

func TestAddresses(t *testing.T) {
	for text, want := range map[string]address{
		"7580":           {"tcp", "127.0.0.1:7580", true},
		":7580":          {"tcp", "127.0.0.1:7580", true},
		"LocalHost:7580": {"tcp", "127.0.0.1:7580", true},
		"[::1]:7580":     {"tcp", "[::1]:7580", true},
		"unix:a.sock":    {"unix", "a.sock", true},
		"0.0.0.0:7580":   {"tcp", "0.0.0.0:7580", false},
		"[::]:7580":      {"tcp", "[::]:7580", false},
		"gate.test:443":  {"tcp", "gate.test:443", false},
	} {
		if got, err := parseAddress(text); got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestBadConfiguration(t *testing.T) {
	cert, _ := certificate(t)
	_, otherKey := certificate(t)
	for want, spoil := range map[string]func(*Config){
		"needs TLS":            func(c *Config) { c.Address = "0.0.0.0:0" },
		"want PORT":            func(c *Config) { c.Address = "http://localhost:0" },
		"at least 16":          func(c *Config) { c.Token = "" },
		"one word":             func(c *Config) { c.Token = "Bearer " + testToken },
		"cannot be negative":   func(c *Config) { c.MaxRequests = -1 },
		"in the billions":      func(c *Config) { c.MaxRequests = math.MaxInt },
		"both a certificate":   func(c *Config) { c.CertFile = cert },
		"does not match":       func(c *Config) { c.CertFile, c.KeyFile = cert, otherKey },
		"is not a host name":   func(c *Config) { c.Hosts = []string{"https://gate.test"} },
		`"*" is not an origin`: func(c *Config) { c.Origins = []string{"*"} },
		`t/" is not an origin`: func(c *Config) { c.Origins = []string{"https://app.test/"} },
	} {
		c := Config{Address: "0", Token: testToken}
		spoil(&c)
		if _, err := Listen(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an abandoned socket is recognized only on Unix")
	}
	t.Chdir(t.TempDir()) // a socket's path must be short
	abandoned, err := net.ListenUnix("unix", &net.UnixAddr{Name: "door"})
	testkit.Check(t, err)
	abandoned.SetUnlinkOnClose(false)
	testkit.Check(t, abandoned.Close())

	s := start(t, Config{Address: "unix:door"}, echo)
	s.send("GET", "/", nil, "Host", "any.test").want(t, 200, "")
	s.send("GET", "/", nil, "Authorization", "").want(t, 401, "unauthorized")

	testkit.Check(t, os.WriteFile("file", nil, 0o600))
	for _, taken := range []string{"unix:door", "unix:file"} {
		if _, err := Listen(Config{Address: taken, Token: testToken}); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("%s: %v", taken, err)
		}
	}
}

func TestTokenIsMadeOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	tokens := make([]string, 8)
	var starts sync.WaitGroup
	for i := range tokens {
		starts.Go(func() {
			var err error
			if tokens[i], err = EnsureToken(path); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	if len(slices.Compact(tokens)) != 1 {
		t.Errorf("tokens differ: %q", tokens)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the token is not private: %v, %v", info, err)
	}

	testkit.Check(t, os.WriteFile(path, []byte("\ufeff"+testToken+"\r\n"), 0o600))
	if token, err := EnsureToken(path); token != testToken {
		t.Errorf("as Windows saves it: %q, %v", token, err)
	}
}

func certificate(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testkit.Check(t, err)
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		testkit.Check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return save("CERTIFICATE", cert), save("PRIVATE KEY", key)
}

func (s *server) trust(certFile string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(testkit.ReadFile(s.t, certFile))
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
}
