// Package transport holds the directed tests of the transport rules, all against
// the RTL. docs/test-plan.md names the test for each rule.
//
// A test either plays a scenario between adapters and then looks at the wire, or
// takes the place of the adapter's peer and exchanges frames with it.
package transport
