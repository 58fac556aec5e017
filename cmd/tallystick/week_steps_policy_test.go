package main

// These steps edit the policy, at every point in the life of a call. No edit may move a verdict.

func (w *weekWorld) editAnyRule() { w.editPolicyAtRandom(pickOne(w.random, w.policy.rules...).tool) }

// editAfterCall makes a call whose verdict would differ under the edited rule, and then an honest call under that rule.
func editAfterCall(edit weekEdit, fits func(weekRule) bool, tool weekTool) func(*weekWorld) {
	return func(w *weekWorld) {
		c := w.newCall(fits)
		w.carryOut(c, tool, "succeeded")
		w.editRule(c.rule.tool, edit)
		w.try(w.newCall(func(r weekRule) bool { return r.tool == c.rule.tool }))
	}
}

// ticketIsOffByOne must be denied. A rule that saw a rounded number would let it through.
func (w *weekWorld) ticketIsOffByOne() {
	rule := w.pickRule(weekRule.couldNeedTicket)
	w.editRule(rule.tool, addWhen)
	c := w.newCall(func(r weekRule) bool { return r.needsTicket })
	c.arguments = c.arguments.replace(weekTicket, weekNeighbourTicket)
	w.try(c)
	w.undoPolicyEdit()
}

// editWhileToolsRun comes between the two events of the hook and of the API, and in the middle of a gateway's call.
func editWhileToolsRun(tool weekTool) func(*weekWorld) {
	return func(w *weekWorld) {
		for _, door := range []string{"hook", "API", pickOne(w.random, weekGatewayDoors...)} {
			a := w.letThrough(w.newCall(weekRule.mayRun, door))
			w.runTool(a, tool)
			w.editPolicyAtRandom(a.call.rule.tool)
			w.report(a, "succeeded")
		}
	}
}

// policyIsBroken stops new calls, but neither the results of those that run nor any view.
func (w *weekWorld) policyIsBroken() {
	var running []*weekAttempt
	for _, door := range []string{"hook", "API", pickOne(w.random, weekGatewayDoors...)} {
		a := w.letThrough(w.newCall(weekRule.checked, door))
		w.runTool(a, writesWhatWasAsked)
		running = append(running, a)
	}
	var refused []*weekCall
	for _, door := range weekDoors {
		refused = append(refused, w.newCall(weekRule.mayRun, door))
	}

	w.breakPolicy()
	for _, c := range refused {
		w.try(c)
	}
	for _, a := range running {
		w.report(a, "succeeded")
	}
	w.checkViews()
	w.mendPolicy()
	w.try(pickOne(w.random, refused...))
}

func (w *weekWorld) editWhileCallIsHeld() {
	c := w.newCall(weekRule.asks)
	a := w.sendAndHold(c)
	request := c.request()
	w.editPolicyAtRandom(c.rule.tool)
	w.answerRequest(c, request, "approve", "command")
	w.askIfNeeded(c) // the answer wakes the call, which is decided afresh
	w.followDecision(a)
}

func (w *weekWorld) editAfterApproval() {
	c := w.approvedCall()
	w.editPolicyAtRandom(c.rule.tool)
	w.try(c)
}

func (w *weekWorld) approvalOutlivesComment() {
	c := w.waitingCall()
	w.commentPolicy()
	w.answer(c, "approve", pickOne(w.random, "command", "console"))
	w.commentPolicy()
	w.try(c)
}

// voidApproval makes an edit after which an approval must not run its call.
func voidApproval(edit weekEdit) func(*weekWorld) {
	return func(w *weekWorld) {
		c := w.approvedCall()
		w.editRule(c.rule.tool, edit)
		w.try(c)
	}
}
