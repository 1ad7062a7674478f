//go:build !failpoints

package failpoint

// Reach does nothing in a normal build.
func Reach(Point) {}

// Sabotaged is false in a normal build.
func Sabotaged(Sabotage) bool { return false }
