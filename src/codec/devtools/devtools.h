/* What the two JSON formats of Chrome DevTools share. */
#pragma once

#include <jansson.h>

#include "codec/format.h"

/* Whether the text is a JSON object in which `key`, given with its quotes, is a key. */
bool devtools_has_key(struct cursor head, const char *key);

/* Parses the input and calls `read` on the profile in it. Errors name the input. */
struct error *devtools_read(const struct input *input, struct profile *profile,
                            struct error *(*read)(json_t *document, struct profile *profile));

/* A number, or a string that holds one, times `scale` and rounded. */
bool devtools_number(const json_t *value, double scale, int64_t *number);

/* The location of a node's function, in the present form or the old one. */
uint32_t devtools_locate(struct profile *profile, const json_t *node);

/* Writes the "callFrame" member. NULL is the root. */
void devtools_write_frame(const struct frame *frame, FILE *stream);

/* Closes the document. A difference gets the member "only", with its direction. */
void devtools_write_end(const struct profile *profile, FILE *stream);
