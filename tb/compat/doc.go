// Package compat tries today's tree against each release, for `make compat`:
// what was written against a release, or stored with one, must keep working.
package compat
