// Included ahead of Verilator's own files, so that the RTL neither prints nor ends the process.
#pragma once

#define VL_USER_FATAL
#define VL_USER_FINISH
#define VL_USER_STOP
#define VL_PRINTF hcasim_printf

int hcasim_printf(const char* format, ...) __attribute__((format(printf, 1, 2)));
