// Package shape checks JSON values against schemas that are written as Go values.
package shape

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tallystick-project/tallystick/jcs"
)

// A Rule returns an error that says what is wrong with a value, and where in it.
type Rule func(jcs.Value) error

// A fault is an error in a nested value, with the dotted path to that value.
type fault struct {
	path string
	err  error
}

func (f *fault) Error() string { return fmt.Sprintf("%.120s %v", f.path, f.err) }

// under returns err as seen from the value that holds this member or element.
func under(step string, err error) error {
	if inner, ok := errors.AsType[*fault](err); ok {
		return &fault{path: step + "." + inner.path, err: inner.err}
	}
	return &fault{path: step, err: err}
}

// Matching accepts the strings that ok does. want completes "must be …".
func Matching(want string, ok func(string) bool) Rule {
	return func(v jcs.Value) error {
		if s, isString := v.Text(); !isString || !ok(s) {
			return errors.New("must be " + want)
		}
		return nil
	}
}

// String accepts any string.
func String() Rule { return Matching("a string", func(string) bool { return true }) }

// NonEmpty accepts any string but the empty one.
func NonEmpty() Rule { return Matching("a non-empty string", func(s string) bool { return s != "" }) }

// OneOf accepts these strings.
func OneOf(choices ...string) Rule {
	return Matching(fmt.Sprintf("one of %q", choices), func(s string) bool { return slices.Contains(choices, s) })
}

// Integer accepts whole numbers from least to most.
func Integer(least, most int64) Rule {
	return func(v jcs.Value) error {
		if n, ok := v.Int(); !ok || n < least || n > most {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return nil
	}
}

// Array accepts an array whose elements all fit the rule.
func Array(element Rule) Rule {
	return func(v jcs.Value) error {
		if v.Kind() != jcs.KindArray {
			return errors.New("must be an array")
		}
		i := 0
		for e := range v.Elements() {
			if err := element(e); err != nil {
				return under(strconv.Itoa(i), err)
			}
			i++
		}
		return nil
	}
}

// Map accepts an object whose members, by any name, all fit the rule. A nil rule accepts any.
func Map(member Rule) Rule {
	return func(v jcs.Value) error {
		if v.Kind() != jcs.KindObject {
			return errors.New("must be an object")
		}
		if member == nil {
			return nil
		}
		for name, m := range v.Members() {
			if err := member(m); err != nil {
				return under(name, err)
			}
		}
		return nil
	}
}

// Members gives the rule for each member of an object.
type Members map[string]Rule

// Object accepts an object with all the required members, and no others but the optional ones.
func Object(required, optional Members) Rule {
	return func(v jcs.Value) error {
		if v.Kind() != jcs.KindObject {
			return errors.New("must be an object")
		}
		missing := len(required)
		for name, member := range v.Members() {
			rule := required[name]
			if rule != nil {
				missing--
			} else {
				rule = optional[name]
			}
			if rule == nil {
				return under(name, errors.New("is not a known member"))
			}
			if err := rule(member); err != nil {
				return under(name, err)
			}
		}
		if missing > 0 {
			return Has(slices.Sorted(maps.Keys(required))...)(v)
		}
		return nil
	}
}

// Has accepts an object that has these members.
func Has(names ...string) Rule {
	return func(v jcs.Value) error {
		for _, name := range names {
			if v.Get(name).IsZero() {
				return under(name, errors.New("is missing"))
			}
		}
		return nil
	}
}

// Given applies a rule to one member of an object, unless that is absent or null.
func Given(name string, rule Rule) Rule {
	return func(v jcs.Value) error {
		member := v.Get(name)
		if member.IsZero() || member.Kind() == jcs.KindNull {
			return nil
		}
		if err := rule(member); err != nil {
			return under(name, err)
		}
		return nil
	}
}

// And adds further rules, which see only values that the rules before them accept.
func (r Rule) And(further ...Rule) Rule {
	return func(v jcs.Value) error {
		if err := r(v); err != nil {
			return err
		}
		for _, rule := range further {
			if err := rule(v); err != nil {
				return err
			}
		}
		return nil
	}
}

// If applies then to an object whose member has this string value.
func If(member, value string, then Rule) Rule {
	return func(v jcs.Value) error {
		if v.Get(member).TextOrEmpty() == value {
			return then(v)
		}
		return nil
	}
}
