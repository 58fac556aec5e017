package policy

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/tallystick-project/tallystick/jcs"
)

// A scope gives CEL the variables of one call. Each part of the JSON is
// converted when it is first read, and once for all the rules.
type scope struct {
	call                           Call
	observed                       jcs.Value
	args, declaration, observation ref.Val

	checked   bool
	ambiguous error      // why no `when` can be trusted with these arguments
	when      *Predicate // the one being evaluated, if any
	misled    error      // it missed a name, but may not conclude that the call lacks it
	missed    []Miss
}

func newScope(c Call) *scope {
	for _, v := range []*jcs.Value{&c.Args, &c.Declaration} {
		if v.IsZero() || v.Kind() == jcs.KindNull {
			*v = jcs.Object()
		}
	}
	return &scope{call: c}
}

// meets evaluates a `when`. The server may ignore case in names, so an answer
// counts only if it would be the same for such a reader.
func (s *scope) meets(when *Predicate) (bool, error) {
	if when == nil {
		return true, nil
	}
	if !s.checked {
		s.checked, s.ambiguous = true, CheckTwins(s.call.Args, jcs.MaxDepth)
		if s.call.Args.Kind() != jcs.KindObject {
			s.ambiguous = errors.New("the arguments are not a JSON object")
		}
	}
	if s.ambiguous != nil {
		return false, s.ambiguous
	}
	s.when, s.misled = when, nil
	met, err := when.holds(s)
	if s.misled != nil && !errors.Is(err, errCost) {
		return false, s.misled
	}
	return met, err
}

func (s *scope) Parent() interpreter.Activation { return nil }

func (s *scope) ResolveName(name string) (any, bool) {
	switch name {
	case "tool":
		return types.String(s.call.Tool), true
	case "args":
		return s.once(&s.args, s.call.Args), true
	case "declaration":
		return s.once(&s.declaration, s.call.Declaration), true
	case "observation":
		return s.once(&s.observation, s.observed), true
	}
	return nil, false
}

func (s *scope) once(converted *ref.Val, v jcs.Value) ref.Val {
	if *converted == nil {
		*converted = s.convert(v)
	}
	return *converted
}

func (s *scope) convert(v jcs.Value) ref.Val {
	switch v.Kind() {
	case jcs.KindObject:
		return &object{lazy: lazy{v, s}}
	case jcs.KindArray:
		return &array{lazy: lazy{v, s}}
	case jcs.KindString:
		text := v.TextOrEmpty()
		return types.String(text)
	case jcs.KindNumber:
		if n, ok := v.Int(); ok {
			return types.Int(n)
		}
		f, _ := v.Float()
		return types.Double(f)
	case jcs.KindBool:
		b, _ := v.Bool()
		return types.Bool(b)
	case jcs.KindNull:
		return types.NullValue
	default:
		return types.NewErr("a value is absent or is not strict JSON")
	}
}

// lazy is what objects and arrays share.
type lazy struct {
	json  jcs.Value
	scope *scope
}

func (l *lazy) Value() any { return l.json }

func (l *lazy) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("JSON cannot be converted to %v", to)
}

func convertToType(v ref.Val, to ref.Type) ref.Val {
	if own, ok := v.Type().(ref.Val); ok && to == types.TypeType {
		return own
	}
	return types.NewErr("a %s cannot be converted to %s", v.Type().TypeName(), to.TypeName())
}

// An object is a CEL map.
type object struct {
	lazy
	members []member          // sorted by name
	names   []string          // for iterating
	folded  map[string]string // names that folding changes, by their folded form
}

type member struct {
	name      string
	json      jcs.Value
	converted ref.Val
}

func (o *object) load() *object {
	if o.members == nil {
		for name, value := range o.json.Members() {
			o.members = append(o.members, member{name: name, json: value})
		}
		// Canonical order, which is by UTF-16, is nearly this already.
		slices.SortFunc(o.members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	}
	return o
}

func (o *object) member(name string) *member {
	i, ok := slices.BinarySearchFunc(o.load().members, name, func(m member, name string) int { return strings.Compare(m.name, name) })
	if !ok {
		return nil
	}
	return &o.members[i]
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	if m := o.member(string(name)); m != nil {
		return o.scope.once(&m.converted, m.json), true
	}
	o.noteMissing(string(name))
	return nil, false
}

// noteMissing keeps `has(args.force)` from being false of {"Force": true}.
func (o *object) noteMissing(name string) {
	if o.scope.when == nil || o.scope.misled != nil {
		return
	}
	if name == "server" && o.scope.declaration == ref.Val(o) && o.member("protocol") != nil {
		// Or an agent could get round a rule for one server by adding a proposal.
		o.scope.misled = errors.New("the declaration is a PIC proposal, which does not name the server")
		return
	}
	if o.folded == nil {
		o.folded = map[string]string{}
		for _, m := range o.members {
			if folded := fold(m.name); folded != m.name {
				o.folded[folded] = m.name
			}
		}
	}
	folded := fold(name)
	if own, ok := o.folded[folded]; ok || o.member(folded) != nil {
		o.scope.misled = fmt.Errorf("the call has %.64q where the rule has %.64q, and a server may ignore case", cmp.Or(own, folded), name)
	}
}

func (o *object) Iterator() traits.Iterator {
	if o.names == nil {
		for _, m := range o.load().members {
			o.names = append(o.names, m.name)
		}
	}
	if when := o.scope.when; when != nil { // it may compare the names with any of its constants
		for _, literal := range when.literals {
			if o.member(literal) == nil {
				o.noteMissing(literal)
			}
		}
	}
	return types.NewStringList(types.DefaultTypeAdapter, o.names).Iterator()
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, ok := o.Find(key); ok {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, ok := o.Find(key)
	return types.Bool(ok)
}

func (o *object) Equal(other ref.Val) ref.Val {
	if other, ok := other.(*object); ok {
		return types.Bool(o.json.Equal(other.json))
	}
	if _, ok := other.(traits.Mapper); ok {
		return other.Equal(o)
	}
	return types.False
}

func (o *object) Size() ref.Val                     { return types.Int(len(o.load().members)) }
func (o *object) Type() ref.Type                    { return types.MapType }
func (o *object) ConvertToType(to ref.Type) ref.Val { return convertToType(o, to) }

// An array is a CEL list.
type array struct {
	lazy
	elements traits.Lister
}

func (a *array) load() traits.Lister {
	if a.elements == nil {
		var elements []ref.Val
		for element := range a.json.Elements() {
			elements = append(elements, a.scope.convert(element))
		}
		a.elements = types.NewRefValList(types.DefaultTypeAdapter, slices.Clip(elements))
	}
	return a.elements
}

func (a *array) Equal(other ref.Val) ref.Val {
	if other, ok := other.(*array); ok {
		return types.Bool(a.json.Equal(other.json))
	}
	return a.load().Equal(other)
}

func (a *array) Add(other ref.Val) ref.Val         { return a.load().Add(other) }
func (a *array) Contains(element ref.Val) ref.Val  { return a.load().Contains(element) }
func (a *array) Get(index ref.Val) ref.Val         { return a.load().Get(index) }
func (a *array) Iterator() traits.Iterator         { return a.load().Iterator() }
func (a *array) Size() ref.Val                     { return a.load().Size() }
func (a *array) Type() ref.Type                    { return types.ListType }
func (a *array) ConvertToType(to ref.Type) ref.Val { return convertToType(a, to) }
