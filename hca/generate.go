package hca

//go:generate go run ./internal/layoutgen
//go:generate go run ./internal/icrcgen
