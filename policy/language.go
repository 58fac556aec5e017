package policy

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/env"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"

	"github.com/tallystick-project/tallystick/jcs"
)

// language is standard CEL, with JSON's one kind of number and a few helpers.
func language() []cel.EnvOption {
	text := cel.StringType
	object := cel.MapType(cel.StringType, cel.DynType)
	oneText := []*cel.Type{text}
	twoTexts := []*cel.Type{text, text}
	twoOfAny := []*cel.Type{cel.DynType, cel.DynType}

	hashText := onText(func(s string) string { return jcs.Sum([]byte(s)).Hex() })
	hashBytes := cel.UnaryBinding(func(v ref.Val) ref.Val { return types.String(jcs.Sum(v.(types.Bytes)).Hex()) })
	isWithin := onTexts(func(name, dir string) ref.Val {
		inside, err := within(name, dir)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.Bool(inside)
	})
	split := onTexts(func(s, separator string) ref.Val {
		// A list that is cut short here is past the cost limit anyway.
		return types.NewStringList(types.DefaultTypeAdapter, strings.SplitN(s, separator, costLimit+1))
	})
	options := []cel.EnvOption{
		cel.Variable("tool", text),
		cel.Variable("args", object),
		cel.Variable("declaration", object),
		cel.Variable("observation", object),
		ext.Encoders(ext.EncodersVersion(0)),
		cel.Function("sha256",
			cel.Overload("sha256_string", oneText, text, hashText),
			cel.Overload("sha256_bytes", []*cel.Type{cel.BytesType}, text, hashBytes)),
		cel.Function("cleanPath", cel.Overload("clean_path", oneText, text, onText(cleanPath))),
		cel.Function("within", cel.Overload("within", twoTexts, cel.BoolType, isWithin)),
		cel.Function("lower", cel.MemberOverload("lower", oneText, text, onText(strings.ToLower))),
		cel.Function("trim", cel.MemberOverload("trim", oneText, text, onText(strings.TrimSpace))),
		cel.Function("split", cel.MemberOverload("split", twoTexts, cel.ListType(text), split)),
	}

	// Our arithmetic takes the place of the standard library's.
	standard := &env.LibrarySubset{}
	for _, operator := range slices.Sorted(maps.Keys(arithmetic)) {
		standard.ExcludeFunctions = append(standard.ExcludeFunctions, &env.Function{Name: operator})
		binding := cel.BinaryBinding(func(a, b ref.Val) ref.Val { return calculate(operator, a, b) })
		options = append(options, cel.Function(operator, cel.Overload("json"+operator, twoOfAny, cel.DynType, binding)))
	}
	return append([]cel.EnvOption{cel.StdLib(cel.StdLibSubset(standard))}, options...)
}

// onText and onTexts bind Go functions of strings. Their type assertions hold,
// because CEL checks the types of arguments before it calls a binding.
func onText(f func(string) string) cel.OverloadOpt {
	return cel.UnaryBinding(func(v ref.Val) ref.Val { return types.String(f(string(v.(types.String)))) })
}

func onTexts(f func(a, b string) ref.Val) cel.OverloadOpt {
	return cel.BinaryBinding(func(a, b ref.Val) ref.Val { return f(string(a.(types.String)), string(b.(types.String))) })
}

// arithmetic gives the exact operation for each of CEL's operators.
var arithmetic = map[string]func(z, x, y *big.Rat) *big.Rat{
	operators.Add:      (*big.Rat).Add,
	operators.Subtract: (*big.Rat).Sub,
	operators.Multiply: (*big.Rat).Mul,
	operators.Divide:   (*big.Rat).Quo,
}

// calculate takes numbers as the decimals that JSON spells, so that whole and
// fractional ones mix, and 100.10 - 0.20 is 99.90. In binary floating point it
// is not, and an honest payment would be contradicted.
func calculate(operator string, a, b ref.Val) ref.Val {
	x, y := decimal(a), decimal(b)
	if x == nil || y == nil { // strings, lists, times and durations
		if adder, ok := a.(traits.Adder); ok && operator == operators.Add {
			return adder.Add(b)
		}
		if subtractor, ok := a.(traits.Subtractor); ok && operator == operators.Subtract {
			return subtractor.Subtract(b)
		}
		return types.NoSuchOverloadErr()
	}
	if operator == operators.Divide && y.Sign() == 0 {
		return types.NewErr("division by zero")
	}
	apply := arithmetic[operator]
	result := apply(x, x, y)
	if result.IsInt() && result.Num().IsInt64() {
		return types.Int(result.Num().Int64())
	}
	nearest, _ := result.Float64()
	if math.Abs(nearest) > jcs.MaxInteger {
		return types.NewErr("the result of a calculation is too large to be exact")
	}
	return types.Double(nearest)
}

// decimal returns nil for anything but a finite number.
func decimal(v ref.Val) *big.Rat {
	switch v := v.(type) {
	case types.Int:
		return new(big.Rat).SetInt64(int64(v))
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(v))
	case types.Double:
		r, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(v), 'g', -1, 64))
		return r
	}
	return nil
}
