//go:build verbs

package ucma

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// connection returns the ID's own, or else the one that it would ask for.
func (i *id) connection() *ibcm.Conn {
	if i.conn != nil {
		return i.conn
	}
	return &ibcm.Conn{
		Type: i.kind, Local: i.local, Remote: i.remote, MTU: ibcm.MaxMTU, TrafficClass: i.trafficClass,
		AckTimeout: *cmp.Or(i.ackTimeout, new(uint8(ibcm.DefaultAckTimeout))), Handler: i.changed,
	}
}

func offerOf(p *C.struct_rdma_ucm_conn_param) ibcm.Offer {
	return ibcm.Offer{
		QPN: uint32(p.qp_num), QKey: ibcm.DatagramQKey, Private: bytesOf(&p.private_data)[:p.private_data_len],
		ResponderResources: uint8(p.responder_resources), InitiatorDepth: uint8(p.initiator_depth),
		RetryCount: uint8(p.retry_count), RNRRetryCount: uint8(p.rnr_retry_count), FlowControl: uint8(p.flow_control), SRQ: uint8(p.srq),
	}
}

// parameters returns the bytes of an event's union. The peer's depths are turned to this side's view.
func (i *id) parameters(peer ibcm.Offer) []byte {
	if i.kind == driver.UD {
		p := &C.struct_rdma_ucm_ud_param{qp_num: C.__u32(peer.QPN), qkey: C.__u32(peer.QKey), ah_attr: i.pathTo(i.conn.Attr().Dest)}
		p.private_data_len = C.__u8(copy(bytesOf(&p.private_data), peer.Private))
		return bytesOf(p)
	}
	p := &C.struct_rdma_ucm_conn_param{
		qp_num: C.__u32(peer.QPN), responder_resources: C.__u8(peer.InitiatorDepth), initiator_depth: C.__u8(peer.ResponderResources),
		retry_count: C.__u8(peer.RetryCount), rnr_retry_count: C.__u8(peer.RNRRetryCount), flow_control: C.__u8(peer.FlowControl), srq: C.__u8(peer.SRQ),
	}
	p.private_data_len = C.__u8(copy(bytesOf(&p.private_data), peer.Private))
	return bytesOf(p)
}

func (i *id) pathTo(peer driver.Address) C.struct_ib_uverbs_ah_attr {
	_, index, _ := i.service.agent.Source(peer) // it fails only before there is a connection, and so a peer
	return C.struct_ib_uverbs_ah_attr{
		is_global: 1, port_num: port, static_rate: ibcm.Rate, sl: C.__u8(peer.ServiceLevel),
		grh: C.struct_ib_uverbs_global_route{
			dgid: gid(peer.IP), sgid_index: C.__u8(index), flow_label: C.__u32(peer.FlowLabel),
			hop_limit: C.__u8(peer.HopLimit), traffic_class: C.__u8(peer.TrafficClass),
		},
	}
}

func (i *id) event(kind C.__u32, status int, parameters []byte) event {
	e := event{owner: i, response: C.struct_rdma_ucm_event_resp{uid: i.uid, id: i.handle, event: kind, status: C.__u32(status)}}
	copy(e.response.param[:], parameters)
	return e
}

func (i *id) report(kind C.__u32, status int, parameters []byte) {
	if i.uid != 0 {
		i.channel.push(i.event(kind, status, parameters))
	}
}

func (i *id) changed(e ibcm.Event) {
	status, datagram := int(e.Status), i.kind == driver.UD
	if e.Silent {
		status = -int(syscall.ETIMEDOUT)
	}
	switch {
	case e.Kind == ibcm.Replied:
		i.report(eventConnectResponse, 0, i.parameters(i.conn.Peer))
	case e.Kind == ibcm.Established && !datagram:
		i.report(eventEstablished, 0, nil)
	case e.Kind == ibcm.Established && i.conn.Peer.QKey != ibcm.DatagramQKey:
		i.report(eventAddrError, -int(syscall.EINVAL), nil)
	case e.Kind == ibcm.Established:
		i.report(eventEstablished, 0, i.parameters(i.conn.Peer))
	case e.Kind == ibcm.Rejected && !datagram:
		i.report(eventRejected, status, i.parameters(ibcm.Offer{Private: e.Private}))
	case e.Kind == ibcm.Rejected, e.Kind == ibcm.Unreachable:
		i.report(eventUnreachable, status, i.parameters(ibcm.Offer{Private: e.Private}))
	case e.Kind == ibcm.Disconnected:
		i.report(eventDisconnected, status, nil)
	case e.Kind == ibcm.Expired:
		i.report(eventTimewaitExit, 0, nil)
	}
}

