package policy

import (
	"cmp"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// A mapLiteral is the step that builds a map such as {"a": 1}. CEL's own gives
// a Go map, which iterates in another order each time. No other step makes a map.
type mapLiteral struct {
	interpreter.InterpretableConstructor
}

func (m mapLiteral) Eval(variables interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(variables, m.Exec)
}

func (m mapLiteral) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	built := m.InterpretableConstructor.Exec(frame)
	entries, ok := built.(traits.Mapper)
	if !ok {
		return built // an error
	}
	keys := make([]ref.Val, 0, count(entries))
	for unordered := entries.Iterator(); unordered.HasNext() == types.True; {
		key := unordered.Next()
		if keyRank(key) == 0 {
			return types.NewErr("a map's key must be a string, a bool, a 64-bit whole number, or a number that a double keeps")
		}
		keys = append(keys, key)
	}
	return &sortedMap{Mapper: entries, keys: keys}
}

// keyRank orders keys of different types. It is 0 for a value that cannot be a key.
func keyRank(key ref.Val) int {
	switch key.(type) {
	case types.Bool:
		return 1
	case types.Int:
		return 2
	case types.Uint:
		return 3
	case types.Double:
		return 4
	case types.String:
		return 5
	}
	return 0
}

// A sortedMap iterates in the order of its keys, as an object does.
type sortedMap struct {
	traits.Mapper
	keys   []ref.Val
	sorted bool
}

func (m *sortedMap) Iterator() traits.Iterator {
	if !m.sorted {
		slices.SortFunc(m.keys, compareKeys)
		m.sorted = true
	}
	return types.NewRefValList(types.DefaultTypeAdapter, m.keys).Iterator()
}

func compareKeys(a, b ref.Val) int {
	if byType := cmp.Compare(keyRank(a), keyRank(b)); byType != 0 {
		return byType
	}
	sign, _ := compare(a, b).(types.Int)
	return int(sign)
}

func (m *sortedMap) Contains(key ref.Val) ref.Val {
	if isExact(key) { // a Go map cannot look it up
		return contains(key, types.NewRefValList(types.DefaultTypeAdapter, m.keys))
	}
	return m.Mapper.Contains(key)
}

func (m *sortedMap) Equal(other ref.Val) ref.Val { return equal(m, other) }
