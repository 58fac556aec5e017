package policy

import (
	"errors"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A step of an expression costs 1, and so does reading bytesPerStep bytes. The
// limit thus allows some twenty passes over the largest arguments.
const (
	costLimit    = 5_000_000
	bytesPerStep = 64
	regexpFactor = 8  // how much slower a pattern reads than a plain search
	decimalCost  = 20 // of arithmetic on fractions
	bitsPerStep  = 8  // of an exactNumber
)

var errCost = errors.New("the expression is past the cost limit of 5,000,000 steps")

// prices replaces CEL's own, under which one pass over large arguments would
// cost as much as a runaway loop.
type prices struct{}

func (prices) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	cost := uint64(1)
	for _, arg := range args {
		cost += exactCost(arg)
	}
	switch function {
	case operators.Equals, operators.NotEquals, overloads.StartsWith, overloads.EndsWith:
		cost += min(weight(args[0]), weight(args[1]))
	case operators.In:
		if list, ok := args[1].(traits.Lister); ok {
			cost += count(list) * (1 + exactCost(args[0]))
		}
		if literal, ok := args[1].(*sortedMap); ok {
			cost += count(literal) * exactCost(args[0])
		}
		cost += weight(args[0])
	case overloads.Matches:
		cost += weight(args[0]) * regexpFactor
	case "split":
		cost += weight(args[0]) + weight(result)
	default:
		for _, arg := range args {
			switch arg.(type) {
			case types.String, types.Bytes:
				cost += weight(arg)
			case types.Double:
				cost += decimalCost
			}
		}
	}
	return &cost
}

// exactCost is what it costs to compare or calculate with an exactNumber, and 0 for any other value.
func exactCost(v ref.Val) uint64 {
	n, ok := v.(*exactNumber)
	if !ok {
		return 0
	}
	value := n.value()
	if value == nil {
		return decimalCost
	}
	return decimalCost + uint64(bitLength(value)/bitsPerStep)
}

// weight is the cost of reading all of a value.
func weight(v ref.Val) uint64 {
	bytes := 0
	switch v := v.(type) {
	case types.String:
		bytes = len(v)
	case types.Bytes:
		bytes = len(v)
	case *object:
		bytes = v.json.Len()
	case *array:
		bytes = v.json.Len()
	case traits.Sizer:
		return count(v)
	}
	return uint64(bytes / bytesPerStep)
}

func count(v traits.Sizer) uint64 {
	n, _ := v.Size().(types.Int)
	return uint64(n)
}
