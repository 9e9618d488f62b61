/* JUnit's XML as Jenkins, GitLab and GitHub's actions read it. The gate, each section and each row
 * is a test case. */
#include "util/intern.h"
#include "util/text.h"
#include "view/ci/ci_report.h"

/* For contents and attributes. XML has no way to hold controls, U+FFFE or U+FFFF. */
static void print_text(const char *text, FILE *stream)
{
    for (const char *at = text_printable(text); *at; at++) {
        if (text_starts_with(at, "\xef\xbf\xbe") || text_starts_with(at, "\xef\xbf\xbf")) {
            at += 2;
            fputs("&#xfffd;", stream);
        } else if (strchr("<>&\"", *at)) {
            fputs(*at == '<'   ? "&lt;"
                  : *at == '>' ? "&gt;"
                  : *at == '&' ? "&amp;"
                               : "&quot;",
                  stream);
        } else {
            fputc(*at, stream);
        }
    }
}

static void print_attribute(const char *name, const char *value, FILE *stream)
{
    fprintf(stream, " %s=\"", name);
    print_text(value, stream);
    fputc('"', stream);
}

/* A case's details follow, and then end_case. `failure` may be NULL. */
static void begin_case(const char *group, const char *name, const struct frame *frame,
                       const char *failure, FILE *stream)
{
    fputs("    <testcase", stream);
    print_attribute("classname", group, stream);
    print_attribute("name", name, stream);
    if (frame && frame->file)
        print_attribute("file", frame->file, stream);
    if (frame && frame->line)
        fprintf(stream, " line=\"%u\"", frame->line);
    fputs(failure ? ">\n      <failure" : ">\n      <system-out", stream);
    if (failure)
        print_attribute("message", failure, stream);
    fputc('>', stream);
}

static void print_line(const char *text, FILE *stream)
{
    if (!text)
        return;
    print_text(text, stream);
    fputc('\n', stream);
}

static void end_case(bool has_failed, FILE *stream)
{
    fprintf(stream, "</%s>\n    </testcase>\n", has_failed ? "failure" : "system-out");
}

static const char *name_of(const struct frame *frame)
{
    const char *place = ci_report_place(frame);
    return intern_format("%s%s%s", frame_distinct_name(frame), *place ? " " : "", place);
}

static void print_row(const struct ci_report *report, const struct ci_section *section,
                      const struct ci_row *row, FILE *stream)
{
    const char *figures = "";
    for (size_t i = 0; i < CI_MOST_COLUMNS && report->headings[i]; i++)
        if (*row->cells[i])
            figures = intern_format("%s%s%s: %s", figures, *figures ? ", " : "",
                                    report->headings[i], row->cells[i]);
    const char *name = name_of(row->frames.items);
    /* Some systems join the cases that have one name. */
    size_t twins = 0;
    for (const struct ci_row *other = section->rows.items; other < row; other++)
        twins += other->frames.items->function == row->frames.items->function &&
                 other->frames.items->line == row->frames.items->line;
    begin_case(section->title, twins ? intern_format("%s (%zu)", name, twins + 1) : name,
               row->frames.items, row->fails ? figures : NULL, stream);
    print_line(figures, stream);
    print_line(row->explanation, stream);
    for (size_t i = 0; i < row->frames.count; i++)
        print_line(intern_format("%s %s", i ? "from" : "  at", name_of(&row->frames.items[i])),
                   stream);
    end_case(row->fails, stream);
}

void ci_report_junit(const struct ci_report *report, FILE *stream)
{
    size_t tests = report->gate != NULL, failures = report->failure != NULL;
    for (size_t i = 0; i < report->sections.count; i++) {
        const struct ci_section *section = &report->sections.items[i];
        tests += 1 + section->rows.count;
        for (size_t row = 0; row < section->rows.count; row++)
            failures += section->rows.items[row].fails;
    }
    const char *suite = intern_format("heapsamp %s", report->command);
    const char *attributes = intern_format(
        "name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"0\"", suite, tests, failures);
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n",
            attributes, attributes);
    if (report->gate) {
        begin_case(suite, "--fail-above", NULL, report->failure, stream);
        print_line(report->failure ?: report->gate, stream);
        end_case(report->failure, stream);
    }
    for (size_t i = 0; i < report->sections.count; i++) {
        const struct ci_section *section = &report->sections.items[i];
        begin_case(section->title, "summary", NULL, NULL, stream);
        print_line(section->headline, stream);
        print_line(section->notes, stream);
        end_case(false, stream);
        for (size_t row = 0; row < section->rows.count; row++)
            print_row(report, section, &section->rows.items[row], stream);
    }
    fputs("  </testsuite>\n</testsuites>\n", stream);
}
