package tb_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb"
)

// roughRun sends mixed traffic both ways through stalls and link faults, and returns its pcap and completions.
func roughRun(t *testing.T, name string, config cosim.Config) (pcap []byte, completions []driver.WC) {
	var capture bytes.Buffer
	config.Pcap, config.Host.Stall = &capture, 0.2
	config.Link.Faults = cosim.LinkFaults{Drop: 0.05, Duplicate: 0.05, Reorder: 0.05, Corrupt: 0.05}
	t.Run(name, func(t *testing.T) {
		a, b := tb.ConnectedPair(t, tb.WithSim(config), tb.WithAttr(func(attr *driver.Attr) { attr.Timeout = 3 }))
		ends := []*tb.End{a, b}
		ops := []driver.Op{driver.Send, driver.WriteWithImm, driver.Read, driver.SendWithImm, driver.Write, driver.Send}
		for i, from := range ends {
			for n, op := range ops {
				data, to := bytes.Repeat([]byte{byte(n + 1)}, 1+n*777), ends[1-i]
				local, remote := from.Buffer(data), to.Buffer(make([]byte, 4096))
				require.NoError(t, to.QP.PostRecv(driver.RecvWR{Local: to.Buffer(make([]byte, 4096)).SGEs()}))
				require.NoError(t, from.QP.PostSend(driver.SendWR{Op: op, Local: local.SGEs(), Remote: remote.Remote()}))
			}
		}
		for _, end := range ends {
			for range ops {
				wc, err := end.SendCQ.Wait(t.Context())
				require.NoError(t, err)
				require.NoError(t, wc.Err())
				completions = append(completions, wc)
			}
		}
	})
	return capture.Bytes(), completions
}

func TestOneSeedGivesOnePcap(t *testing.T) {
	pcap, completions := roughRun(t, "first", cosim.Config{Seed: 5})
	for name, config := range map[string]cosim.Config{
		"again":          {Seed: 5},
		"message memory": {Seed: 5, MessageMemory: true},
		"no skipping":    {Seed: 5, NoSkip: true},
		"random init":    {Seed: 5, RandomInit: true},
	} {
		otherPcap, otherCompletions := roughRun(t, name, config)
		assert.True(t, bytes.Equal(pcap, otherPcap), "%s gives another pcap", name)
		assert.Equal(t, completions, otherCompletions, name)
	}
	otherPcap, _ := roughRun(t, "another seed", cosim.Config{Seed: 6})
	assert.False(t, bytes.Equal(pcap, otherPcap), "the seed changes nothing")
}
