/* The pieces that every command's JSON shares. Each returns a new jansson reference. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "profile/profile.h"

/* Any bytes as a valid string; null for NULL. */
json_t *json_of_text(const char *text);

/* An array of frames, leaf first, as docs/json.md lists them. Unknown parts are null. */
json_t *json_of_stack(const struct frame *frames, size_t count);

/* One item of such a stack, printed, for the caller to free. */
char *json_text_of_frame(const struct frame *frame);

/* {samples, frees, shortened, snapshots, modules, hooks} */
json_t *json_of_drops(const struct snapshot *snapshot);

json_t *json_of_contents(const struct content *first);

/* Prints the document and a newline, and releases it. */
void json_print(json_t *document, FILE *stream);
