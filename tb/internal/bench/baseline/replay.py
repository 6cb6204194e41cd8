"""Puts two adapters through recorded traffic under cocotb, as bare.cpp does in C++.

Run as a program, in a directory with the files "stimulus" and "sources", it builds and runs
itself as a cocotb test, and leaves the CPU seconds of the timed cycles in the file "seconds".
"""

import io
import os
import struct
import time
import zlib
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge
from cocotb_tools.runner import get_runner

REGISTER_WRITE, REGISTER_READ, READ_DATA, WRITE_RESPONSE, FRAME = range(5)
BEAT_BYTES = 64
CYCLE_NS = 4
PS_PER_BYTE = 80
RESET_CYCLES = 4


class Input(NamedTuple):
    """One record of the stimulus."""

    kind: int
    due: int
    address: int
    value: int
    data: bytes


def words(stream: io.BytesIO, count: int) -> tuple[int, ...]:
    """Read 64-bit numbers."""
    return struct.unpack(f"<{count}Q", stream.read(8 * count))


def first_due(queue: deque[Input], cycle: int) -> Input | None:
    """Return the head of the queue, if its time has come."""
    return queue[0] if queue and queue[0].due <= cycle else None


class Node:
    """One adapter's ports. A signal is written only when it changes, and read only when it matters."""

    def __init__(self, pins: Any, stream: io.BytesIO) -> None:
        self.pins = pins
        self.driven: dict[str, int] = {}
        self.registers: deque[Input] = deque()
        self.reads: deque[Input] = deque()
        self.responses: deque[Input] = deque()
        self.frames: deque[Input] = deque()
        self.reset, self.overhead_bytes, self.expected, size = words(stream, 4)
        end = stream.tell() + size
        queues = [self.registers, self.registers, self.reads, self.responses, self.frames]
        while stream.tell() < end:
            kind, due, address, value, size = words(stream, 5)
            queues[kind].append(Input(kind, due, address, value, stream.read(size)))
        self.parts_done: set[str] = set()
        self.unanswered = self.read_offset = self.read_beat = self.frame_offset = 0
        self.wire_free_ps = self.sent = 0
        self.sending = False
        self.put(s_axil_wstrb=0xFF, s_axil_bready=1, s_axil_rready=1)
        self.put(m_axi_arready=1, m_axi_awready=1, m_axi_wready=1)

    def put(self, **values: int) -> None:
        """Drive signals."""
        for name, value in values.items():
            if self.driven.get(name) != value:
                self.driven[name] = value
                getattr(self.pins, name).value = int(value)

    def taken(self, channel: str) -> bool:
        """Report whether what was offered on a channel has been taken."""
        return bool(self.driven[channel + "valid"] and getattr(self.pins, channel + "ready").value)

    def drive(self, cycle: int) -> None:
        """Set the inputs for the next edge."""
        access = first_due(self.registers, cycle)
        writing = access is not None and access.kind == REGISTER_WRITE
        reading = access is not None and not writing and not self.parts_done and self.unanswered == 0
        if access:
            self.put(s_axil_awaddr=access.address, s_axil_araddr=access.address, s_axil_wdata=access.value)
        if read := first_due(self.reads, cycle):
            skipped = (read.address + self.read_offset) % BEAT_BYTES
            self.read_beat = BEAT_BYTES - skipped
            end = self.read_offset + self.read_beat
            beat = int.from_bytes(read.data[self.read_offset : end], "little") << 8 * skipped
            self.put(m_axi_rdata=beat, m_axi_rid=read.value, m_axi_rlast=end == len(read.data))
        if response := first_due(self.responses, cycle):
            self.put(m_axi_bid=response.value)
        if frame := first_due(self.frames, cycle):
            data = frame.data[self.frame_offset : self.frame_offset + BEAT_BYTES]
            self.frame_offset = (self.frame_offset + len(data)) % len(frame.data)
            last = self.frame_offset == 0
            self.put(s_axis_tdata=int.from_bytes(data, "little"), s_axis_tkeep=(1 << len(data)) - 1, s_axis_tlast=last)
            if last:
                self.frames.popleft()
        self.put(
            rst_i=cycle < self.reset + RESET_CYCLES,
            time_i=cycle * CYCLE_NS,
            s_axil_awvalid=writing and "s_axil_aw" not in self.parts_done,
            s_axil_wvalid=writing and "s_axil_w" not in self.parts_done,
            s_axil_arvalid=reading,
            m_axi_rvalid=read is not None,
            m_axi_bvalid=response is not None,
            s_axis_tvalid=frame is not None,
            m_axis_tready=self.sending or self.wire_free_ps < (cycle + 1) * CYCLE_NS * 1000,
        )

    def sample(self, cycle: int) -> None:
        """Follow the handshakes of this edge."""
        pins = self.pins
        if self.unanswered and pins.s_axil_bvalid.value:
            self.unanswered -= 1
        answered = "s_axil_ar" in self.parts_done and pins.s_axil_rvalid.value
        self.parts_done.update(filter(self.taken, ("s_axil_aw", "s_axil_w", "s_axil_ar")))
        if answered or self.parts_done == {"s_axil_aw", "s_axil_w"}:
            self.unanswered += not answered
            self.registers.popleft()
            self.parts_done.clear()
        if self.taken("m_axi_r"):
            self.read_offset += self.read_beat
            if self.driven["m_axi_rlast"]:
                self.reads.popleft()
                self.read_offset = 0
        if self.taken("m_axi_b"):
            self.responses.popleft()
        if self.driven["m_axis_tready"] and not self.driven["rst_i"] and pins.m_axis_tvalid.value:
            size = int(pins.m_axis_tkeep.value).bit_count()
            if not self.sending:
                self.wire_free_ps = max(self.wire_free_ps, cycle * CYCLE_NS * 1000) + self.overhead_bytes * PS_PER_BYTE
            self.wire_free_ps += size * PS_PER_BYTE
            self.sent = zlib.crc32(int(pins.m_axis_tdata.value).to_bytes(BEAT_BYTES, "little")[:size], self.sent)
            self.sending = not pins.m_axis_tlast.value


