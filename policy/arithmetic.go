package policy

import (
	"math"
	"math/big"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/tallystick-project/tallystick/jcs"
)

// arithmetic gives the exact operation for each of CEL's operators.
var arithmetic = map[string]func(z, x, y *big.Rat) *big.Rat{
	operators.Add:      (*big.Rat).Add,
	operators.Subtract: (*big.Rat).Sub,
	operators.Multiply: (*big.Rat).Mul,
	operators.Divide:   (*big.Rat).Quo,
}

// smallestNormal is the least double that keeps 15 digits.
const smallestNormal = 0x1p-1022

// calculate takes numbers as the decimals that JSON spells, so that whole and
// fractional ones mix, and 100.10 - 0.20 is 99.90. In binary floating point it
// is not, and an honest payment would be contradicted.
//
// From numbers that doubles keep, a fractional result is the nearest double,
// as a tool would report it. From any other number the result is not rounded.
func calculate(operator string, a, b ref.Val) ref.Val {
	if !isNumber(a) || !isNumber(b) { // strings, lists, times and durations
		if adder, ok := a.(traits.Adder); ok && operator == operators.Add {
			return adder.Add(b)
		}
		if subtractor, ok := a.(traits.Subtractor); ok && operator == operators.Subtract {
			return subtractor.Subtract(b)
		}
		return types.NoSuchOverloadErr()
	}
	x, y := rational(a), rational(b)
	if x == nil || y == nil {
		return errOutOfRange()
	}
	if operator == operators.Divide && y.Sign() == 0 {
		return types.NewErr("division by zero")
	}
	apply := arithmetic[operator]
	result := apply(new(big.Rat), x, y)
	if exceedsDouble(a) || exceedsDouble(b) || (result.IsInt() && result.Num().IsInt64()) {
		return unrounded(result)
	}
	nearest, _ := result.Float64()
	if math.Abs(nearest) > jcs.MaxInteger {
		return errTooLarge()
	}
	if math.Abs(nearest) < smallestNormal {
		return unrounded(result)
	}
	return types.Double(nearest)
}

func errTooLarge() ref.Val {
	return types.NewErr("the result of a calculation is too large to be exact")
}

// unrounded never gives a Double, so that later calculations do not round the result either.
func unrounded(result *big.Rat) ref.Val {
	if result.IsInt() {
		if n, ok := machineInteger(result.Num()); ok {
			return n
		}
	}
	if bitLength(result) > maxBits {
		return errTooLarge()
	}
	return &exactNumber{rat: result}
}

func negate(v ref.Val) ref.Val {
	if exceedsDouble(v) {
		value := rational(v)
		if value == nil {
			return errOutOfRange()
		}
		return unrounded(new(big.Rat).Neg(value))
	}
	if negater, ok := v.(traits.Negater); ok && v.Type() != types.BoolType {
		return negater.Negate()
	}
	return types.NoSuchOverloadErr()
}

// remainder is %. CEL's own needs two Ints or two Uints, and a large id may be neither.
func remainder(a, b ref.Val) ref.Val {
	if !isNumber(a) || !isNumber(b) {
		return types.NoSuchOverloadErr()
	}
	if !exceedsDouble(a) && !exceedsDouble(b) {
		if modder, ok := a.(traits.Modder); ok {
			return modder.Modulo(b)
		}
		return types.NoSuchOverloadErr()
	}
	x, y := rational(a), rational(b)
	if x == nil || y == nil {
		return errOutOfRange()
	}
	if !x.IsInt() || !y.IsInt() {
		return types.NoSuchOverloadErr()
	}
	if y.Sign() == 0 {
		return types.NewErr("modulus by zero")
	}
	result := new(big.Int).Rem(x.Num(), y.Num())
	return unrounded(new(big.Rat).SetInt(result))
}
