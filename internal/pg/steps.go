package pg

// InSteps runs a large change as a series of short ones, until step fails or
// reports that no more is left. It returns the sum of the steps' counts, and
// gives the sum so far to progress, if that is not nil, after each step.
func InSteps(progress func(total int64), step func() (count int64, more bool, err error)) (total int64, err error) {
	for more := true; more; {
		var count int64
		if count, more, err = step(); err != nil {
			return total, err
		}
		if total += count; progress != nil {
			progress(total)
		}
	}
	return total, nil
}
