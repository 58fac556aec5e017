package keyfile_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/tallystick-project/tallystick/internal/keyfile"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/trust"
)

// The key of RFC 8037.
const (
	rfcPublic = `{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}`
	rfcSeed   = "nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A"
)

const rfcPrivate = `{"kid":"rfc","identity":"8037","d":"` + rfcSeed + "\",\n" + `"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}`

var otherKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func tempFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(path, data, 0o600))
	return path
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func sample(name string) string {
	return string(testkit.Must(os.ReadFile(filepath.Join("testdata", name))))
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		private, public string
		encrypted       bool
	}{
		"jwk":               {rfcPrivate, rfcPublic, false},
		"pkcs8":             {sample("pkcs8.pem"), sample("public.pem"), false},
		"pkcs8 pbkdf2":      {sample("pkcs8-encrypted.pem"), sample("public.pem"), true},
		"pkcs8 scrypt":      {sample("pkcs8-scrypt.pem"), sample("public.pem"), true},
		"openssh":           {sample("openssh"), sample("openssh.pub"), false},
		"openssh encrypted": {sample("openssh-encrypted"), sample("openssh.pub"), true},
	} {
		for form, data := range testkit.SavedForms(c.private) {
			t.Run(name+" "+form, func(t *testing.T) {
				file := testkit.Must(keyfile.Read(tempFile(t, data)))
				half := testkit.Must(keyfile.Read(tempFile(t, testkit.SavedForms(c.public)[form])))
				if file.Encrypted != c.encrypted || !file.IsPrivate() || half.IsPrivate() {
					t.Errorf("got %+v and %+v", file, half)
				}
				signer := testkit.Must(trust.NewSigner("a", "", testkit.Must(file.Unlock([]byte("sesame")))))
				if !ed25519.Verify(half.PublicKey, []byte("m"), testkit.Must(signer.Sign([]byte("m")))) {
					t.Error("the two halves do not match")
				}
			})
		}
	}
	if file := testkit.Must(keyfile.Parse([]byte(rfcPrivate))); file.ID != "rfc" || file.Identity != "8037" {
		t.Errorf("got the names %q and %q", file.ID, file.Identity)
	}
}

func TestUnlockRefusals(t *testing.T) {
	for _, c := range []struct {
		file, passphrase string
		want             error
	}{
		{"pkcs8-encrypted.pem", "", keyfile.ErrNeedPassphrase},
		{"pkcs8-encrypted.pem", "Sesame", keyfile.ErrWrongPassphrase},
		{"openssh-encrypted", "", keyfile.ErrNeedPassphrase},
		{"openssh-encrypted", "Sesame", keyfile.ErrWrongPassphrase},
		{"openssh.pub", "", keyfile.ErrPublicOnly},
	} {
		if _, err := testkit.Must(keyfile.Parse([]byte(sample(c.file)))).Unlock([]byte(c.passphrase)); !errors.Is(err, c.want) {
			t.Errorf("%s with %q: got %v, want %v", c.file, c.passphrase, err, c.want)
		}
	}
}

func TestCiphertextOfABrokenLength(t *testing.T) {
	block, _ := pem.Decode([]byte(sample("pkcs8-encrypted.pem")))
	var info struct {
		Algorithm  asn1.RawValue
		Ciphertext []byte
	}
	testkit.Must(asn1.Unmarshal(block.Bytes, &info))
	info.Ciphertext = info.Ciphertext[1:]
	block.Bytes = testkit.Must(asn1.Marshal(info))
	_, err := testkit.Must(keyfile.Parse(pem.EncodeToMemory(block))).Unlock([]byte("sesame"))
	wantError(t, err, "damaged")
}

