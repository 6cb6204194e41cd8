// Package forcmd passes on to cmd/hcasim the parts of tb/internal that it
// calls, since Go keeps the command from importing them. It holds aliases and
// no logic. It is for that command alone, and changes with it.
package forcmd
