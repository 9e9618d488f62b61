/* What `top`, `diff` and `leaks` share for CI: --fail-above, --format and --json. */
#pragma once

#include "analysis/rank/limit.h"
#include "cli/command.h"
#include "view/ci/ci_report.h"

enum answer_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_MARKDOWN, FORMAT_JUNIT, FORMAT_COUNT };

extern const struct flag format_flags[];
enum answer_format gating_format(void);

/* The value of --fail-above, which the first parses. */
struct error *gating_set_limit(const char *value);
extern struct limit gating_limit;

/* Writes the report as Markdown or JUnit, whichever was asked for, and frees it. */
void gating_print(struct ci_report *report, FILE *stream);

/* Prints and frees a failure of --fail-above, and sets the exit status. NULL does nothing. */
void gating_fail(struct error *failure, struct invocation *invocation);
