/* Names come from other people's files and programs. These functions keep them text.
 * Each returns its argument if that needs no change, and otherwise an interned string. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Valid UTF-8: each stray byte becomes "\xNN". For JSON, HTML and protobuf. */
const char *text_utf8(const char *text);

/* Also escapes controls, line breaks and direction overrides. For terminals and line formats. */
const char *text_printable(const char *text);

/* Printable, and quoted if a shell needs that. */
const char *text_shell_word(const char *text);

/* The terminal columns that printable text fills. */
size_t text_width(const char *text);

/* Printable text of at most `columns`, with "..." in place of its middle if need be. */
const char *text_fit(const char *text, size_t columns);

/* A character in UTF-8, or NULL if there is none with that number. */
const char *text_of_code_point(unsigned code);

/* Bytes as lower-case hex digits. */
const char *text_hex(const void *bytes, size_t size);

/* What follows the last slash. */
const char *text_basename(const char *path);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Whether all of `text` matches `pattern`, in which `*` stands for any text and nothing else is
 * special. */
bool text_matches(const char *pattern, const char *text);
