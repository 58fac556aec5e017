default: deny
rules:
  - tool: Read
    impact: read
    decision: allow
  - tool: Write
    impact: write
    decision: allow
    observe: {file: args.file_path}
    expect: observation.after.sha256 == sha256(args.content)
    independent: false
  - tool: Edit
    impact: write
    decision: ask
  - tool: Bash
    decision: deny
