// What Go and a built model say to each other. model.go mirrors hcasim_record and hcasim_node.
#ifndef HCASIM_ABI_H
#define HCASIM_ABI_H

#include <stdint.h>

enum { HCASIM_MAX_NODES = 16, HCASIM_DMA_IDS = 4 };

// Go sends the kinds up to FRAME_IN, with `cycle` the earliest at which to act. Once the adapter has taken one of
// those from REGISTER_WRITE on, it comes back with the cycle of that. The model makes the others.
enum hcasim_kind {
  HCASIM_POWER_ON,
  HCASIM_POWER_OFF,
  HCASIM_HOLD,            // channel `id` stands still before cycle `value`
  HCASIM_REGISTER_WRITE,
  HCASIM_REGISTER_READ,   // comes back with `value`
  HCASIM_READ_DATA,
  HCASIM_WRITE_RESPONSE,
  HCASIM_FRAME_IN,        // comes back with `start`
  HCASIM_READ_ISSUED,
  HCASIM_WRITE_ISSUED,    // with HCASIM_HOLES, a strobe byte for each data byte follows the data
  HCASIM_FRAME_OUT,       // `start` is in picoseconds
  HCASIM_INTERRUPT,
  HCASIM_SETTLED,
  HCASIM_PRINTED,         // by $display and the like; the data is any piece of text
};

// With ONE_BEAT, a read that has FAILED fails only in the beat that holds its byte number `value`.
enum hcasim_flag { HCASIM_FAILED = 1, HCASIM_STRAY = 2, HCASIM_WATCHED = 4, HCASIM_HOLES = 8, HCASIM_ONE_BEAT = 16 };

enum hcasim_channel {
  HCASIM_LITE_AW, HCASIM_LITE_W, HCASIM_LITE_B, HCASIM_LITE_AR, HCASIM_LITE_R,
  HCASIM_DMA_AW, HCASIM_DMA_W, HCASIM_DMA_B, HCASIM_DMA_AR, HCASIM_DMA_R,
  HCASIM_LINK_IN, HCASIM_LINK_OUT,
  HCASIM_CHANNELS,
};

typedef struct {
  uint64_t cycle, start, serial, address, value;
  uint32_t length;
  uint32_t data_offset, data_bytes;
  uint8_t kind, node, id, flags;
} hcasim_record;

// An adapter after a run. The pointers are valid until the next call.
typedef struct {
  uint64_t cycle;      // where it stands
  uint64_t next;       // the next cycle in which something can happen without new input
  uint64_t evaluated;  // cycles so far
  uint64_t busy;       // those of them that could not have been skipped
  uint64_t still;      // busy cycles in a row in which no port moved
  uint64_t helped;     // cycles that a helper thread evaluated
  const hcasim_record *records;
  const uint8_t *data;
  const char *failure;  // or null; after one, only `close` may be called
  uint32_t record_count, data_bytes;
} hcasim_node;

typedef struct {
  uint64_t seed;
  uint64_t clock_mhz;
  uint64_t wave_from, wave_to;  // cycles
  double stall, gbps[HCASIM_MAX_NODES];
  uint32_t frame_overhead_bytes;
  uint32_t nodes;    // a bit for each adapter in this model
  uint32_t threads;  // at most, with the caller's
  uint8_t random_init, no_skip;
  uint8_t echo_data;  // inputs come back with their data
} hcasim_options;

// Each call returns null, or what went wrong outside any adapter: HCASIM_NO_MEMORY or other words.
#define HCASIM_NO_MEMORY "out of memory"
typedef struct {
  uint32_t beat_bytes;
  // `nodes` becomes an array by index on the switch, which each run fills in.
  const char *(*open)(void **model, const hcasim_node **nodes, const hcasim_options *options, const char *wave_path);
  // Takes the inputs, then simulates the cycles before `end`.
  const char *(*run)(void *model, const hcasim_record *inputs, uint32_t count, const uint8_t *data, uint64_t end);
  // Finishes the files.
  const char *(*finish)(void *model, const char *coverage_path);
  void (*close)(void *model);
} hcasim_library;

#endif
