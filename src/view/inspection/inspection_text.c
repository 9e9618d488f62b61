#include "util/intern.h"
#include "util/readable.h"
#include "util/terminal.h"
#include "util/text.h"
#include "view/inspection/inspection_view.h"
#include "view/lead_sentences.h"

enum { FIGURES_WIDTH = 32, SHOWN_PARTS = 3, SHOWN_LOST_TYPES = 5 };
/* Of all bytes in use. Smaller rows are left out, but for the first few. */
#define LEAST_SHARE 0.005
#define LEAST_SHARE_WITH_PARTS 0.1

struct page {
    const struct inspection *inspection;
    struct terminal terminal;
    FILE *stream;
    size_t rows;
};

static const char *amount_text(struct amount amount)
{
    return intern_format("%s in %s", readable_size(amount.bytes),
                         readable_counted(amount.blocks, "block"));
}

static double share_of(const struct page *page, struct amount amount)
{
    return (double)amount.bytes / (double)(page->inspection->in_use.bytes ?: 1);
}

static bool is_shown(const struct page *page, size_t index, struct amount amount)
{
    return !page->rows ||
           (index < page->rows && (index < 3 || share_of(page, amount) >= LEAST_SHARE));
}

static void print_row(const struct page *page, struct amount amount, const char *style,
                      const char *text)
{
    text = text_printable(text);
    if (page->terminal.columns > 2 * FIGURES_WIDTH)
        text = text_fit(text, page->terminal.columns - FIGURES_WIDTH - 1);
    fprintf(page->stream, "%s%11s %5.1f%% %11s  %s%s\n", style, readable_size(amount.bytes),
            100 * share_of(page, amount), readable_count((double)amount.blocks).text, text,
            *style ? page->terminal.reset : "");
}

static void print_heading(const struct page *page, const char *title)
{
    fprintf(page->stream, "\n%s%11s %6s %11s  %s%s\n", page->terminal.bold, "Bytes", "Share",
            "Blocks", title, page->terminal.reset);
}

static void print_memory(const struct page *page)
{
    static const char *const TERMS[MEMORY_TERMS] = {"the allocator's", "mapped outside it",
                                                    "stacks", "globals", "files"};
    const struct inspection *inspection = page->inspection;
    const size_t count = inspection->core_path ? MEMORY_FILES : MEMORY_TERMS;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += inspection->resident[i];
    fprintf(page->stream, "%-9s %s", inspection->core_path ? "Written" : "Resident",
            readable_size(total));
    for (size_t i = 0, shown = 0; i < count; i++)
        if (inspection->resident[i] > total / 100)
            fprintf(page->stream, "%s %s %s", shown++ ? "," : ":",
                    readable_size(inspection->resident[i]), TERMS[i]);
    fputc('\n', page->stream);
}

static void print_summary(const struct page *page)
{
    const struct inspection *inspection = page->inspection;
    const struct terminal *terminal = &page->terminal;
    fprintf(page->stream, "%s%s%s, %s %d, %zu thread%s, %s\n\n", terminal->bold,
            text_printable(inspection->command), terminal->reset,
            inspection->core_path ? "a core of process" : "process", inspection->pid,
            inspection->threads, inspection->threads == 1 ? "" : "s",
            inspection->allocator ?: "unknown allocator");
    print_memory(page);
    if (inspection->allocator || inspection->in_use.blocks)
        fprintf(page->stream, "In use    %s%s\n", amount_text(inspection->in_use),
                inspection->why_unjudged ? ", as far as the heap could be read" : "");
    else
        fputs("In use    not known\n", page->stream);
    if (inspection->allocator)
        fprintf(page->stream, "Free      %s, of which %s could go back to the system\n",
                readable_size(inspection->free_bytes), readable_size(inspection->returnable_bytes));
    if (inspection->why_unjudged)
        fprintf(page->stream, "Lost      %snot known: %s%s\n", terminal->yellow,
                text_printable(inspection->why_unjudged), terminal->reset);
    else if (!inspection->lost.blocks)
        fputs(inspection->unjudged.blocks || !inspection->is_still ? "Lost      none proved\n"
                                                                   : "Lost      none found\n",
              page->stream);
    else
        fprintf(page->stream, "Lost      %sat least %s%s%s\n", terminal->red,
                amount_text(inspection->lost), terminal->reset,
                inspection->probably_lost.blocks
                    ? intern_format(", of which %s only probably",
                                    readable_count((double)inspection->probably_lost.blocks).text)
                    : "");
    if (inspection->unjudged.blocks && !inspection->why_unjudged)
        fprintf(page->stream, "Unjudged  %s: no pointer was seen, but %s may hold one\n",
                amount_text(inspection->unjudged),
                inspection->unseen_place ?: "a thread's registers");
}

