// Package scenarios holds the example scenario files.
package scenarios

import _ "embed" // for go:embed

// Tour is the scenario that hcasim run uses when it is given none.
//
//go:embed tour.yaml
var Tour []byte
