package policy

import (
	"math"
	"math/big"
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
	text, object := cel.StringType, cel.MapType(cel.StringType, cel.DynType)
	one, two := []*cel.Type{text}, []*cel.Type{text, text}
	options := []cel.EnvOption{
		cel.Variable("tool", text), cel.Variable("args", object),
		cel.Variable("declaration", object), cel.Variable("observation", object),
		ext.Encoders(ext.EncodersVersion(0)),
		cel.Function("sha256",
			cel.Overload("sha256_string", one, text, onText(func(s string) string { return jcs.Sum([]byte(s)).Hex() })),
			cel.Overload("sha256_bytes", []*cel.Type{cel.BytesType}, text,
				cel.UnaryBinding(func(v ref.Val) ref.Val { return types.String(jcs.Sum(v.(types.Bytes)).Hex()) }))),
		cel.Function("cleanPath", cel.Overload("clean_path", one, text, onText(cleanPath))),
		cel.Function("within", cel.Overload("within", two, cel.BoolType, onTexts(func(name, dir string) ref.Val {
			inside, err := within(name, dir)
			if err != nil {
				return types.WrapErr(err)
			}
			return types.Bool(inside)
		}))),
		cel.Function("lower", cel.MemberOverload("lower", one, text, onText(strings.ToLower))),
		cel.Function("trim", cel.MemberOverload("trim", one, text, onText(strings.TrimSpace))),
		cel.Function("split", cel.MemberOverload("split", two, cel.ListType(text), onTexts(func(s, separator string) ref.Val {
			// A list that is cut short here is past the cost limit anyway.
			return types.NewStringList(types.DefaultTypeAdapter, strings.SplitN(s, separator, costLimit+1))
		}))),
	}
	standard := &env.LibrarySubset{}
	for _, name := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide} {
		standard.ExcludeFunctions = append(standard.ExcludeFunctions, &env.Function{Name: name})
		options = append(options, cel.Function(name, cel.Overload("json"+name, []*cel.Type{cel.DynType, cel.DynType}, cel.DynType,
			cel.BinaryBinding(func(a, b ref.Val) ref.Val { return calculate(name, a, b) }))))
	}
	return append([]cel.EnvOption{cel.StdLib(cel.StdLibSubset(standard))}, options...)
}

// CEL checks the types of arguments before it calls a binding.
func onText(f func(string) string) cel.OverloadOpt {
	return cel.UnaryBinding(func(v ref.Val) ref.Val { return types.String(f(string(v.(types.String)))) })
}

func onTexts(f func(a, b string) ref.Val) cel.OverloadOpt {
	return cel.BinaryBinding(func(a, b ref.Val) ref.Val { return f(string(a.(types.String)), string(b.(types.String))) })
}

func arithmetic(operator string) (apply func(z, x, y *big.Rat) *big.Rat, ok bool) {
	switch operator {
	case operators.Add:
		return (*big.Rat).Add, true
	case operators.Subtract:
		return (*big.Rat).Sub, true
	case operators.Multiply:
		return (*big.Rat).Mul, true
	case operators.Divide:
		return (*big.Rat).Quo, true
	}
	return nil, false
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
	apply, _ := arithmetic(operator)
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
