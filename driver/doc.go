// Package driver implements RDMA verbs for the hcasim adapter, over any
// [hca.Bus]. It writes WQEs, rings doorbells and reads CQEs; every transport
// decision is the adapter's.
//
// [Open] gives a [Device]. A [PD] on it owns memory regions ([MR]), queue pairs
// ([QP]), shared receive queues ([SRQ]) and address handles ([AH]). Work is
// posted to a QP and completes on a [CQ]. Package
// [github.com/hcasim/hcasim/tb] sets all of this up for a test.
//
// Every method is safe for concurrent use. Posting and polling allocate nothing
// unless they fail. Closing an object twice is harmless, closing it ends the
// waits on it, and [Device.Close] closes everything.
package driver

// Locks are taken in this order: Device.control, CQ.mu, eventQueue.mu, a work
// queue's mu, Device.sendBell. Only Device.control is ever held while the bus
// blocks, so the others may be taken in the condition of a wait.
