// Package blocks holds a bench for each of the three pipelines that the project
// is named for. Each runs the pipeline's RTL alone, cycle by cycle from Go,
// inside a wrapper in testdata that gives its struct ports plain names.
package blocks
