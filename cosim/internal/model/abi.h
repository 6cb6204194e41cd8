// What Go and a built model say to each other. model.go mirrors hcasim_record and hcasim_node.
#ifndef HCASIM_ABI_H
#define HCASIM_ABI_H

#include <stdint.h>

// Go sends the first seven kinds, with `cycle` the earliest at which to act. Once the adapter has taken one of
// those from REGISTER_WRITE on, it comes back with the cycle of that. The model makes the others.
enum hcasim_kind {
  HCASIM_POWER_ON,
  HCASIM_POWER_OFF,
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
};

enum hcasim_flag { HCASIM_FAILED = 1, HCASIM_STRAY = 2, HCASIM_WATCHED = 4, HCASIM_HOLES = 8 };

typedef struct {
  uint64_t cycle, start, serial, address, value;
  uint32_t length;
  uint32_t data_offset, data_bytes;
  uint8_t kind, node, id, flags;
} hcasim_record;

typedef struct {
  uint64_t next;       // the next cycle in which something can happen without new input
  uint64_t evaluated;  // cycles so far
  uint64_t busy;       // those of them that could not have been skipped
  uint64_t still;      // busy cycles in a row in which no port moved
} hcasim_node;

typedef struct {
  uint64_t seed;
  uint64_t clock_mhz;
  uint64_t wave_from, wave_to;  // cycles
  double stall, gbps;
  uint32_t nodes;  // a bit for each adapter in this model
  uint8_t random_init, no_skip;
  uint8_t echo_data;  // inputs come back with their data
} hcasim_options;

// Valid until the next call.
typedef struct {
  const hcasim_record *records;
  const uint8_t *data;
  const hcasim_node *nodes;  // by index on the switch
  const char *printed;       // by $display and the like, or null
  const char *failure;       // or null; after one, only `close` may be called
  uint32_t record_count, data_bytes;
} hcasim_result;

typedef struct {
  uint32_t beat_bytes;
  const hcasim_result *(*open)(void **model, const hcasim_options *options, const char *wave_path);
  // Takes the inputs, then simulates the cycles before `end`.
  const hcasim_result *(*run)(void *model, const hcasim_record *inputs, uint32_t count, const uint8_t *data,
                              uint64_t end);
  // Returns 0 if it could not finish its files.
  int (*close)(void *model, const char *coverage_path);
} hcasim_library;

#endif
