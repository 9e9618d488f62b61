/* Protobuf messages that follow one another read as one, with their repeated fields joined. So each
 * sample, location and string is packed as a Profile of its own, and none is held for long. */
#include "codec/pprof/pprof_write.h"

#include <math.h>
#define ZLIB_CONST
#include <zlib.h>

#include "pprof.pb-c.h"
#include "profile/direction.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/text.h"

enum { BATCH_BYTES = 1 << 16 };

struct writer {
    const struct profile *profile;
    FILE *stream;
    z_stream zlib;
    VECTOR(uint8_t) batch;
    VECTOR(size_t) types; /* Those that every reader sees, and then a baseline's further ones. */
    size_t common_types;
    bool is_baseline;
    struct keyset strings, functions;
    struct map string_of_pointer;
    uint32_t *mapping_ids, *location_ids; /* 0 for those that no sample uses. */
    VECTOR(uint32_t) used_locations;
};

static void compress_batch(struct writer *writer, int flush)
{
    writer->zlib.next_in = writer->batch.items;
    writer->zlib.avail_in = writer->batch.count;
    do {
        Bytef packed[1 << 14];
        writer->zlib.next_out = packed;
        writer->zlib.avail_out = sizeof(packed);
        deflate(&writer->zlib, flush);
        fwrite(packed, 1, sizeof(packed) - writer->zlib.avail_out, writer->stream);
    } while (!writer->zlib.avail_out);
    writer->zlib.next_out = NULL;
    writer->batch.count = 0;
}

static void emit(struct writer *writer, const Pprof__Profile *part)
{
    pprof__profile__pack(part,
                         vector_extend(&writer->batch, pprof__profile__get_packed_size(part)));
    if (writer->batch.count >= BATCH_BYTES)
        compress_batch(writer, Z_NO_FLUSH);
}

#define EMIT_ONE(writer, field, message)                                                           \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __auto_type pointer = (message);                                                           \
        part.n_##field = 1;                                                                        \
        part.field = &pointer;                                                                     \
        emit(writer, &part);                                                                       \
    } while (0)

/* `text` is NULL, interned or a literal. */
static int64_t string_id(struct writer *writer, const char *text)
{
    if (!text)
        return 0;
    uint64_t *id = map_at(&writer->string_of_pointer, (uintptr_t)text);
    if (!*id) {
        const char *valid = text_utf8(text);
        *id = keyset_add(&writer->strings, valid, strlen(valid));
    }
    return *id;
}

static Pprof__ValueType value_type(struct writer *writer, const struct sample_type *type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.type = string_id(writer, type->name);
    message.unit = string_id(writer, type->unit);
    return message;
}

/* pprof compares only profiles that have the same types, and not every heap profile has these. */
static bool is_written_on_request(const char *type)
{
    return strcmp(type, "peak_space") == 0 || strcmp(type, "lost_space") == 0 ||
           strcmp(type, "lost_objects") == 0;
}

static void write_types(struct writer *writer, size_t chosen)
{
    const struct profile *profile = writer->profile;
    for (size_t type = 0; type < profile->types.count; type++) {
        const struct sample_type *written = &profile->types.items[type];
        if (type != chosen && is_written_on_request(written->name))
            continue;
        vector_push(&writer->types, type);
        Pprof__ValueType message = value_type(writer, written);
        EMIT_ONE(writer, sample_types, &message);
    }
    writer->common_types = writer->types.count;
    for (size_t type = 0; writer->is_baseline && type < profile->types.count; type++) {
        if (type == chosen || !is_written_on_request(profile->types.items[type].name))
            continue;
        vector_push(&writer->types, type);
        Pprof__ValueType message = value_type(writer, &profile->types.items[type]);
        EMIT_ONE(writer, further_types, &message);
    }
}

/* The variances of a difference would be too large if its two sides share samples. */
static bool can_be_baseline(const struct profile *profile)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.items[i].base)
            return false;
    return !profile->direction && (profile->has_variances || profile->snapshot.sampling.exact);
}

static void add_for_baseline(const struct writer *writer, const struct sample *sample,
                             double *variances, Pprof__Sample *message)
{
    message->further_values = message->values + writer->common_types;
    message->n_further_values = writer->types.count - writer->common_types;
    message->is_exact = sample->exact;
    if (sample->exact || !sample->variances)
        return;
    int64_t smallest = sample->site ? sample->site->smallest : sample->smallest;
    message->smallest_block = smallest < UINT32_MAX ? smallest : UINT32_MAX;
    message->variances = variances;
    for (size_t i = 0; i < writer->types.count; i++)
        variances[message->n_variances++] = sample->variances[writer->types.items[i]];
}

