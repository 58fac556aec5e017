default: ask
rules:
  - tool: git_commit
    when: cleanPath(args.repo_path) == "/srv/repo"
    impact: write
    decision: allow
    observe: {command: [sh, head.sh, /srv/repo]}
    # Exactly one commit was added, and its first line is the one asked for.
    expect: >-
      observation.after.head != observation.before.head &&
      observation.after.parent == observation.before.head &&
      string(base64.decode(observation.after.subject)).trim() == args.message.trim().split("\n")[0].trim()
    independent: false
