#include "view/ci/ci_report.h"

#include "util/intern.h"
#include "util/text.h"
#include "view/text/name_notes.h"

struct ci_row *ci_report_add_row(struct ci_section *section, const struct frame_list *frames,
                                 size_t blamed, size_t callers)
{
    struct ci_row *row = vector_extend(&section->rows, 1);
    name_notes_add(frames->items, frames->count, blamed);
    for (size_t i = blamed; i < frames->count && (!callers || i <= blamed + callers); i++) {
        vector_push(&row->frames, frames->items[i]);
        if (callers && strcmp(frames->items[i].function, "main") == 0)
            break;
    }
    return row;
}

const char *ci_report_place(const struct frame *frame)
{
    if (!frame->file)
        return frame->module && !frame->unresolved ? text_basename(frame->module) : "";
    const char *name = text_basename(frame->file);
    return frame->line ? intern_format("%s:%u", name, frame->line) : name;
}

void ci_report_free(struct ci_report *report)
{
    for (size_t i = 0; i < report->sections.count; i++) {
        struct ci_section *section = &report->sections.items[i];
        for (size_t row = 0; row < section->rows.count; row++)
            vector_free(&section->rows.items[row].frames);
        vector_free(&section->rows);
    }
    vector_free(&report->sections);
}
