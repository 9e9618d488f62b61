/* GitHub's and GitLab's Markdown. */
#include <ctype.h>

#include "util/text.h"
#include "view/ci/ci_report.h"

static bool is_alphanumeric(char byte)
{
    return isalnum((unsigned char)byte);
}

/* Besides markup, these sites make links of @name, #12, :smile:, www.a.org and https://a.org. A
 * comment shows nothing, and parts what they look for. */
static bool may_become_link(const char *start, const char *at)
{
    return (strchr("@#:", *at) && (isalpha((unsigned char)at[1]) || (*at != ':' && at[1]))) ||
           text_starts_with(at, "://") ||
           (*at == '.' && at - start >= 3 && strncasecmp(at - 3, "www", 3) == 0);
}

static void print_text(const char *text, FILE *stream)
{
    const char *start = text_printable(text);
    for (const char *at = start; *at; at++) {
        bool is_in_word = at > start && is_alphanumeric(at[-1]) && is_alphanumeric(at[1]);
        if (strchr("<>&", *at))
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", stream);
        else if (strchr("\\`*[]|~$#", *at) || (*at == '_' && !is_in_word))
            fprintf(stream, "&#%d;", *at);
        else
            fputc(*at, stream);
        if (may_become_link(start, at))
            fputs("<!---->", stream);
    }
}

/* Nothing is special in a code span, but renderers differ on how one holds these characters. */
static void print_code(const char *text, FILE *stream)
{
    if (!*text)
        return;
    text = text_printable(text);
    if (!strpbrk(text, "<>&\\`|[]")) {
        fprintf(stream, "`%s`", text);
        return;
    }
    fputs("<code>", stream);
    print_text(text, stream);
    fputs("</code>", stream);
}

static void print_row(const struct ci_report *report, const struct ci_row *row, FILE *stream)
{
    for (size_t i = 0; i < CI_MOST_COLUMNS && report->headings[i]; i++) {
        fputs("| ", stream);
        print_text(row->cells[i], stream);
        fputc(' ', stream);
    }
    fputs("| ", stream);
    for (size_t i = 0; i < row->frames.count; i++) {
        fputs(i ? "<br>from " : "", stream);
        print_code(frame_distinct_name(&row->frames.items[i]), stream);
        fputc(' ', stream);
        print_code(ci_report_place(&row->frames.items[i]), stream);
    }
    if (row->explanation) {
        fputs("<br>", stream);
        print_text(row->explanation, stream);
    }
    fputs(" |\n", stream);
}

static void print_paragraph(const char *start, const char *text, FILE *stream)
{
    fprintf(stream, "\n%s", start);
    print_text(text, stream);
    fputc('\n', stream);
}

static void print_section(const struct ci_report *report, const struct ci_section *section,
                          FILE *stream)
{
    fputs("\n### ", stream);
    print_code(section->title, stream);
    fputc('\n', stream);
    print_paragraph("", section->headline, stream);
    if (section->rows.count) {
        size_t columns = 0;
        fputc('\n', stream);
        for (; columns < CI_MOST_COLUMNS && report->headings[columns]; columns++)
            fprintf(stream, "| %s ", report->headings[columns]);
        fputs("| Site |\n", stream);
        while (columns--)
            fputs("|--:", stream);
        fputs("|---|\n", stream);
    }
    for (size_t i = 0; i < section->rows.count; i++)
        print_row(report, &section->rows.items[i], stream);
    if (section->notes)
        print_paragraph("", section->notes, stream);
}

void ci_report_markdown(const struct ci_report *report, FILE *stream)
{
    fprintf(stream, "## heapsamp %s\n", report->command);
    if (report->gate)
        print_paragraph(report->failure ? "**Failed:** " : "**Passed:** ",
                        report->failure ?: report->gate, stream);
    for (size_t i = 0; i < report->sections.count; i++)
        print_section(report, &report->sections.items[i], stream);
}
