//go:build long

package transport

func scaled[T any](_, long T) T { return long }
