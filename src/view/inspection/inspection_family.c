#include "analysis/leak/workers.h"
#include "util/readable.h"
#include "util/text.h"
#include "view/inspection/inspection_view.h"

enum { MOST_IN_FULL = 3, TITLE_COLUMNS = 40, ODD_FACTOR = 2, ODD_BYTES = 256 << 10 };

/* Indexes of inspections, worst first. */
struct group {
    VECTOR(size_t) members;
};

static int worst_first(const void *left, const void *right, void *all)
{
    const struct inspection *a = (const struct inspection *)all + *(const size_t *)left,
                            *b = (const struct inspection *)all + *(const size_t *)right;
    /* A few lost bytes, which every worker may have inherited, do not outweigh a large heap. */
    return COMPARE(b->lost.bytes / ODD_BYTES, a->lost.bytes / ODD_BYTES)
               ?: COMPARE(b->in_use.bytes, a->in_use.bytes) ?: COMPARE(a->pid, b->pid);
}

static bool stands_out(uint64_t bytes, uint64_t usual)
{
    return bytes > ODD_FACTOR * usual + ODD_BYTES;
}

static void print_group(const struct inspection *all, const struct group *group, FILE *stream)
{
    const size_t count = group->members.count;
    const struct inspection *worst = &all[group->members.items[0]],
                            *usual = &all[group->members.items[count / 2]];
    const char *title = text_fit(text_printable(worst->command ?: ""), TITLE_COLUMNS);
    if (count == 1) {
        fprintf(stream, "Process %d \"%s\" holds %s.\n", worst->pid, title,
                readable_bytes((double)worst->in_use.bytes).text);
        return;
    }
    const bool is_odd = stands_out(worst->in_use.bytes, usual->in_use.bytes) ||
                        stands_out(worst->lost.bytes, usual->lost.bytes);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += all[group->members.items[i]].in_use.bytes;
    fprintf(stream, "%zu like processes \"%s\" hold %s in all. %s is %d, with %s; %d has %s.\n",
            count, title, readable_bytes((double)sum).text,
            is_odd ? "The odd one out" : "The worst", worst->pid,
            readable_bytes((double)worst->in_use.bytes).text, usual->pid,
            readable_bytes((double)usual->in_use.bytes).text);
}

void inspection_print_family_text(const struct inspection *all, size_t count, size_t rows,
                                  FILE *stream)
{
    inspection_print_text(all, rows, stream);
    VECTOR(size_t) order = {0};
    VECTOR(struct group) groups = {0};
    for (size_t i = 1; i < count; i++)
        vector_push(&order, i);
    vector_sort_with(&order, worst_first, all);
    for (size_t i = 0; i < order.count; i++) {
        const char *role = workers_role(all[order.items[i]].command ?: "");
        size_t at = 0;
        while (at < groups.count &&
               workers_role(all[*groups.items[at].members.items].command ?: "") != role)
            at++;
        struct group *group = at < groups.count ? &groups.items[at] : vector_extend(&groups, 1);
        vector_push(&group->members, order.items[i]);
    }
    for (size_t i = 0; i < groups.count; i++) {
        struct group *group = &groups.items[i];
        const bool is_in_full = i < MOST_IN_FULL || !rows;
        fputs(is_in_full || i == MOST_IN_FULL ? "\n----\n\n" : "", stream);
        if (!is_in_full || group->members.count > 1)
            print_group(all, group, stream);
        if (is_in_full)
            inspection_print_text(&all[*group->members.items], rows, stream);
        vector_free(&group->members);
    }
    vector_free(&groups);
    vector_free(&order);
}
