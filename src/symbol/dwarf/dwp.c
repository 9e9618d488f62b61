#include "symbol/dwarf/dwp.h"

#include <glob.h>
#include <inttypes.h>
#include <jansson.h>

#include "symbol/demangle.h"
#include "util/intern.h"

bool dwp_has_unit(const struct elf_file *package, uint64_t id)
{
    /* The index begins with a table of the units' IDs, which are hashes. */
    struct cursor index = elf_file_bytes(package, ".debug_cu_index");
    return memmem(index.at, cursor_size(index), &id, sizeof(id));
}

/* The newest on PATH: Debian's are called llvm-symbolizer-14 and so on. */
static const char *find_program(void)
{
    const char *best = "llvm-symbolizer";
    uint64_t best_version = 0;
    for (struct cursor rest = cursor_of(getenv("PATH") ?: ""); !cursor_done(rest);) {
        struct cursor folder = cursor_until(&rest, ':');
        glob_t found = {0};
        glob(intern_format("%.*s/llvm-symbolizer-[0-9]*", (int)cursor_size(folder), folder.at), 0,
             NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            struct cursor digits = cursor_of(strrchr(found.gl_pathv[i], '-') + 1);
            uint64_t version;
            if (cursor_unsigned(&digits, &version) && version > best_version) {
                best = intern(found.gl_pathv[i]);
                best_version = version;
            }
        }
        globfree(&found);
    }
    return best;
}

static const char *text_of(const json_t *object, const char *key)
{
    return intern_optional(json_string_value(json_object_get(object, key)));
}

static struct frame frame_of(const json_t *answer, bool inlined)
{
    struct frame frame = {.file = text_of(answer, "FileName"),
                          .line = json_integer_value(json_object_get(answer, "Line")),
                          .inlined = inlined};
    const char *name = text_of(answer, "FunctionName");
    if (!name)
        return frame;
    frame.function = demangle_any(name);
    frame.symbol = demangle_mangled(name) ? name : NULL;
    frame.parameters = demangle_parameters(name);
    return frame;
}

static void start(struct coprocess *reader, const struct dwp *dwp, const struct elf_file *skeleton,
                  const char *names)
{
    coprocess_start(reader,
                    (const char *[]){find_program(), intern_format("--obj=%s", skeleton->path),
                                     intern_format("--dwp=%s", dwp->file.elf ? dwp->file.path : ""),
                                     "--output-style=JSON", "--no-demangle", names, NULL});
}

static json_t *ask(struct coprocess *reader, uint64_t address)
{
    char question[sizeof("0x0123456789abcdef\n")];
    snprintf(question, sizeof(question), "0x%" PRIx64 "\n", address);
    return json_loads(coprocess_ask(reader, question) ?: "", 0, NULL);
}

/* If llvm-symbolizer cannot read the package, it silently answers from the symbol and line tables.
 * An inlined call, a declaration's line or a short name can only have come from the package. */
static bool can_read(struct dwp *dwp, const struct elf_file *skeleton, uint64_t address,
                     const json_t *list)
{
    dwp->is_readable |= json_array_size(list) > 1 ||
                        json_integer_value(json_object_get(json_array_get(list, 0), "StartLine"));
    if (dwp->is_readable || dwp->was_probed)
        return dwp->is_readable;
    struct coprocess probe;
    start(&probe, dwp, skeleton, "--functions=short");
    json_t *answer = ask(&probe, address);
    dwp->is_readable =
        text_of(json_array_get(json_object_get(answer, "Symbol"), 0), "FunctionName");
    dwp->was_probed = true;
    json_decref(answer);
    coprocess_stop(&probe);
    return dwp->is_readable;
}

bool dwp_frames(struct dwp *dwp, const struct elf_file *skeleton, uint64_t address,
                struct frame_list *frames)
{
    if (!dwp->was_started)
        start(&dwp->reader, dwp, skeleton, "--functions=linkage");
    dwp->was_started = true;
    json_t *answer = ask(&dwp->reader, address);
    const json_t *list = json_object_get(answer, "Symbol");
    size_t count = json_array_size(list);
    bool is_read = count && can_read(dwp, skeleton, address, list);
    for (size_t i = 0; is_read && i < count; i++) {
        struct frame frame = frame_of(json_array_get(list, i), i + 1 < count);
        if (frame.function || !frame.inlined)
            vector_push(frames, frame);
    }
    json_decref(answer);
    return is_read;
}

void dwp_close(struct dwp *dwp)
{
    coprocess_stop(&dwp->reader);
    elf_file_close(&dwp->file);
}
