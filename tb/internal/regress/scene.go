package regress

import "slices"

// A scene is a round that follows a script of its own. It finds the adapters at
// rest, and leaves them so. It is never changed once it has been drawn.
type scene interface {
	play(*compiler)
	// simpler lists the scenes that the shrinker should try in its place, the smallest first.
	simpler() []scene
}

// A sceneKind draws a scene, or nil if the seed does not suit it.
type sceneKind struct {
	name string
	draw func(drawer) scene
}

var sceneKinds = []sceneKind{}

// drawScenes puts a scene of about every other kind among the rounds.
func (d drawer) drawScenes() {
	for _, kind := range sceneKinds {
		if !d.chance(0.5) {
			continue
		}
		if s := kind.draw(d); s != nil {
			d.rounds = slices.Insert(d.rounds, d.IntN(len(d.rounds)+1), round{scene: s})
		}
	}
}

func (s *shrinker) simplifyScene(i int) {
	for smaller := s.best.rounds[i].scene != nil; smaller; {
		smaller = slices.ContainsFunc(s.best.rounds[i].scene.simpler(), func(simpler scene) bool {
			return s.try(func(p *plan) { p.rounds[i].scene = simpler })
		})
	}
}