@cocotb.test()
async def replay(dut: Any) -> None:
    """Replay the stimulus, and check that the adapters send the recorded frames."""
    stream = io.BytesIO(Path("stimulus").read_bytes())
    start, end = words(stream, 2)
    nodes = [Node(dut.a, stream), Node(dut.b, stream)]
    Clock(dut.clk, CYCLE_NS, unit="ns").start(start_high=False)
    edge = RisingEdge(dut.clk)
    began = 0.0
    for cycle in range(end):
        if cycle == start:
            began = time.process_time()
        for node in nodes:
            node.drive(cycle)
        await edge
        for node in nodes:
            node.sample(cycle)
    seconds = time.process_time() - began
    assert all(node.sent == node.expected for node in nodes), "the adapters did not send the recorded frames"
    Path("seconds").write_text(f"{seconds}\n")


def main() -> None:
    """Build with cocotb's own runner, at the optimization that the simulator uses."""
    os.environ["MAKEFLAGS"] = f"-j{os.cpu_count()} CXX=g++ LINK=g++ AR=ar OPT_FAST=-O2 OPT_GLOBAL=-O2"
    runner = get_runner("verilator")
    runner.build(
        sources=[Path(name) for name in Path("sources").read_text().splitlines()],
        hdl_toplevel="pair",
        build_args=["-O3", "--x-assign", "fast", "--output-split-cfuncs", "2000", "-Wno-fatal"],
        timescale=("1ns", "1ps"),
    )
    runner.test(test_module="replay", hdl_toplevel="pair", test_dir=Path.cwd())


if __name__ == "__main__":
    main()
