package hca

//go:generate go run ./internal/layoutgen
