package outboxstore

import "slices"

// maxGaps bounds the index look-ups of a read that starts from the gaps.
const maxGaps = 500

// gap is a run of seqs, both ends included, that no read has returned although a higher one was.
// Their events have not committed yet, or never will.
type gap struct{ first, last int64 }

// gaps are in order. They may cover more than they must, which only makes a read step over more rows.
type gaps []gap

// after returns what is left once events, which are in order, have been read and the floor has
// moved. highest is the highest seq that was read before them.
func (g gaps) after(events []*Event, highest, floor int64) (left gaps) {
	if len(events) > 0 && events[len(events)-1].Seq > highest {
		g = append(g, gap{highest + 1, events[len(events)-1].Seq})
	}
	for _, rest := range g {
		rest.first = max(rest.first, floor+1)
		for ; len(events) > 0 && events[0].Seq <= rest.last; events = events[1:] {
			seq := events[0].Seq
			if seq > rest.first {
				left = append(left, gap{rest.first, seq - 1})
			}
			rest.first = max(rest.first, seq+1)
		}
		if rest.first <= rest.last {
			left = append(left, rest)
		}
	}
	if len(left) > maxGaps {
		return left.joinClosest()
	}
	return left
}

// joinClosest at least halves the number of gaps.
func (g gaps) joinClosest() gaps {
	distances := make([]int64, len(g)-1)
	for i := range distances {
		distances[i] = g[i+1].first - g[i].last
	}
	slices.Sort(distances)
	limit := distances[max(len(distances)/2, len(distances)-maxGaps)]
	joined := gaps{g[0]}
	for _, next := range g[1:] {
		if last := &joined[len(joined)-1]; next.first-last.last <= limit {
			last.last = next.last
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

func (g gaps) ends() (firsts, lasts []int64) {
	firsts, lasts = make([]int64, len(g)), make([]int64, len(g))
	for i, gap := range g {
		firsts[i], lasts[i] = gap.first, gap.last
	}
	return firsts, lasts
}
