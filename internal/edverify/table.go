package edverify

import (
	"encoding/binary"

	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
)

const (
	width    = 10               // bits in a digit; each further bit doubles a table, to save 5% of the time
	maxDigit = 1 << (width - 1) // digits are signed
	digits   = 253/width + 1    // a scalar has 253 bits, which leaves room in the last digit for a carry
)

// A table holds [d·2^(width·i)]P at [i][d-1], in 1.6 MB.
type table [digits][maxDigit]addend

// An addend is an affine point as addition wants it: (y+x)/2, (y−x)/2 and d·x·y,
// where d is the curve constant. These are half the usual values, which spares doubling Z.
type addend struct{ sum, difference, product field.Element }

func newTable(p *edwards25519.Point) *table {
	var one, half, d field.Element
	one.One()
	half.Invert(half.Add(&one, &one))
	d.Invert(d.Mult32(&one, 121666))
	d.Negate(d.Mult32(&d, 121665)) // −121665/121666

	t := new(table)
	var unit, multiple edwards25519.Point
	unit.Set(p)
	var points [maxDigit]point
	var before [maxDigit]field.Element // the product of the Zs before each point
	for i := range t {
		multiple.Set(edwards25519.NewIdentityPoint())
		all := one
		for j := range points {
			x, y, z, xy := multiple.Add(&multiple, &unit).ExtendedCoordinates()
			points[j], before[j] = point{*x, *y, *z, *xy}, all
			all.Multiply(&all, z)
		}
		unit.Double(&multiple)

		// One inversion serves the whole row.
		all.Invert(&all)
		for j := maxDigit - 1; j >= 0; j-- {
			p, a := &points[j], &t[i][j]
			var inverse field.Element
			inverse.Multiply(&all, &before[j])
			all.Multiply(&all, &p.z)
			a.product.Multiply(a.product.Multiply(&p.t, &inverse), &d)
			inverse.Multiply(&inverse, &half)
			a.sum.Multiply(a.sum.Add(&p.y, &p.x), &inverse)
			a.difference.Multiply(a.difference.Subtract(&p.y, &p.x), &inverse)
		}
	}
	return t
}

// signedDigits returns digits in (−maxDigit, maxDigit] with s = Σ d[i]·2^(width·i).
func signedDigits(s *edwards25519.Scalar) (d [digits]int) {
	var padded [36]byte
	copy(padded[:], s.Bytes())
	carry := 0
	for i := range d {
		bit := i * width
		window := int(binary.LittleEndian.Uint32(padded[bit/8:])>>(bit%8)&(1<<width-1)) + carry
		carry = (window + maxDigit - 1) >> width
		d[i] = window - carry<<width
	}
	return d
}

// addMultiple adds [s]P to v, given the table of P.
func (v *point) addMultiple(t *table, s *edwards25519.Scalar) {
	// Fetching every addend before using any lets the cache misses overlap.
	var addends [digits]addend
	signed := signedDigits(s)
	for i, d := range signed {
		addends[i] = t[i][max(d, -d, 1)-1]
	}
	for i, d := range signed {
		if d != 0 {
			v.add(&addends[i], d < 0)
		}
	}
}
