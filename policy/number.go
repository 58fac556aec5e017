package policy

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tallystick-project/tallystick/jcs"
)

// Every number in an expression is a types.Int, a types.Uint, a types.Double or an *exactNumber.
//
// A Double stands for the shortest decimal that gives it, and is always within
// ±jcs.MaxInteger. CEL compares an Int with a Double by rounding the Int, which
// is right only for such Doubles. Any other number is an exactNumber.

// An exactNumber is a number that a Double would round. To an expression its type is double.
type exactNumber struct {
	literal string   // not yet parsed into rat; never zero
	rat     *big.Rat // read it through value
}

// maxBits bounds the work of one calculation. Any literal that jcs and a double's range admit has fewer.
const maxBits = 1 << 14

func bitLength(r *big.Rat) int { return r.Num().BitLen() + r.Denom().BitLen() }

// value returns nil if the number is too large or too small for a double even to
// come near it. Such a number takes a few bytes to send, and thousands to work with.
func (n *exactNumber) value() *big.Rat {
	if n.literal == "" {
		return n.rat
	}
	nearest, err := strconv.ParseFloat(n.literal, 64)
	if err == nil && nearest != 0 {
		n.rat, _ = new(big.Rat).SetString(n.literal)
	}
	n.literal = ""
	return n.rat
}

func errOutOfRange() ref.Val { return types.NewErr("a number is beyond the range of a double") }

// wholeDigits returns the number in decimal, if it is whole.
func (n *exactNumber) wholeDigits() (string, bool) {
	value := n.value()
	if value == nil || !value.IsInt() {
		return "", false
	}
	return value.Num().String(), true
}

func (n *exactNumber) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.TypeType:
		return types.DoubleType
	case types.DoubleType:
		return n
	case types.StringType:
		if digits, ok := n.wholeDigits(); ok {
			return types.String(digits)
		}
		return types.NewErr("the number has no exact form as a string")
	case types.IntType, types.UintType:
		value := n.value()
		if value == nil {
			return errOutOfRange()
		}
		truncated, ok := machineInteger(new(big.Int).Quo(value.Num(), value.Denom()))
		if !ok || (to == types.UintType && value.Sign() < 0) {
			return types.NewErr("integer overflow")
		}
		return truncated.ConvertToType(to)
	}
	return types.NoSuchOverloadErr()
}

func (n *exactNumber) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("an exact number cannot be converted to %v", to)
}

func (n *exactNumber) Equal(other ref.Val) ref.Val { return equal(n, other) }
func (n *exactNumber) Type() ref.Type              { return types.DoubleType }
func (n *exactNumber) Value() any                  { return n.value() }

func isNumber(v ref.Val) bool {
	switch v.(type) {
	case types.Int, types.Uint, types.Double, *exactNumber:
		return true
	}
	return false
}

func isExact(v ref.Val) bool {
	_, ok := v.(*exactNumber)
	return ok
}

// exceedsDouble reports whether v is a number that a Double would not keep.
func exceedsDouble(v ref.Val) bool {
	switch v := v.(type) {
	case types.Int:
		return v > jcs.MaxInteger || v < -jcs.MaxInteger
	case types.Uint:
		return v > jcs.MaxInteger
	case *exactNumber:
		return true
	}
	return false
}

// rational returns a number's value, which the caller must not change. It is nil if that is out of range.
func rational(v ref.Val) *big.Rat {
	switch v := v.(type) {
	case types.Int:
		return new(big.Rat).SetInt64(int64(v))
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(v))
	case types.Double:
		r, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(v), 'g', -1, 64))
		return r
	case *exactNumber:
		return v.value()
	}
	return nil
}

// machineInteger returns an Int or, failing that, a Uint.
func machineInteger(n *big.Int) (ref.Val, bool) {
	if n.IsInt64() {
		return types.Int(n.Int64()), true
	}
	if n.IsUint64() {
		return types.Uint(n.Uint64()), true
	}
	return nil, false
}

// uint64Digits is how many digits the largest Uint has.
const uint64Digits = 20

