package edverify

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"filippo.io/edwards25519"

	"github.com/tallystick-project/tallystick/internal/testkit"
)

// A subject is the key [secret]B + torsion with its table, outside the budget.
type subject struct {
	key    *Key
	table  *table
	secret *edwards25519.Scalar
}

func newSubject(public []byte, secret *edwards25519.Scalar) subject {
	key := NewKey([32]byte(public))
	return subject{key, key.newTable(), secret}
}

// agree returns the verdict, which must be that of crypto/ed25519.
func (s subject) agree(t *testing.T, message, signature []byte) bool {
	t.Helper()
	want := ed25519.Verify(s.key.public[:], message, signature)
	if got := s.key.verify(s.table, message, signature); got != want {
		t.Fatalf("got %v, want %v\nkey %x\nmessage %x\nsignature %x", got, want, s.key.public, message, signature)
	}
	return want
}

// sign returns (r, nonce + k·secret), which is right but for any torsion in r and the key.
func (s subject) sign(message, r []byte, nonce *edwards25519.Scalar) []byte {
	k := hashToScalar(slices.Concat(r, s.key.public[:], message))
	return slices.Concat(r, k.MultiplyAdd(k, s.secret, nonce).Bytes())
}

func hashToScalar(data []byte) *edwards25519.Scalar {
	digest := sha512.Sum512(data)
	return testkit.Must(edwards25519.NewScalar().SetUniformBytes(digest[:]))
}

func mixed(s *edwards25519.Scalar, torsion *edwards25519.Point) []byte {
	p := new(edwards25519.Point).ScalarBaseMult(s)
	return p.Add(p, torsion).Bytes()
}

// smallOrder returns the eight points of small order, the identity first.
func smallOrder() []*edwards25519.Point {
	generator := testkit.Must(new(edwards25519.Point).SetBytes(testkit.Must(hex.DecodeString("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"))))
	points := []*edwards25519.Point{edwards25519.NewIdentityPoint()}
	for i := range 7 {
		points = append(points, new(edwards25519.Point).Add(points[i], generator))
	}
	return points
}

// respellings returns the non-canonical encodings of a point: y + p, and a sign on x = 0.
func respellings(p *edwards25519.Point) (found [][]byte) {
	y := p.Bytes()
	y[31] &= 0x7f
	for _, candidate := range []*big.Int{fromLittle(y), new(big.Int).Add(fromLittle(y), prime())} {
		for _, sign := range []byte{0, 0x80} {
			encoded := toLittle(candidate)
			encoded[31] |= sign
			if q, err := new(edwards25519.Point).SetBytes(encoded); err == nil && q.Equal(p) == 1 && !bytes.Equal(encoded, p.Bytes()) {
				found = append(found, encoded)
			}
		}
	}
	return found
}

func fromLittle(b []byte) *big.Int {
	b = slices.Clone(b)
	slices.Reverse(b)
	return new(big.Int).SetBytes(b)
}

func toLittle(n *big.Int) []byte {
	b := n.FillBytes(make([]byte, 32))
	slices.Reverse(b)
	return b
}

func order() *big.Int {
	n, _ := new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
	return n
}

// subjects are an honest key, seven of mixed order, and every spelling of those of small order.
var subjects = sync.OnceValue(func() (all []subject) {
	secret := hashToScalar([]byte("secret"))
	for _, torsion := range smallOrder() {
		all = append(all, newSubject(mixed(secret, torsion), secret))
	}
	for _, torsion := range smallOrder() {
		for _, public := range append(respellings(torsion), torsion.Bytes()) {
			all = append(all, newSubject(public, edwards25519.NewScalar()))
		}
	}
	return all
})

// A cofactored check would accept all eight torsions of R; the cofactorless one accepts one in eight.
func TestSmallAndMixedOrder(t *testing.T) {
	if len(subjects()) != 8+8+6 {
		t.Fatalf("%d subjects", len(subjects()))
	}
	for _, s := range subjects() {
		verdicts := map[bool]int{}
		for i := range 6 {
			message := []byte{byte(i)}
			for _, torsion := range smallOrder() {
				for _, nonce := range []*edwards25519.Scalar{edwards25519.NewScalar(), hashToScalar(message)} {
					verdicts[s.agree(t, message, s.sign(message, mixed(nonce, torsion), nonce))]++
				}
			}
		}
		if verdicts[true] == 0 || verdicts[false] < verdicts[true] {
			t.Errorf("key %x: the cases do not straddle the rule: %v", s.key.public, verdicts)
		}
	}
}