func (c *call) listen(command *C.struct_rdma_ucm_listen) error {
	i, err := c.find(command.id, bound, idle)
	if err == nil && i.stage == idle {
		err = i.take(netip.AddrPortFrom(netip.IPv4Unspecified(), 0), netip.Addr{})
	}
	if err != nil {
		return err
	}
	if err := i.binding.Listen(i.requested); err != nil {
		return err
	}
	i.stage, i.backlog = listening, cmp.Or(int(min(command.backlog, ibcm.MaxBacklog)), ibcm.MaxBacklog)
	at := c.agent.IP
	if specific(i.local.Addr()) {
		at = i.local.Addr()
	}
	c.note(fmt.Sprintf("listening at %v, port %d", at, i.binding.Port))
	return nil
}

func (i *id) requested(conn *ibcm.Conn) bool {
	if conn.Type != i.kind {
		conn.Close()
		return true
	}
	if i.backlog == 0 {
		return false
	}
	i.backlog--
	child := i.service.add(&id{
		channel: i.channel, space: i.space, kind: i.kind, options: i.options,
		stage: connecting, local: conn.Local, remote: conn.Remote, conn: conn,
	})
	conn.Handler = child.changed
	request := i.event(eventConnectRequest, 0, child.parameters(conn.Peer))
	request.child, request.response.id = child, child.handle
	i.channel.push(request)
	return true
}

func (c *call) connect(command *C.struct_rdma_ucm_connect) error {
	i, err := c.find(command.id, routed)
	if err != nil {
		return err
	}
	conn := i.connection()
	conn.Own = offerOf(&command.conn_param)
	if err := i.binding.Connect(conn); err != nil {
		return err
	}
	i.stage, i.conn = connecting, conn
	return nil
}

// accept without parameters is the RTU of the side that connects.
func (c *call) accept(command *C.struct_rdma_ucm_accept) error {
	i, err := c.find(command.id, connecting)
	if err != nil {
		return err
	}
	if command.conn_param.valid == 0 {
		return i.conn.Establish()
	}
	if err = i.conn.Accept(offerOf(&command.conn_param)); err == nil {
		i.uid = command.uid
	}
	return err
}

func (c *call) reject(command *C.struct_rdma_ucm_reject) error {
	const vendorOption = 35
	i, err := c.find(command.id, connecting)
	if err != nil {
		return err
	}
	reason := cmp.Or(uint16(command.reason), ibcm.ReasonConsumer)
	if reason != ibcm.ReasonConsumer && reason != vendorOption {
		return errorf(syscall.EINVAL, "a program cannot reject with reason %d", reason)
	}
	return i.conn.Reject(reason, bytesOf(&command.private_data)[:command.private_data_len])
}

func (c *call) notify(command *C.struct_rdma_ucm_notify) error {
	const communicationEstablished = 4
	i, err := c.find(command.id, connecting)
	if err != nil {
		return err
	}
	if command.event != communicationEstablished {
		return errorf(syscall.EINVAL, "the connection manager takes notice only of IBV_EVENT_COMM_EST")
	}
	return i.conn.Notify()
}

func (c *call) disconnect(command *C.struct_rdma_ucm_disconnect) error {
	i, err := c.find(command.id, connecting)
	if err == nil {
		i.conn.Disconnect()
	}
	return err
}

func (c *call) initQPAttr(command *C.struct_rdma_ucm_init_qp_attr) error {
	i, err := c.find(command.id)
	if err != nil {
		return err
	}
	state, attr, mask := driver.State(min(command.qp_state, math.MaxUint8)), driver.Attr{}, ibcm.InitMask
	switch {
	case !specific(i.local.Addr()):
		return errorf(syscall.EINVAL, "ID %d has no device yet; bind or resolve it first", i.handle)
	case i.kind == driver.UD:
		attr.QKey, mask = ibcm.DatagramQKey, ibcm.DatagramInitMask
	case i.conn != nil:
		attr = i.conn.Attr()
		if mask, err = i.conn.Mask(state); err != nil {
			return err
		}
	}
	if i.ackTimeout != nil {
		attr.Timeout = int(*i.ackTimeout)
	}
	return answer(c, command.response, &C.struct_ib_uverbs_qp_attr{
		qp_attr_mask: C.__u32(mask), qp_state: command.qp_state, port_num: port, qkey: C.__u32(attr.QKey), qp_access_flags: C.__u32(attr.Access),
		ah_attr: i.pathTo(attr.Dest), dest_qp_num: C.__u32(attr.DestQPN), path_mtu: C.__u32(ibcm.MTUCode(attr.PathMTU)),
		rq_psn: C.__u32(attr.RQPSN), sq_psn: C.__u32(attr.SQPSN),
		max_rd_atomic: C.__u8(attr.MaxRdAtomic), max_dest_rd_atomic: C.__u8(attr.MaxDestRdAtomic),
		timeout: C.__u8(attr.Timeout), retry_cnt: C.__u8(attr.RetryCnt), rnr_retry: C.__u8(attr.RNRRetry),
	})
}