static uint32_t location_id(struct writer *writer, uint32_t location)
{
    if (!writer->location_ids[location]) {
        vector_push(&writer->used_locations, location);
        writer->location_ids[location] = writer->used_locations.count;
    }
    return writer->location_ids[location];
}

static void write_sample(struct writer *writer, const struct sample *sample, uint64_t *stack)
{
    int64_t values[PROFILE_MAX_TYPES];
    Pprof__Sample message = PPROF__SAMPLE__INIT;
    message.values = values;
    for (size_t i = 0; i < writer->types.count; i++)
        values[i] = sample->values[writer->types.items[i]];
    message.n_values = writer->common_types;
    double variances[PROFILE_MAX_TYPES];
    if (writer->is_baseline)
        add_for_baseline(writer, sample, variances, &message);
    message.location_ids = stack;
    for (size_t i = 0; i < sample->depth; i++)
        stack[message.n_location_ids++] = location_id(writer, sample->stack[i]);

    const char *pairs[][2] = {
        {"thread", sample->thread},
        {"kind", sample->kind ? profile_kind_names[sample->kind] : NULL},
        {"cut", sample->cut ? profile_cut_names[sample->cut] : NULL},
        {"pprof::base", sample->base ? "true" : NULL},
    };
    Pprof__Label labels[COUNT_OF(pairs)], *label_pointers[COUNT_OF(pairs)];
    message.labels = label_pointers;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (!pairs[i][1])
            continue;
        pprof__label__init(&labels[i]);
        labels[i].key = string_id(writer, pairs[i][0]);
        labels[i].text = string_id(writer, pairs[i][1]);
        label_pointers[message.n_labels++] = &labels[i];
    }
    EMIT_ONE(writer, samples, &message);
}

struct coverage {
    bool used, files, lines;
};

static void write_mapping(struct writer *writer, const struct module *module, uint64_t id,
                          struct coverage coverage)
{
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    message.id = id;
    message.start = module->start;
    message.limit = module->end;
    message.offset = module->offset;
    message.file = string_id(writer, module->path);
    message.build_id = string_id(writer, module->build_id);
    /* Every location gets a name, if only module+offset. Saying so keeps pprof from replacing
     * those with the nearest symbol, or with names from a rebuilt binary. */
    message.has_functions = true;
    message.has_filenames = coverage.files;
    message.has_line_numbers = message.has_inline_frames = coverage.lines;
    EMIT_ONE(writer, mappings, &message);
}

static void write_mappings(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct coverage *coverage = memory_zeroed(profile->modules.count, sizeof(*coverage));
    for (size_t i = 0; i < writer->used_locations.count; i++) {
        const struct location *location =
            &profile->locations.items[writer->used_locations.items[i]];
        if (location->module == NO_MODULE)
            continue;
        struct coverage *known = &coverage[location->module];
        known->used = true;
        known->files |= location->frame_count && location->frames->file;
        known->lines |= location->frame_count && location->frames->line;
    }
    uint32_t id = 0;
    /* Readers take the first mapping for the program. */
    for (int main = 1; main >= 0; main--)
        for (size_t i = 0; i < profile->modules.count; i++)
            if (profile->modules.items[i].main == main && (main || coverage[i].used)) {
                writer->mapping_ids[i] = ++id;
                write_mapping(writer, &profile->modules.items[i], id, coverage[i]);
            }
    free(coverage);
}

static uint64_t function_id(struct writer *writer, const struct frame *frame)
{
    Pprof__Function message = PPROF__FUNCTION__INIT;
    message.name = string_id(writer, frame->function);
    /* pprof shortens a name that equals its system name, and "(anonymous namespace)" goes with the
     * parameters. */
    const char *plain = strpbrk(frame->function, "(<") ? NULL : frame->function;
    message.system_name = string_id(writer, frame->symbol ?: plain);
    message.file = string_id(writer, frame->file);
    int64_t key[] = {message.name, message.system_name, message.file};
    size_t known = writer->functions.keys.count;
    message.id = 1 + keyset_add(&writer->functions, key, sizeof(key));
    if (message.id > known)
        EMIT_ONE(writer, functions, &message);
    return message.id;
}

/* Scrapers such as Alloy tell samples apart by their addresses alone, and a script's frame has
 * none. So it gets one that depends only on its line, above those of any code. */
