default: ask
rules:
  - tool: list_allowed_directories
    impact: read
    decision: allow

  - tool: [read_text_file, list_directory, get_file_info]
    when: within(args.path, "/srv/docs")
    impact: read
    decision: allow

  - tool: write_file
    when: within(args.path, "/srv/docs")
    impact: write
    decision: allow
    observe: {remote: unix:/run/observer/sock}
    expect: observation.after.sha256 == sha256(args.content)
