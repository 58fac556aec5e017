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
	half.Add(&one, &one)
	half.Invert(&half)
	// d = −121665/121666
	d.Mult32(&one, 121666)
	d.Invert(&d)
	d.Mult32(&d, 121665)
	d.Negate(&d)

	t := new(table)
	var unit, multiple edwards25519.Point // unit is [2^(width·i)]P
	unit.Set(p)
	var points [maxDigit]point
	var before [maxDigit]field.Element // the product of the Zs before each point
	for i := range t {
		multiple.Set(edwards25519.NewIdentityPoint())
		all := one
		for j := range points {
			multiple.Add(&multiple, &unit)
			x, y, z, xy := multiple.ExtendedCoordinates()
			points[j] = point{x: *x, y: *y, z: *z, t: *xy}
			before[j] = all
			all.Multiply(&all, z)
		}
		unit.Double(&multiple)

		// One inversion serves the whole row: at each step, all is the inverse of
		// the product of the Zs up to and including point j.
		all.Invert(&all)
		for j := maxDigit - 1; j >= 0; j-- {
			q := &points[j]
			var inverse field.Element // of q.z
			inverse.Multiply(&all, &before[j])
			all.Multiply(&all, &q.z)

			entry := &t[i][j]
			entry.product.Multiply(&q.t, &inverse)
			entry.product.Multiply(&entry.product, &d)
			inverse.Multiply(&inverse, &half)
			entry.sum.Add(&q.y, &q.x)
			entry.sum.Multiply(&entry.sum, &inverse)
			entry.difference.Subtract(&q.y, &q.x)
			entry.difference.Multiply(&entry.difference, &inverse)
		}
	}
	return t
}

// signedDigits returns digits in (−maxDigit, maxDigit] with s = Σ d[i]·2^(width·i).
func signedDigits(s *edwards25519.Scalar) (d [digits]int) {
	var padded [36]byte // so that four bytes can be read at any digit
	copy(padded[:], s.Bytes())
	carry := 0
	for i := range d {
		bit := i * width
		word := binary.LittleEndian.Uint32(padded[bit/8:]) >> (bit % 8)
		window := int(word&(1<<width-1)) + carry
		carry = (window + maxDigit - 1) >> width // 1 if window > maxDigit
		d[i] = window - (carry << width)
	}
	return d
}

// addMultiple adds [s]P to v, given the table of P.
func (v *point) addMultiple(t *table, s *edwards25519.Scalar) {
	// Fetching every addend before using any lets the cache misses overlap.
	var addends [digits]addend
	signed := signedDigits(s)
	for i, d := range signed {
		magnitude := max(d, -d, 1) // what is fetched for a digit of 0 is not used
		addends[i] = t[i][magnitude-1]
	}
	for i, d := range signed {
		if d != 0 {
			v.add(&addends[i], d < 0)
		}
	}
}
