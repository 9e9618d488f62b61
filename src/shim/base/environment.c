#include "shim/base/environment.h"

#include "common/proc_text.h"
#include "common/spelling.h"
#include "shim/base/key_index.h"
#include "shim/base/log.h"
#include "shim/base/os.h"
#include "shim/base/run.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

extern void *__libc_stack_end __attribute__((weak));

/* The processes that share one value of HEAPPROFILE, or of CPUPROFILE. */
static struct tree {
    uint64_t key; /* of the value and the rank, as this process was given them */
    uint64_t id;
    char prefix[PATH_MAX], mark[PATH_MAX + 128];
} trees[2];

static struct tree *tree_of(enum option_id id)
{
    return &trees[id == OPTION_CPU_FILE];
}

static const char *mark_variable(enum option_id id)
{
    return id == OPTION_CPU_FILE ? OPTIONS_CPU_ROOT_VARIABLE : OPTIONS_ROOT_VARIABLE;
}

/* The kernel leaves argc, the arguments and then the variables at the top of the stack. */
static char **first_variables(void)
{
    uintptr_t *top = __libc_stack_end;
    return (char **)top + top[0] + 2;
}

static char *replacement[OPTION_COUNT + 1];
static bool is_replaced;

void environment_replace(const char *entries)
{
    size_t count = 0;
    for (; *entries && count < OPTION_COUNT; entries += strlen(entries) + 1)
        replacement[count++] = (char *)entries;
    replacement[count] = NULL;
    is_replaced = true;
}

static char **variables(void)
{
    static char *none[1];
    static bool libc_has_started;
    libc_has_started |= environ != NULL;
    if (is_replaced)
        return replacement;
    if (getauxval(AT_SECURE))
        return none;
    /* A null `environ` later on is clearenv's doing. */
    return environ ? environ : libc_has_started || !&__libc_stack_end ? none : first_variables();
}

