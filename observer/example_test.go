package observer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
)

func Example() {
	p, err := policy.Parse("policy.yaml", []byte(`
rules:
  - tool: write_file
    decision: allow
    observe: {file: args.path}
`))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	args := jcs.Object(jcs.M("path", jcs.String(filepath.Join(dir, "notes.md"))))
	call := evidence.Object{ToolCall: jcs.Object(jcs.M("name", jcs.String("write_file")), jcs.M("arguments", args))}
	ctx, rule, watcher := context.Background(), p.Rules()[0], observer.NewWatcher(filepath.Join(dir, "watches"))

	watch := watcher.Begin(ctx, rule, call)
	// The tool runs here. This one writes nothing.
	report := watcher.End(ctx, rule, call, watch, jcs.Object())
	fmt.Println(report.Own.Get("after"))
	// Output: {"exists":false,"sha256":null,"size":null}
}
