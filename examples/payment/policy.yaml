default: ask
rules:
  - tool: pay
    when: args.amount > 0 && args.amount <= 100 && args.from != args.to
    impact: money
    decision: allow
    observe: &observer {remote: "http://127.0.0.1:7581", token_file: observer.token}
    expect: &paid >-
      observation.after.body[args.from] == observation.before.body[args.from] - args.amount &&
      observation.after.body[args.to] == observation.before.body[args.to] + args.amount

  - tool: pay    # any other payment needs a person
    impact: money
    decision: ask
    observe: *observer
    expect: *paid
