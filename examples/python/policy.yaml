default: deny
rules:
  - tool: write_note
    impact: write
    decision: allow
    observe: {file: args.path}
    expect: observation.after.sha256 == sha256(args.content)
    independent: false # the gate looks at the file itself
