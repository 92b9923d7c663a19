// A line being gathered from bytes that may be split anywhere.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "logjet_ingest.h"

#define MAX_LINE_BYTES 65536

typedef struct {
  size_t length;
  bool is_cut;
  char text[MAX_LINE_BYTES + 1];
} line_buffer;

static const lj_attribute CUT_ATTRIBUTE = {"logjet.truncated", "true", LJ_ATTRIBUTE_JSON};

static inline void line_add(line_buffer* line, uint8_t byte) {
  // A C string cannot hold a NUL.
  if (line->length < MAX_LINE_BYTES)
    line->text[line->length++] = byte ? (char)byte : ' ';
  else
    line->is_cut = true;
}

// Ends the text, less its line ending, and returns whether there is any.
static inline bool line_finish(line_buffer* line) {
  while (line->length > 0 && (line->text[line->length - 1] == '\n' || line->text[line->length - 1] == '\r'))
    line->length--;
  line->text[line->length] = '\0';
  return line->length > 0;
}

static inline void line_clear(line_buffer* line) {
  line->length = 0;
  line->is_cut = false;
}
