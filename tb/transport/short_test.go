//go:build !long

package transport

// scaled picks a test's size: the second under the build tag long.
func scaled[T any](short, _ T) T { return short }
