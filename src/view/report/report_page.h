/* Puts JSON into an HTML page, where it stays text whatever it holds. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* For the inside of a script element. Releases the document. */
void report_page_write_json(json_t *document, FILE *stream);