// normalForm gives the same text for two literals exactly when they are the same
// number: plain digits for a short whole number, and otherwise DIGITSeEXPONENT.
func normalForm(literal string) string {
	unsigned := strings.TrimPrefix(literal, "-")
	sign := literal[:len(literal)-len(unsigned)]
	mantissa, written, _ := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return "0"
	}
	exponent := int64(len(padded) - len(digits) - len(fraction))
	if written != "" {
		// Only a rule's own literal can be past 32 bits, and it is out of range all the same.
		power, _ := strconv.ParseInt(written, 10, 32)
		exponent += power
	}
	if 0 <= exponent && exponent <= int64(uint64Digits-len(digits)) {
		return sign + digits + strings.Repeat("0", int(exponent))
	}
	return sign + digits + "e" + strconv.FormatInt(exponent, 10)
}

// unquoteNumber converts a quoted number in its normal form.
func unquoteNumber(normal string) ref.Val {
	if !strings.Contains(normal, "e") {
		if n, err := strconv.ParseInt(normal, 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(normal, 10, 64); err == nil {
			return types.Uint(n)
		}
	}
	return &exactNumber{literal: normal}
}

// parseDouble returns a Double if that keeps a decimal's value, and otherwise an exactNumber.
func parseDouble(literal string) ref.Val {
	normal := normalForm(literal)
	nearest, _ := strconv.ParseFloat(literal, 64)
	if math.Abs(nearest) <= jcs.MaxInteger && normalForm(strconv.FormatFloat(nearest, 'e', -1, 64)) == normal {
		return types.Double(nearest)
	}
	return &exactNumber{literal: normal}
}

// restoreRoundedLiterals reads each double literal again from the source, since CEL's parser has rounded it.
func restoreRoundedLiterals(tree *ast.AST, source string) error {
	var err error
	var byteOffsets []int // of each character, since CEL counts those
	for offset := range source {
		byteOffsets = append(byteOffsets, offset)
	}
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		rounded, ok := node.AsLiteral().(types.Double)
		if !ok {
			return
		}
		offsets, _ := tree.SourceInfo().GetOffsetRange(node.ID())
		literal := literalAt(source[byteOffsets[offsets.Start]:])
		nearest, parseErr := strconv.ParseFloat(literal, 64)
		if parseErr != nil || nearest != float64(rounded) || len(literal) > jcs.MaxNumberLength {
			err = fmt.Errorf("the number %.64s cannot be read exactly; the limit is %d characters", literal, jcs.MaxNumberLength)
			return
		}
		if exact, ok := parseDouble(literal).(*exactNumber); ok {
			exact.value() // parses it now, because evaluations will share it
			node.SetKindCase(ast.NewExprFactory().NewLiteral(node.ID(), exact))
		}
	}))
	return err
}

// doubleLiteral matches CEL's, in which spaces and comments may follow the minus sign.
var doubleLiteral = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-?)(?:\s|//.*)*(\d*\.?\d+(?:[eE][+-]?\d+)?)`)
})

// literalAt returns the double literal at the start of source, or "".
func literalAt(source string) string {
	match := doubleLiteral().FindStringSubmatch(source)
	if match == nil {
		return ""
	}
	return match[1] + match[2]
}

// checkDecimal refuses a string that is not a JSON number. Go's own parsers
// also take "NaN", "0x1p2", "1_0" and "+1", which a tool may read otherwise.
func checkDecimal(text string) error {
	bare := len(text) <= jcs.MaxNumberLength && strings.Trim(text, "0123456789+-.eE") == ""
	if bare {
		_, err := jcs.ParseExact([]byte(text))
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.64q is not a JSON number within the limits", text)
}

// toDouble is double(), which never rounds.
func toDouble(v ref.Val) ref.Val {
	if text, ok := v.(types.String); ok {
		if err := checkDecimal(string(text)); err != nil {
			return types.WrapErr(err)
		}
		return parseDouble(string(text))
	}
	if exceedsDouble(v) && !isExact(v) {
		return &exactNumber{rat: rational(v)}
	}
	return v.ConvertToType(types.DoubleType)
}

// toWhole is int() and uint().
func toWhole(v ref.Val, to *types.Type) ref.Val {
	if text, ok := v.(types.String); ok {
		if err := checkDecimal(string(text)); err != nil {
			return types.WrapErr(err)
		}
	}
	return v.ConvertToType(to)
}
