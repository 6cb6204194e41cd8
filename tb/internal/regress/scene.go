package regress

import "slices"

// A scene is a round that follows a script of its own. It is never
// changed once it has been drawn.
type scene interface {
	play(*compiler)
	// simpler lists the scenes that the shrinker should try in its place, the smallest first.
	simpler() []scene
}

func (s *shrinker) simplifyScene(i int) {
	for smaller := s.best.rounds[i].scene != nil; smaller; {
		smaller = slices.ContainsFunc(s.best.rounds[i].scene.simpler(), func(simpler scene) bool {
			return s.try(func(p *plan) { p.rounds[i].scene = simpler })
		})
	}
}
