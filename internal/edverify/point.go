package edverify

import (
	"math/big"
	"slices"
	"sync"

	"filippo.io/edwards25519/field"
)

// A point is in extended coordinates: it is (x/z, y/z), and t = xy/z.
type point struct{ x, y, z, t field.Element }

// add adds q, or its negation, which has x negated. The letters are the paper's.
func (v *point) add(q *addend, negated bool) {
	var a, b, c, e, f, g, h field.Element
	sum, difference, zPlusC, zMinusC := &q.sum, &q.difference, &g, &f
	if negated {
		sum, difference, zPlusC, zMinusC = difference, sum, zMinusC, zPlusC
	}
	a.Subtract(&v.y, &v.x)
	b.Add(&v.y, &v.x)
	c.Multiply(&v.t, &q.product)
	a.Multiply(&a, difference)
	b.Multiply(&b, sum)
	zPlusC.Add(&v.z, &c)
	zMinusC.Subtract(&v.z, &c)
	e.Subtract(&b, &a)
	h.Add(&b, &a)
	v.z.Multiply(&f, &g)
	v.x.Multiply(&e, &f)
	v.y.Multiply(&g, &h)
	v.t.Multiply(&e, &h)
}

// encode returns the canonical encoding: y, with the low bit of x on top.
func (v *point) encode() (encoded [32]byte, ok bool) {
	var x, y, one field.Element
	inverse := invert(&v.z)
	copy(encoded[:], y.Multiply(&v.y, &inverse).Bytes())
	encoded[31] |= byte(x.Multiply(&v.x, &inverse).IsNegative() << 7)
	return encoded, x.Multiply(&v.z, &inverse).Equal(one.One()) == 1
}

var prime = sync.OnceValue(func() *big.Int {
	p := big.NewInt(1)
	return p.Sub(p.Lsh(p, 255), big.NewInt(19))
})

// invert returns 1/z by Euclid's algorithm, in half the time of the constant-time [field.Element.Invert].
func invert(z *field.Element) (inverse field.Element) {
	var n big.Int
	bytes := z.Bytes()
	slices.Reverse(bytes)
	n.ModInverse(n.SetBytes(bytes), prime())
	slices.Reverse(n.FillBytes(bytes))
	_, _ = inverse.SetBytes(bytes) // the length is right
	return inverse
}
