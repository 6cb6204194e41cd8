// Package aim counts frames or bursts against a fault that is aimed at some of them.
package aim

// Always is the Count of a fault that is never used up.
const Always = -1

// Aim lets Skip candidates pass, and then hits Count of them.
type Aim struct{ Skip, Count int }

// Hits counts one candidate, and reports whether the fault hits it.
func (a *Aim) Hits() bool {
	switch {
	case a.Skip > 0:
		a.Skip--
		return false
	case a.Count > 0:
		a.Count--
		return true
	}
	return a.Count == Always
}