func TestNonCanonicalRIsRefused(t *testing.T) {
	for _, s := range subjects() {
		for _, torsion := range smallOrder() {
			for _, r := range respellings(torsion) {
				for i := range 8 {
					if message := []byte{byte(i)}; s.agree(t, message, s.sign(message, r, edwards25519.NewScalar())) {
						t.Errorf("accepted R = %x", r)
					}
				}
			}
		}
	}
}

func honest(t *testing.T) (s subject, message, signature []byte) {
	s, message = subjects()[0], []byte("a message")
	nonce := hashToScalar(message)
	signature = s.sign(message, mixed(nonce, edwards25519.NewIdentityPoint()), nonce)
	if !s.agree(t, message, signature) {
		t.Fatal("refused an honest signature")
	}
	return s, message, signature
}

func TestNonCanonicalSIsRefused(t *testing.T) {
	s, message, signature := honest(t)
	for n := fromLittle(signature[32:]); n.Add(n, order()).BitLen() <= 256; {
		if s.agree(t, message, slices.Concat(signature[:32], toLittle(n))) {
			t.Errorf("accepted S = %x", n)
		}
	}
}

func TestEveryBitFlipAndLengthIsRefused(t *testing.T) {
	s, message, signature := honest(t)
	for _, data := range [][]byte{message, signature} {
		for bit := range 8 * len(data) {
			data[bit/8] ^= 1 << (bit % 8)
			if s.agree(t, message, signature) {
				t.Errorf("accepted with bit %d of %x flipped", bit, data)
			}
			data[bit/8] ^= 1 << (bit % 8)
		}
	}
	for length := range 67 {
		if s.agree(t, message, append(signature, 0, 0)[:length]) != (length == 64) {
			t.Errorf("wrong verdict on %d bytes", length)
		}
	}
}

// A hash cannot be steered to the edges of a digit, so this drives the table directly.
func TestEveryDigitAtEveryPlace(t *testing.T) {
	s := subjects()[1] // of mixed order, where a multiple of L does not vanish
	minusA := testkit.Must(new(edwards25519.Point).SetBytes(s.key.public[:]))
	minusA.Negate(minusA)
	scalars := []*big.Int{new(big.Int).Sub(order(), big.NewInt(1)), new(big.Int).Lsh(big.NewInt(1), 252)}
	for window := range int64(1 << width) {
		repeated := new(big.Int)
		for range digits {
			repeated.Lsh(repeated, width).Add(repeated, big.NewInt(window))
		}
		scalars = append(scalars, repeated.Mod(repeated, scalars[1]))
	}
	for _, n := range scalars {
		scalar := testkit.Must(edwards25519.NewScalar().SetCanonicalBytes(toLittle(n)))
		var sum point
		sum.y.One()
		sum.z.One()
		sum.addMultiple(s.table, scalar)
		want := new(edwards25519.Point).ScalarMult(scalar, minusA).Bytes()
		if got, ok := sum.encode(); !ok || !bytes.Equal(got[:], want) {
			t.Fatalf("[%x]P = %x, want %x", n, got, want)
		}
	}
}

func TestEncodeRefusesAWrongInverse(t *testing.T) {
	if _, ok := new(point).encode(); ok {
		t.Error("encoded a point whose Z is zero")
	}
}

func TestAgreesOnRandomKeys(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for range 10 {
		public, private, err := ed25519.GenerateKey(random)
		testkit.Check(t, err)
		s := newSubject(public, nil)
		for length := range 100 {
			message := make([]byte, 5*length)
			testkit.Must(random.Read(message))
			signature := ed25519.Sign(private, message)
			if !s.agree(t, message, signature) || s.agree(t, append(message, 0), signature) {
				t.Fatalf("wrong verdict under key %x", public)
			}
		}
	}
}

