package client

import (
	"cmp"
	"context"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Console gives a line to the server's cosim.Config.Console, and returns its answer.
func (c *Client) Console(ctx context.Context, line string) (string, error) {
	k, err := c.begin(&wire.Request{Action: &wire.Request_Console{Console: line}}, runLimits{})
	if err != nil {
		return "", err
	}
	if !c.awaitServer(k, ctx.Done()) {
		return "", cmp.Or(context.Cause(c.lost), ctx.Err(), errSilent)
	}
	reply := k.reply
	_, err = c.end(k)
	return reply, err
}
