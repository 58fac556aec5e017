probes:
  - tool: write_file
    when: within(args.path, "/srv/docs")
    observe: {file: args.path}