// FuzzAgreesWithStandardLibrary damages a signature that is right but for torsion, since random bytes are never valid.
func FuzzAgreesWithStandardLibrary(f *testing.F) {
	for i := range byte(24) {
		f.Add(i, i/3, []byte{i}, []byte{})
		f.Add(i, byte(0), []byte{}, append(make([]byte, 63), i<<3))
	}
	f.Fuzz(func(t *testing.T, key, torsion byte, message, damage []byte) {
		s, nonce := subjects()[int(key)%len(subjects())], hashToScalar(message)
		signature := s.sign(message, mixed(nonce, smallOrder()[torsion%8]), nonce)
		for i, b := range damage {
			signature[i%64] ^= b
		}
		s.agree(t, message, signature)
		s.agree(t, message, damage)
	})
}

// signed returns a key and n different signed messages of an authorization's size.
func signed(seed byte, n int) (public [32]byte, messages, signatures [][]byte) {
	private := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	for i := range n {
		messages = append(messages, fmt.Appendf(nil, "%600d", i))
		signatures = append(signatures, ed25519.Sign(private, messages[i]))
	}
	return [32]byte(private[32:]), messages, signatures
}

func awaitNoTables(t testing.TB) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); liveTables.Load() != 0; time.Sleep(time.Millisecond) {
		if runtime.GC(); time.Now().After(deadline) {
			t.Fatalf("%d tables outlive their keys", liveTables.Load())
		}
	}
}

func TestOnlyABusyKeyGetsATable(t *testing.T) {
	awaitNoTables(t)
	public, messages, signatures := signed(1, 2)
	key := NewKey(public)
	for range busyAfter - 1 {
		if !key.Verify(messages[0], signatures[0]) || key.Verify(messages[0], signatures[1]) {
			t.Fatal("wrong verdict")
		}
	}
	if key.table.Load() != nil {
		t.Fatal("built a table early")
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range busyAfter {
				if !key.Verify(messages[0], signatures[0]) || key.Verify(messages[0], signatures[1]) {
					t.Error("wrong verdict while the table is built")
				}
			}
		})
	}
	group.Wait()
	if key.table.Load() == nil {
		t.Fatal("a busy key has no table")
	}
}

func TestTablesAreBoundedAndGivenBack(t *testing.T) {
	awaitNoTables(t)
	public, messages, signatures := signed(1, 1)
	earlier := make([]*Key, maxTables)
	for i := range earlier {
		earlier[i] = NewKey(public)
		earlier[i].acquireTable()
	}
	late := NewKey(public)
	getsTable := func() bool {
		for range busyAfter {
			if !late.Verify(messages[0], signatures[0]) {
				t.Fatal("refused a good signature")
			}
		}
		return late.table.Load() != nil
	}
	if getsTable() {
		t.Error("built a table past the bound")
	}
	runtime.KeepAlive(earlier)
	awaitNoTables(t)
	if !getsTable() {
		t.Error("no table although there is room again")
	}
}

func BenchmarkVerify(b *testing.B) {
	run := func(name string, keys int, verifier func(public [32]byte) func(message, signature []byte) bool) {
		b.Run(name, func(b *testing.B) {
			awaitNoTables(b)
			var checks []func(i int) bool
			for seed := range keys {
				public, messages, signatures := signed(byte(seed), 2048/keys)
				verify := verifier(public)
				for range busyAfter { // BenchmarkNewTable has the cost of getting here
					verify(messages[0], signatures[0])
				}
				checks = append(checks, func(i int) bool { return verify(messages[i%len(messages)], signatures[i%len(messages)]) })
			}
			for i := 0; b.Loop(); i++ {
				if !checks[i%keys](i / keys) {
					b.Fatal("refused")
				}
			}
			testkit.ReportV(b)
		})
	}
	run("crypto-ed25519", 2, func(public [32]byte) func(message, signature []byte) bool {
		return func(message, signature []byte) bool { return ed25519.Verify(public[:], message, signature) }
	})
	ours := func(public [32]byte) func(message, signature []byte) bool { return NewKey(public).Verify }
	run("2-keys", 2, ours)
	run("16-keys", 16, ours)
}

func BenchmarkNewTable(b *testing.B) {
	for b.Loop() {
		newTable(edwards25519.NewGeneratorPoint())
	}
	testkit.ReportV(b)
}
