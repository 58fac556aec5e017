probes:
  - tool: pay
    observe:
      http: http://127.0.0.1:8750/balances?account={args.from}&account={args.to}
      settle: 3s    # the bank books a payment a moment after it accepts it
    expect: observation.after.body != observation.before.body
