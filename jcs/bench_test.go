package jcs_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

// document returns about size bytes of records with names in random order, and values of every kind.
func document(random *rand.Rand, size int) []byte {
	words := strings.Fields(`invoice amount path user_id status région created_at total items note 金額 enabled`)
	word := func() string { return words[random.IntN(len(words))] }
	var record func(depth int) string
	record = func(depth int) string {
		var members []string
		for _, i := range random.Perm(len(words))[:3+random.IntN(5)] {
			value := []string{
				fmt.Sprint(random.IntN(1e9)), fmt.Sprintf("%.2f", random.Float64()*1000), "true", `"` + word() + `"`,
				fmt.Sprintf(`"%s \"%s\"\n/srv/%s/%x"`, word(), word(), word(), random.Uint64()), `["` + word() + `",null,7]`,
			}[random.IntN(6)]
			if depth < 2 && random.IntN(6) == 0 {
				value = record(depth + 1)
			}
			members = append(members, `"`+words[i]+`":`+value)
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	text := []byte("{")
	for len(text) < size {
		text = fmt.Appendf(text, `"%s-%x":%s,`, word(), random.Uint64(), record(0))
	}
	return append(text[:len(text)-1], '}')
}

// BenchmarkParse reports how many times faster Parse is than jsontext's Canonicalize on the same inputs.
func BenchmarkParse(b *testing.B) {
	for _, size := range []int{1 << 10, 1 << 20} {
		for _, layout := range []string{"ordered", "unordered", "indented"} {
			b.Run(fmt.Sprintf("%dKB/%s", size>>10, layout), func(b *testing.B) {
				random := rand.New(rand.NewPCG(1, 2))
				inputs := make([]jsontext.Value, max(2, 1<<20/size))
				for i := range inputs {
					switch inputs[i] = document(random, size); layout {
					case "ordered":
						testkit.Check(b, inputs[i].Canonicalize())
					case "indented":
						testkit.Check(b, inputs[i].Indent())
					}
				}
				bytes := 0
				for i := 0; b.Loop(); i++ {
					if _, err := jcs.Parse(inputs[i%len(inputs)]); err != nil {
						b.Fatal(err)
					}
					bytes += len(inputs[i%len(inputs)])
				}
				var scratch jsontext.Value
				start := time.Now()
				for i := range b.N {
					if scratch = append(scratch[:0], inputs[i%len(inputs)]...); scratch.Canonicalize() != nil {
						b.Fatal("the baseline refused an input")
					}
				}
				b.ReportMetric(float64(time.Since(start))/float64(b.Elapsed()), "×Canonicalize")
				b.SetBytes(int64(bytes / b.N))
			})
		}
	}
}
