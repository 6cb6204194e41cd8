//go:build verbs

package main

// #include "back.h"
import "C"

import "github.com/hcasim/hcasim/driver"

func pacingCaps(limits driver.DeviceAttr) C.struct_ibv_packet_pacing_caps {
	if !limits.Congestion {
		return C.struct_ibv_packet_pacing_caps{}
	}
	return C.struct_ibv_packet_pacing_caps{
		qp_rate_limit_min: driver.MinRateLimit, qp_rate_limit_max: driver.MaxRateLimit,
		supported_qpts: 1<<C.IBV_QPT_RC | 1<<C.IBV_QPT_UC | 1<<C.IBV_QPT_UD,
	}
}

// checkRateLimit comes before the rest of ibv_modify_qp, which must change nothing if it fails.
func (qp *queuePair) checkRateLimit(in *C.struct_ibv_qp_attr, mask driver.Mask) error {
	attr, err := qp.Query()
	if mask&driver.AttrState != 0 {
		attr.State = stateOf(in.qp_state)
	}
	switch {
	case err != nil:
		return err
	case !device.Query().Congestion:
		return unsupported("a rate limit; this adapter has no congestion control")
	case attr.State != driver.RTS:
		return invalid("IBV_QP_RATE_LIMIT goes with a move to RTS, not to %v", attr.State)
	case in.rate_limit != 0 && (in.rate_limit < driver.MinRateLimit || in.rate_limit > driver.MaxRateLimit):
		return invalid("the rate limit is %d kb/s; it must be 0, or from %d to %d", in.rate_limit, driver.MinRateLimit, driver.MaxRateLimit)
	}
	return nil
}

func (qp *queuePair) limitRate(kbps, burst C.uint32_t) error {
	err := qp.SetRateLimit(driver.RateLimit{Kbps: int(kbps), Burst: int(burst)})
	if err == nil {
		qp.rateLimit.Store(uint32(kbps))
	}
	return err
}

// The limiter counts each packet's own size, so it needs no typical one.
//
//export hcasim_limit_rate
func hcasim_limit_rate(key *C.struct_ibv_qp, in *C.struct_ibv_qp_rate_limit_attr) C.int {
	qp, err := qps.get(key)
	switch {
	case err != nil:
		return errno(err)
	case in.comp_mask != 0:
		return errno(invalid("comp_mask is %#x; it must be 0", in.comp_mask))
	}
	return errno(qp.limitRate(in.rate_limit, in.max_burst_sz))
}
