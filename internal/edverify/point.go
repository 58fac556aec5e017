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
	sum, difference := &q.sum, &q.difference
	zPlusC, zMinusC := &g, &f
	if negated { // negating x swaps y+x with y−x, and changes the sign of c
		sum, difference = difference, sum
		zPlusC, zMinusC = zMinusC, zPlusC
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
// ok is false if the inverse of z was wrong.
func (v *point) encode() (encoded [32]byte, ok bool) {
	var x, y, product, one field.Element
	inverse := invert(&v.z)
	x.Multiply(&v.x, &inverse)
	y.Multiply(&v.y, &inverse)
	copy(encoded[:], y.Bytes())
	encoded[31] |= byte(x.IsNegative() << 7)
	product.Multiply(&v.z, &inverse)
	return encoded, product.Equal(one.One()) == 1
}

// prime is the field's order, 2^255 − 19.
var prime = sync.OnceValue(func() *big.Int {
	p := big.NewInt(1)
	p.Lsh(p, 255)
	return p.Sub(p, big.NewInt(19))
})

// invert returns 1/z by Euclid's algorithm, in half the time of the constant-time [field.Element.Invert].
func invert(z *field.Element) (inverse field.Element) {
	var n big.Int
	bytes := z.Bytes()
	slices.Reverse(bytes) // package field is little-endian, and package big is big-endian
	n.SetBytes(bytes)
	n.ModInverse(&n, prime())
	n.FillBytes(bytes)
	slices.Reverse(bytes)
	_, _ = inverse.SetBytes(bytes) // the length is right
	return inverse
}