static uint64_t address_of(const struct profile *profile, const struct location *location,
                           const struct frame *frame)
{
    if (location->address || !profile->snapshot.scripts)
        return location->address;
    const char *file = frame->file ?: "";
    uint64_t place = crc32_z(frame->line, (const Bytef *)file, strlen(file));
    uint64_t function = crc32_z(0, (const Bytef *)frame->function, strlen(frame->function));
    return 1UL << 62 | function >> 2 << 32 | place;
}

static void write_locations(struct writer *writer)
{
    struct frame_list frames = {0};
    VECTOR(Pprof__Line) lines = {0};
    VECTOR(Pprof__Line *) line_pointers = {0};
    for (size_t i = 0; i < writer->used_locations.count; i++) {
        uint32_t index = writer->used_locations.items[i];
        const struct location *location = &writer->profile->locations.items[index];
        frames.count = lines.count = line_pointers.count = 0;
        profile_location_frames(writer->profile, index, &frames);
        Pprof__Line *line = vector_extend(&lines, frames.count);
        for (size_t j = 0; j < frames.count; j++, line++) {
            pprof__line__init(line);
            line->function_id = function_id(writer, &frames.items[j]);
            line->line = frames.items[j].line;
            vector_push(&line_pointers, line);
        }
        Pprof__Location message = PPROF__LOCATION__INIT;
        message.id = i + 1;
        message.mapping_id =
            location->module == NO_MODULE ? 0 : writer->mapping_ids[location->module];
        message.address = address_of(writer->profile, location, frames.items);
        message.is_folded = name_gap_is_folded(frames.items->gap);
        message.n_lines = line_pointers.count;
        message.lines = line_pointers.items;
        EMIT_ONE(writer, locations, &message);
    }
    vector_free(&frames);
    vector_free(&lines);
    vector_free(&line_pointers);
}

static int64_t nanoseconds(double seconds)
{
    return seconds > 0 && seconds < 9e9 ? llround(seconds * 1e9) : 0;
}

static void write_strings_and_header(struct writer *writer, size_t chosen)
{
    const struct profile *profile = writer->profile;
    Pprof__Profile header = PPROF__PROFILE__INIT;
    Pprof__ValueType period_type = value_type(writer, &profile->period_type);
    header.period_type = profile->period_type.name ? &period_type : NULL;
    header.period = profile->period;
    header.longest_interval = writer->is_baseline ? profile_longest_period(profile) : 0;
    header.time_nanos = nanoseconds(profile->time);
    header.duration_nanos = nanoseconds(profile->duration);
    header.default_sample_type = string_id(writer, profile->types.items[chosen].name);
    int64_t comment;
    if (profile->direction) {
        comment = string_id(writer, intern_format(PPROF_ONE_WAY "%s", direction_name_of(profile)));
        header.comments = &comment;
        header.n_comments = 1;
    }
    for (size_t i = 0; i < writer->strings.keys.count; i++) {
        const struct key *text = &writer->strings.keys.items[i];
        EMIT_ONE(writer, strings, ((ProtobufCBinaryData){text->size, (uint8_t *)text->bytes}));
    }
    emit(writer, &header);
}

static void write_all(const struct profile *profile, size_t type, bool is_baseline, FILE *stream)
{
    struct writer writer = {.profile = profile, .stream = stream, .is_baseline = is_baseline};
    if (deflateInit2(&writer.zlib, Z_BEST_SPEED, Z_DEFLATED, 16 + MAX_WBITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        memory_exhausted();
    writer.mapping_ids = memory_zeroed(profile->modules.count, sizeof(uint32_t));
    writer.location_ids = memory_zeroed(profile->locations.count, sizeof(uint32_t));
    keyset_add(&writer.strings, "", 0);

    write_types(&writer, type);
    VECTOR(uint64_t) stack = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        stack.count = 0;
        write_sample(&writer, sample, vector_extend(&stack, sample->depth));
    }
    write_mappings(&writer);
    write_locations(&writer);
    write_strings_and_header(&writer, type);
    compress_batch(&writer, Z_FINISH);

    deflateEnd(&writer.zlib);
    vector_free(&stack);
    vector_free(&writer.batch);
    vector_free(&writer.types);
    vector_free(&writer.used_locations);
    keyset_free(&writer.strings);
    keyset_free(&writer.functions);
    map_free(&writer.string_of_pointer);
    free(writer.mapping_ids);
    free(writer.location_ids);
}

struct error *pprof_write(const struct profile *profile, size_t type, FILE *stream)
{
    write_all(profile, type, can_be_baseline(profile), stream);
    return NULL;
}

void pprof_write_for_scraper(const struct profile *profile, size_t type, FILE *stream)
{
    write_all(profile, type, false, stream);
}