static const char *value_in(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *environment_get(const char *name)
{
    for (char **entry = variables(); *entry; entry++)
        if (**entry == *name && value_in(*entry, name))
            return value_in(*entry, name);
    return NULL;
}

int64_t environment_option(enum option_id id, bool complain)
{
    const struct option_spec *spec = &options_table[id];
    const char *text = environment_get(spec->variable);
    int64_t value;
    if (text && options_parse(spec, text, &value))
        return value;
    if (text && complain)
        log_warning("%s=%.*s should be %s; using %s", spec->variable, 200, text,
                    options_expected(spec), spec->fallback);
    options_parse(spec, spec->fallback, &value);
    return value;
}

bool environment_is_set(enum option_id id)
{
    return environment_option(id, false);
}

static void complain_if_unknown(const char *entry)
{
    if (strncmp(entry, "HEAP_PROFILE", 12) != 0 && strncmp(entry, "HEAPPROFILE", 11) != 0)
        return;
    for (int id = 0; id < OPTION_COUNT; id++)
        if (value_in(entry, options_table[id].variable))
            return;
    char name[64];
    emit_string(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    struct spelling_guess guess = spelling_start(name);
    for (int id = 0; id < OPTION_COUNT; id++)
        spelling_consider(&guess, options_table[id].variable);
    if (guess.best)
        log_warning("%s is not a known variable; did you mean %s?", name, guess.best);
    else
        log_warning("%s is not a known variable, and is ignored", name);
}

void environment_read_options(bool complain)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        run.options[id] = environment_option(id, complain && !options_is_of_time(id));
    for (char **entry = variables(); complain && *entry; entry++)
        complain_if_unknown(*entry);

    const struct option_spec *spec = &options_table[OPTION_LIVE_DIR];
    const char *folder = environment_get(spec->variable);
    struct emitter out = emit_into(run.live_folder, sizeof run.live_folder);
    os_absolute_path(&out, folder && *folder ? folder : spec->fallback);
    emit_terminate(&out);
}

static bool is_set(const char *name)
{
    const char *value = environment_get(name);
    return value && *value;
}

static bool write_rank(char *suffix, size_t size, const char *variable, const char *kind)
{
    const char *rank = is_set(variable) ? environment_get(variable) : "none";
    return !rank[strspn(rank, "0123456789")] && emit_string(suffix, size, ".%s-%s", kind, rank);
}

/* In gperftools' order. Returns true for a job that tells no rank, so that the pid must do. */
static bool find_rank_suffix(char *suffix, size_t size)
{
    suffix[0] = '\0';
    if (write_rank(suffix, size, "PMIX_RANK", "rank"))
        return false;
    if (is_set("SLURM_JOB_ID"))
        return !write_rank(suffix, size, "SLURM_PROCID", "slurmid");
    if (is_set("OMPI_HOME"))
        return true;
    write_rank(suffix, size, "PMI_RANK", "rank");
    return false;
}

/* The mark is "key:id:pid:start:stderr:prefix". A process with another key has been given a prefix
 * or a rank of its own, and begins a new tree. */
struct environment_lineage environment_find_lineage(enum option_id id)
{
    struct tree *tree = tree_of(id);
    enum { KEY, ID, PID, STARTED, STDERR, FIELDS };
    const char *given = environment_get(options_table[id].variable);
    char suffix[32];
    bool needs_pid = find_rank_suffix(suffix, sizeof suffix);
    tree->key = key_mix_text(key_mix_text(1, given), suffix);

    uint64_t fields[FIELDS] = {0};
    const char *mark = environment_get(mark_variable(id));
    for (int i = 0; mark && i < FIELDS; i++) {
        fields[i] = proc_text_number(&mark, 16);
        mark = *mark == ':' ? mark + 1 : NULL;
    }

    struct environment_lineage lineage = {.prefix = tree->prefix, .needs_pid = needs_pid};
    struct emitter out = emit_into(tree->prefix, sizeof tree->prefix);
    if (mark && fields[KEY] == tree->key) {
        emit_format(&out, "%s", mark);
        tree->id = fields[ID];
        bool same_start =
            !fields[STARTED] || !run_process_start() || fields[STARTED] == run_process_start();
        lineage.is_child = fields[PID] != (uint64_t)os_pid() || !same_start;
        lineage.root_started = fields[STARTED];
        lineage.is_redirected = lineage.is_child && fields[STDERR] != log_remember_stderr();
    } else {
        os_absolute_path(&out, given);
        emit_format(&out, "%s", suffix);
        tree->id = key_mix(key_mix(os_unix_time(), (uint64_t)os_pid()), os_now());
    }
    lineage.tree = tree->id;
    emit_terminate(&out);
    return lineage;
}

static struct environment_array moved;

struct environment_array environment_moved_array(void)
{
    return moved;
}

/* setenv would allocate, and some programs, bash among them, replace it. */
void environment_mark_root(enum option_id id)
{
    struct tree *tree = tree_of(id);
    char *mark = tree->mark;
    emit_string(mark, sizeof tree->mark, "%s=%lx:%lx:%lx:%lx:%lx:%s", mark_variable(id), tree->key,
                tree->id, (uint64_t)os_pid(), run_process_start(), log_remember_stderr(),
                tree->prefix);
    size_t count = 0;
    for (; environ && environ[count]; count++) {
        if (value_in(environ[count], mark_variable(id))) {
            environ[count] = mark;
            return;
        }
    }
    /* Some programs look for the auxiliary vector behind the variables, so it comes along. */
    size_t behind = 0;
    static char **with_vector;
    if (environ && ((&__libc_stack_end && environ == first_variables()) || environ == with_vector))
        do
            behind += 2;
        while (environ[count + behind - 1]);

    char **longer = environ ? os_map((count + 2 + behind) * sizeof *longer) : NULL;
    if (!longer)
        return;
    memcpy(longer, environ, count * sizeof *longer);
    longer[count] = mark;
    memcpy(longer + count + 2, environ + count + 1, behind * sizeof *longer);
    environ = longer;
    with_vector = behind ? longer : NULL;
    moved = (struct environment_array){longer, count + 1};
}
