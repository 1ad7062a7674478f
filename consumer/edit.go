package consumer

import "github.com/oncepost/oncepost/internal/apply"

// setOriginals follows a read of the position. After an edit the worker forgets the failures
// that it has not stored yet, or it would blame an edited record for what its original did.
func (w *worker) setOriginals(originals *apply.Originals) {
	if !originals.SameAs(w.originals) {
		w.liveBisector, w.replayBisector, w.retries.bisector, w.resumption.bisector = apply.Bisector{}, apply.Bisector{}, apply.Bisector{}, apply.Bisector{}
		w.postponements = apply.Postponements{}
	}
	w.originals = originals
}