static void print_holders(const struct page *page)
{
    const struct inspection *inspection = page->inspection;
    for (size_t i = 0; i < inspection->holders.count; i++) {
        const struct inspected_holder *holder = &inspection->holders.items[i];
        if (!is_shown(page, i, holder->amount))
            break;
        if (!i)
            print_heading(page, "Held by");
        const char *name =
            holder->place ? intern_format("%s  (%s)", holder->path, holder->place) : holder->path;
        print_row(page, holder->amount, "",
                  holder->sharer ? intern_format("%s, shared with %s", name, holder->sharer)
                                 : name);
        for (size_t at = 0; at < holder->part_count && at < SHOWN_PARTS &&
                            share_of(page, holder->amount) >= LEAST_SHARE_WITH_PARTS;
             at++) {
            const struct inspected_part *part = &holder->parts[at];
            const char *rest = text_starts_with(part->path, holder->path)
                                   ? part->path + strlen(holder->path)
                                   : part->path;
            if (part->amount.bytes >= holder->amount.bytes / 20)
                print_row(page, part->amount, page->terminal.dim,
                          intern_format("  %s%s%s%s", rest, *rest ? ": " : "", part->type,
                                        part->is_guess ? " (a guess)" : ""));
        }
    }
}

static const char *origin_text(const struct inspected_type *type)
{
    const struct inspected_origin *origin = &type->origin;
    if (!origin->function)
        return "";
    return intern_format(
        ", %.0f%% from %s%s", 100 * (double)origin->sampled_bytes / (double)type->sampled_bytes,
        origin->function,
        origin->file ? intern_format(" (%s:%u)", text_basename(origin->file), origin->line) : "");
}

static void print_type(const struct page *page, const struct inspected_type *type,
                       struct amount amount, bool with_contents)
{
    print_row(page, amount, "",
              intern_format("%s%s%s", type->name, inspection_is_guess(type) ? " (a guess)" : "",
                            origin_text(type)));
    for (const struct content *content = type->contents; content && with_contents;
         content = content->next)
        fprintf(page->stream, "%*s  %s\n", FIGURES_WIDTH, "", sentence_of_content(content));
}

static int compare_losses(const void *left, const void *right)
{
    return COMPARE(((const struct inspected_type *)right)->lost.bytes,
                   ((const struct inspected_type *)left)->lost.bytes);
}

static void print_types(const struct page *page)
{
    const struct inspection *inspection = page->inspection;
    VECTOR(struct inspected_type) lost = {0};
    for (size_t i = 0; i < inspection->types.count; i++) {
        const struct inspected_type *type = &inspection->types.items[i];
        if (!i)
            print_heading(page, "Type");
        if (is_shown(page, i, type->all))
            print_type(page, type, type->all, !type->lost.blocks);
        if (type->lost.blocks)
            vector_push(&lost, *type);
    }
    vector_sort(&lost, compare_losses);
    for (size_t i = 0; i < lost.count && (i < SHOWN_LOST_TYPES || !page->rows); i++) {
        if (!i)
            print_heading(page, "Lost");
        print_type(page, &lost.items[i], lost.items[i].lost, true);
    }
    vector_free(&lost);
}

static void print_notes(const struct page *page)
{
    const struct inspection *inspection = page->inspection;
    uint64_t nameless = 0;
    for (size_t i = 0; i < inspection->types.count; i++)
        nameless +=
            inspection->types.items[i].is_nameless ? inspection->types.items[i].all.bytes : 0;
    const bool needs_debug_info =
        !inspection->has_debug_info && nameless > inspection->in_use.bytes / 4;
    if (needs_debug_info || inspection->notes.count || !inspection->is_still || inspection->pause)
        fputc('\n', page->stream);
    if (!inspection->is_still)
        fputs("The process ran while it was read, so the figures are not of one instant; see "
              "--stop.\n",
              page->stream);
    if (inspection->pause)
        fprintf(page->stream, "The process was stopped for %s.\n",
                readable_seconds((double)inspection->pause / 1e9).text);
    if (needs_debug_info)
        fputs(
            "The program's debug information would name more types and fields; see --binary-dir.\n",
            page->stream);
    for (size_t i = 0; i < inspection->notes.count; i++)
        fprintf(page->stream, "Note: %s.\n", text_printable(inspection->notes.items[i]));
}

void inspection_print_text(const struct inspection *inspection, size_t rows, FILE *stream)
{
    const struct page page = {inspection, terminal_of(stream), stream, rows};
    print_summary(&page);
    print_holders(&page);
    print_types(&page);
    print_notes(&page);
}
