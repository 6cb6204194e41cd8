package scenario

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManagedQPsKeepTheirOwnAttributesAndWays(t *testing.T) {
	s := steps(t, "qp: {connect: cm}\nqps: [{name: a, node: a, peer: b, rnr_retry: 0}, {name: b, node: b}]",
		"qp: a, post: send, size: 1", "qp: a, expect: send, status: rnr_retry_exc_err")
	result, err := Run(t.Context(), s, Options{Ways: true})
	require.NoError(t, err)
	assert.Nil(t, result.Failure)
	assert.Len(t, result.Ways, 1)
}

func TestAConnectionThatCannotBeMadeFailsTheRun(t *testing.T) {
	result := mustRun(t, steps(t, "qp: {connect: cm}\nlink: {drop: 1}", "settle: true"))
	require.NotNil(t, result.Failure)
	assert.Contains(t, result.Failure.Text, "a cannot connect: dialing 192.0.2.2")
}

func TestWhatTheManagerCannotKeepIsRefused(t *testing.T) {
	for want, change := range map[string]func(*QP){
		"need the same connect, mtu": func(qp *QP) { qp.MTU = 256 },
		"chooses psn":                func(qp *QP) { qp.PSN = 1 },
		"needs two QPs":              func(qp *QP) { qp.Peer = qp.Name },
	} {
		s := steps(t, "qp: {connect: cm}", "settle: true")
		s.QPs = s.AllQPs()
		change(&s.QPs[0])
		assert.ErrorContains(t, s.Validate(), want)
	}
}
