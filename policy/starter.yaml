# What happens to each tool call. The first rule that matches wins.
# Edits take effect at once. Check them with: tallystick policy check

default: ask    # a person approves every call that no rule matches

rules:
  # To start from a server's own tools: tallystick policy draft -- COMMAND...
  # Or take the "# " off the lines below.

  # - tool: [list_directory, "read_*"]    # a glob, or a list of them
  #   when: within(args.path, "/srv/docs")
  #   impact: read
  #   decision: allow                     # allow, deny or ask

  # - tool: write_file
  #   impact: write
  #   decision: ask
  #   observe: {file: args.path}          # look before the call and after it
  #   expect: observation.after.sha256 == sha256(args.content)
  #   independent: false                  # the gate's own look counts
