#include "view/inspection/inspection_view.h"
#include "view/json/json.h"

static json_t *count_or_null(uint64_t count, bool is_known)
{
    return is_known ? json_integer((json_int_t)count) : json_null();
}

static json_t *with_amount(json_t *object, struct amount amount)
{
    json_object_set_new(object, "blocks", json_integer((json_int_t)amount.blocks));
    json_object_set_new(object, "bytes", json_integer((json_int_t)amount.bytes));
    return object;
}

static json_t *json_of_origin(const struct inspected_type *type)
{
    const struct inspected_origin *origin = &type->origin;
    if (!origin->function)
        return json_null();
    return json_pack("{so so so sf}", "function", json_of_text(origin->function), "file",
                     json_of_text(origin->file), "line", count_or_null(origin->line, origin->line),
                     "share", (double)origin->sampled_bytes / (double)type->sampled_bytes);
}

static json_t *json_of_types(const struct inspection *inspection)
{
    json_t *types = json_array();
    const bool is_judged = !inspection->why_unjudged;
    for (size_t i = 0; i < inspection->types.count; i++) {
        const struct inspected_type *type = &inspection->types.items[i];
        json_t *item = with_amount(json_pack("{so sb}", "name", json_of_text(type->name), "guess",
                                             inspection_is_guess(type)),
                                   type->all);
        json_object_set_new(item, "guessed_blocks", json_integer((json_int_t)type->guessed.blocks));
        json_object_set_new(item, "lost_blocks", count_or_null(type->lost.blocks, is_judged));
        json_object_set_new(item, "lost_bytes", count_or_null(type->lost.bytes, is_judged));
        json_object_set_new(item, "allocated_by", json_of_origin(type));
        json_object_set_new(item, "contents", json_of_contents(type->contents));
        json_array_append_new(types, item);
    }
    return types;
}

static json_t *json_of_holder(const struct inspected_holder *holder)
{
    json_t *parts = json_array();
    for (const struct inspected_part *part = holder->parts;
         part < holder->parts + holder->part_count; part++)
        json_array_append_new(
            parts, with_amount(json_pack("{so so sb}", "path", json_of_text(part->path), "type",
                                         json_of_text(part->type), "guess", part->is_guess),
                               part->amount));
    json_t *item = with_amount(json_pack("{so so}", "path", json_of_text(holder->path), "root",
                                         json_of_text(holder->place)),
                               holder->amount);
    json_object_set_new(item, "parts", parts);
    json_object_set_new(item, "shared_with", json_of_text(holder->sharer));
    return item;
}

static json_t *json_of_losses(const struct inspection *inspection)
{
    const bool is_judged = !inspection->why_unjudged;
    return json_pack("{so so so so sI so}", "blocks",
                     count_or_null(inspection->lost.blocks, is_judged), "bytes",
                     count_or_null(inspection->lost.bytes, is_judged), "probably_blocks",
                     count_or_null(inspection->probably_lost.blocks, is_judged), "probably_bytes",
                     count_or_null(inspection->probably_lost.bytes, is_judged), "unjudged_blocks",
                     (json_int_t)inspection->unjudged.blocks, "unjudged_because",
                     json_of_text(inspection->why_unjudged));
}

static json_t *json_of_inspection(const struct inspection *inspection)
{
    static const char *const TERMS[MEMORY_TERMS] = {"allocator", "mappings", "stacks", "globals",
                                                    "files"};
    json_t *holders = json_array(), *notes = json_array(), *resident = json_object();
    for (size_t i = 0; i < inspection->holders.count; i++)
        json_array_append_new(holders, json_of_holder(&inspection->holders.items[i]));
    for (size_t i = 0; i < inspection->notes.count; i++)
        json_array_append_new(notes, json_of_text(inspection->notes.items[i]));
    for (size_t i = 0; i < MEMORY_TERMS; i++)
        json_object_set_new(
            resident, TERMS[i],
            count_or_null(inspection->resident[i], i != MEMORY_FILES || !inspection->core_path));
    json_t *document = with_amount(json_pack("{si so so}", "pid", inspection->pid, "command",
                                             json_of_text(inspection->command), "allocator",
                                             json_of_text(inspection->allocator)),
                                   inspection->in_use);
    json_object_update_new(
        document,
        json_pack("{sI sI so sb so so so so}", "free_bytes", (json_int_t)inspection->free_bytes,
                  "returnable_bytes", (json_int_t)inspection->returnable_bytes, "resident",
                  resident, "still", inspection->is_still, "lost", json_of_losses(inspection),
                  "types", json_of_types(inspection), "holders", holders, "notes", notes));
    json_object_set_new(document, "stopped_seconds", json_real((double)inspection->pause / 1e9));
    return document;
}

void inspection_print_json(const struct inspection *all, size_t count,
                           const struct uninspected *missing, size_t missing_count, FILE *stream)
{
    json_t *document = json_of_inspection(all), *descendants = json_array(), *left = json_array();
    for (size_t i = 1; i < count; i++)
        json_array_append_new(descendants, json_of_inspection(&all[i]));
    for (size_t i = 0; i < missing_count; i++)
        json_array_append_new(left, json_pack("{si so so}", "pid", missing[i].pid, "command",
                                              json_of_text(missing[i].command), "reason",
                                              json_of_text(missing[i].reason)));
    json_object_set_new(document, "descendants", descendants);
    json_object_set_new(document, "missing_processes", left);
    json_print(document, stream);
}
