package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// Console gives a line to the cosim.Config.Console of the server at a Unix socket, and returns its
// answer. It needs no Client, and works while a program that is stopped keeps those waiting.
func Console(ctx context.Context, path, line string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, serverTimeout, errSilent)
	defer cancel()
	conn, err := dial(ctx, path)
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // Nothing is lost with a socket.
	var response wire.Response
	if err := exchange(conn, &wire.Request{Id: 1, Action: &wire.Request_Console{Console: line}}, &response); err != nil {
		return "", disconnected(cmp.Or(context.Cause(ctx), err))
	}
	return response.GetReply(), errorOf(response.Error)
}

func exchange(conn net.Conn, request *wire.Request, response *wire.Response) error {
	framed, err := new(wire.Encoder).Encode(request)
	if err != nil {
		return err
	}
	if _, err := conn.Write(framed); err != nil {
		return err
	}
	var decoder wire.Decoder
	for buffer := make([]byte, 4096); ; {
		size, err := conn.Read(buffer)
		if errors.Is(err, io.EOF) {
			return errServerGone
		} else if err != nil {
			return err
		}
		decoder.Feed(buffer[:size])
		if message, whole, err := decoder.Next(); err != nil {
			return err
		} else if whole {
			return wire.DecodeResponse(message, response)
		}
	}
}
