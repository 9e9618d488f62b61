/* The "key=value" fields of a snapshot's records, and the types of their values. */
#pragma once

#include "util/lines.h"

enum field_type { FIELD_COUNT, FIELD_SECONDS, FIELD_FLAG, FIELD_TEXT, FIELD_ADDRESS };

/* Where a value goes in a structure. A table of them ends with a row of zeros. */
struct field {
    const char *record, *key;
    enum field_type type;
    size_t offset;
};

/* Stores the fields of `line` that `fields` lists for `record`, and skips the others. */
struct error *fields_read(const struct lines *lines, struct cursor record, struct cursor line,
                          const struct field *fields, void *target);

/* Takes the next field from `line`. False at its end. */
bool fields_next(struct cursor *line, struct cursor *key, struct cursor *value);

struct error *fields_bad_value(const struct lines *lines, struct cursor key);

/* Undoes %XX. NULL for an empty value. */
const char *fields_decode_text(struct cursor value);

bool fields_parse_count(struct cursor value, int64_t *count);

/* An empty value leaves `variance` as it is. */
bool fields_parse_variance(struct cursor value, double *variance);

bool fields_parse_address(struct cursor value, uint64_t *address);

/* The index of `value` in `names`. A name from a later release reads as `otherwise`. */
uint8_t fields_find_name(struct cursor value, const char *const *names, uint8_t count,
                         uint8_t otherwise);