func TestKeyFileRefusalsNameTheCauseAndNotTheKey(t *testing.T) {
	pkcs8 := sample("pkcs8.pem")
	for _, c := range []struct{ data, want string }{
		{" \n", "empty"},
		{rfcSeed, "not a key file"},
		{rfcPrivate[:len(rfcPrivate)-1], "line 2: the JWK is not valid JSON"},
		{`{"keys":[` + rfcPrivate + `]}`, "JWK Set"},
		{strings.Replace(rfcPrivate, rfcSeed, rfcSeed+"=", 1), "d must be 43 characters"},
		{strings.Replace(rfcPrivate, rfcSeed, base64.RawURLEncoding.EncodeToString(otherKey.Seed()), 1), "public half does not belong"},
		{pkcs8[:len(pkcs8)-20], "cut off"},
		{strings.ReplaceAll(pkcs8, "\n", " "), "lost its line breaks"},
		{pkcs8 + sample("openssh"), "several PEM blocks"},
		{strings.ReplaceAll(pkcs8, "PRIVATE KEY", "CERTIFICATE"), "not an Ed25519 key"},
		{sample("p256.pem"), "must be Ed25519"},
		{sample("ecdsa.pub"), "must be Ed25519, not ecdsa-sha2-nistp256"},
		{sample("openssh.pub") + sample("ecdsa.pub"), "several keys"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := keyfile.Parse([]byte(c.data))
			wantError(t, err, c.want)
			if err != nil && (strings.Contains(err.Error(), rfcSeed[:8]) || strings.Contains(err.Error(), strings.Split(pkcs8, "\n")[1][24:32])) {
				t.Errorf("the error quotes the key: %v", err)
			}
		})
	}
	for _, pasted := range []string{pkcs8, rfcPrivate} {
		_, err := keyfile.Read(pasted)
		wantError(t, err, "in place of the name of its file")
	}
}

func FuzzParseKeyFile(f *testing.F) {
	f.Add([]byte(rfcPrivate))
	for _, name := range []string{"pkcs8.pem", "public.pem", "openssh", "openssh-encrypted", "openssh.pub"} {
		f.Add([]byte(sample(name)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := keyfile.Parse(data)
		if err != nil || file.Encrypted {
			return
		}
		testkit.Check(t, trust.CheckPublicKey(file.PublicKey))
		if file.IsPrivate() && !ed25519.Verify(file.PublicKey, data, testkit.Must(testkit.Must(trust.NewSigner("a", "", testkit.Must(file.Unlock(nil)))).Sign(data))) {
			t.Error("the two halves do not match")
		}
	})
}

func TestAgent(t *testing.T) {
	keyring := agent.NewKeyring()
	testkit.Check(t, keyring.Add(agent.AddedKey{PrivateKey: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}))
	testkit.Check(t, keyring.Add(agent.AddedKey{PrivateKey: otherKey}))
	socket := filepath.Join(t.TempDir(), "s")
	listener := testkit.Must(net.Listen("unix", socket))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, conn) // until the client hangs up
			conn.Close()
		}
	}()

	keys := testkit.Must(keyfile.AgentKeys(socket))
	if len(keys) != 1 {
		t.Fatalf("got %d keys, want only the Ed25519 one", len(keys))
	}
	signer := testkit.Must(trust.NewSigner("a", "", keys[0]))
	if !bytes.Equal(testkit.Must(signer.Sign([]byte("m"))), ed25519.Sign(otherKey, []byte("m"))) {
		t.Error("the agent's signature is not the key's")
	}
	testkit.Check(t, keyring.RemoveAll())
	_, err := signer.Sign([]byte("m"))
	wantError(t, err, `signing with key "a"`)
	listener.Close()
	_, err = keyfile.AgentKeys(socket)
	wantError(t, err, "reaching ssh-agent")
}

func TestPrintingHidesThePrivateKey(t *testing.T) {
	file := testkit.Must(keyfile.Parse([]byte(rfcPrivate)))
	key := testkit.Must(file.Unlock(nil)).(ed25519.PrivateKey)
	printed := fmt.Sprintf("%+v %+v", *testkit.Must(trust.NewSigner("a", "", key)), *file)
	for _, secret := range []string{strings.Trim(fmt.Sprintf("%d", key.Seed()), "[]"), rfcSeed} {
		if strings.Contains(printed, secret) {
			t.Errorf("printed %s", printed)
		}
	}
}
