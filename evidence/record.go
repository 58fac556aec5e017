package evidence

func (r *run) verifyRecord(item) error {
	return invalid(ObjectMalformed, "TRACE records cannot be checked yet")
}

func (r *run) noteRecord(it item, err error) error {
	r.summary.report(r.where(it), err)
	return nil
}

func (h *hearing) cite(item) {}
