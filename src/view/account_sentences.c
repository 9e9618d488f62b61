#include "view/account_sentences.h"

#include <math.h>

#include "profile/runtimes/runtimes.h"
#include "util/intern.h"
#include "util/readable.h"
#include "util/text.h"

enum { NAME_COLUMNS = 60 };

static const char *name_of_keeper(const struct series *series, const struct account *account)
{
    const char *name = series->last.allocator.name;
    return account->interpreter_holds         ? series->last.scripts->name
           : !name || name == intern("other") ? "the allocator"
                                              : name;
}

const char *sentence_of_maker(const struct series *series, const struct maker *maker)
{
    const struct frame *leaf = series_frame(series, maker->site, 0),
                       *blamed = series_blamed_frame(series, maker->site);
    const char *module = text_basename(leaf->module ?: "generated code");
    const char *text =
        leaf->unresolved ? module
        : leaf->language != LANGUAGE_NATIVE
            ? text_fit(leaf->function, NAME_COLUMNS)
            : intern_format("%s in %s", text_fit(leaf->function, NAME_COLUMNS), module);
    /* An allocator that is linked into the user's module passes for their code, but has no source.
     */
    const struct path *path = &series->paths.list.items[maker->site];
    for (size_t level = 0; level < path->depth && !blamed->file; level++) {
        const struct frame *frame = &series->paths.frames.items[path->frames[level]];
        blamed = frame->file && frame->module == blamed->module ? frame : blamed;
    }
    if (!blamed->file || !blamed->line || !series->sites.items[maker->site].is_own)
        return intern(text);
    if (blamed != leaf)
        text = intern_format("%s, for %s", text, text_fit(blamed->function, NAME_COLUMNS));
    return intern_format("%s at %s:%u", text, text_basename(blamed->file), blamed->line);
}

const char *sentence_of_cause(const struct series *series, const struct account *account)
{
    if (account->is_blind) {
        const char *maker =
            account->maker_count
                ? intern_format(", mapped by %s", sentence_of_maker(series, account->makers))
                : "";
        const char *place =
            account->runtime        ? intern_format(", in %s%s", account->runtime->heap, maker)
            : account->globals_fill ? ", in globals"
            : account->stacks_fill  ? ", in stacks"
            : account->cause == CAUSE_FILES ? intern_format(", in shared memory%s", maker)
                                            : maker;
        return intern_format("%s of growth%s is unseen%s", readable_size(account->unseen_bytes),
                             account->cause == CAUSE_UNEXPLAINED ? "" : " outside malloc", place);
    }
    if (account->cause == CAUSE_FILES && account->shared_bytes > account->file_bytes)
        return intern_format("the RSS grew by %s within shared memory of a fixed size",
                             readable_size(account->shared_bytes));
    if (account->cause == CAUSE_FILES)
        return intern_format("the heap does not explain the RSS, in which mapped files grew by %s",
                             readable_size(account->file_bytes));
    if (account->cause <= CAUSE_TRACKED || account->cause == CAUSE_UNEXPLAINED)
        return NULL;
    return intern_format("%s keeps %s besides the live blocks", name_of_keeper(series, account),
                         readable_size(account->terms[TERM_ALLOCATOR]));
}

const char *sentence_of_term(const struct series *series, const struct account *account,
                             enum term term)
{
    const char *labels[TERM_COUNT] = {
        [TERM_HEAP] = "in live blocks",
        [TERM_ALLOCATOR] = intern_format("that %s keeps", name_of_keeper(series, account)),
        [TERM_MAPPINGS] = "in mappings",
        [TERM_STACKS] = "in stacks",
        [TERM_GLOBALS] = "in globals",
        [TERM_FILTERED] = "that the filters leave out",
        [TERM_PROFILER] = "of heapsamp's own",
        [TERM_UNEXPLAINED] = "unexplained"};
    return labels[term];
}

static const char *of_terms(const struct series *series, const struct account *account)
{
    const char *list = "";
    for (size_t i = 0; i < TERM_COUNT; i++)
        if (fabs(account->terms[i]) > ACCOUNT_LEAST_TERM * fabs(account->bytes))
            list = intern_format("%s%s %s %s", list, *list ? "," : ":",
                                 readable_size(account->terms[i]),
                                 sentence_of_term(series, account, i));
    const struct memory_record *memory = &account->point->memory;
    return intern_format(
        "RSS is %s%s. %s %s%s.", readable_size(memory->rss),
        memory->swap ? intern_format(", and %s is swapped out", readable_size(memory->swap)) : "",
        series->last.sampling.is_attached ? "Since attaching, anonymous memory grew by"
                                          : "Anonymous memory is",
        readable_size(account->bytes), list);
}

static const char *unseen_advice(const struct series *series, const struct account *account)
{
    const struct snapshot *last = &series->last;
    if (account->runtime)
        return intern_format("heapsamp cannot see into %s. %s.", account->runtime->heap,
                             account->runtime->advice);
    if (account->maker_count && series->sites.items[account->makers->site].is_direct)
        return "The program fills that mapping itself. To see its blocks, report them with "
               "heapsamp_record_alloc.";
    if (account->maker_count)
        return "That code has an allocator of its own, which heapsamp cannot see into. Build or "
               "set "
               "it to use malloc; --mmap shows which calls make it grow.";
    if (account->globals_fill)
        return "A global array has been filling; nm -S --size-sort lists the largest. If it is a "
               "pool, report its blocks with heapsamp_record_alloc.";
    if (account->stacks_fill)
        return "Look for threads or coroutines that never end, or for a recursion that deepens.";
    if (account->cause == CAUSE_FILES)
        return last->sampling.records_mmap
                   ? "ipcs -m lists System V shared memory, and pmap -x all of it."
                   : "Set HEAP_PROFILE_MMAP=1 to see who maps shared files and memfds; ipcs -m "
                     "lists "
                     "System V shared memory.";
    if (snapshot_lacks_blocks(last))
        return "That may be the blocks that could not be recorded.";
    if (last->sampling.records_mmap && !last->sampling.records_malloc)
        return "Only mappings were recorded, so use HEAP_PROFILE_MMAP=1 to see malloc too.";
    if (last->allocator.name && text_ends_with(last->allocator.name, "malloc"))
        return "If the allocator is linked in, calls that the compiler has inlined may go past "
               "the hooks. heapsamp inspect can count those blocks.";
    if (last->sampling.records_mmap || last->sampling.records_aside)
        return "No call of mmap or sbrk made it, so look for direct system calls, as Go's runtime "
               "makes. pmap -x shows where it lies.";
    return "To see who maps it, use heapsamp run, or set HEAP_PROFILE_MMAP=1.";
}

/* Only what would change the largest term. */
static const char *release_advice(const struct series *series, const struct account *account)
{
    const char *allocator = series->last.allocator.name;
    if (account->interpreter_holds)
        return series->last.scripts->release_advice;
    if (allocator == intern("glibc"))
        return account->point->memory.threads > 2
                   ? "try malloc_trim(0), MALLOC_ARENA_MAX=2 or another allocator"
                   : "try malloc_trim(0), or another allocator";
    if (allocator == intern("jemalloc"))
        return "try MALLOC_CONF=background_thread:true,dirty_decay_ms:1000";
    return "see the allocator's settings for returning memory";
}

static const char *advice_of(const struct series *series, const struct account *account)
{
    if (account->is_blind)
        return unseen_advice(series, account);
    switch (account->cause) {
    case CAUSE_FILES:
        if (account->shared_bytes > account->file_bytes)
            return "Shared pages count in the RSS of each process that has touched them. heapsamp "
                   "cannot see what they hold.";
        return "Mapped files or shared memory grew: run with HEAP_PROFILE_MMAP=1 to see who maps "
               "them.";
    case CAUSE_ALLOCATOR_HOLDS:
        return intern_format("What %s keeps was freed (fragmentation, not a leak): %s.",
                             name_of_keeper(series, account), release_advice(series, account));
    case CAUSE_ALLOCATOR_OVERHEAD:
        return "What the allocator keeps is mostly headers and rounding, or blocks from before the "
               "recording: fewer and larger blocks would cost less.";
    default:
        return account->unseen_bytes ? unseen_advice(series, account) : NULL;
    }
}

const char *sentence_memory(const struct series *series, const struct leaks *leaks)
{
    const struct account *account = &leaks->account;
    if (account->cause == CAUSE_UNKNOWN)
        return NULL;
    const char *text = of_terms(series, account), *advice = advice_of(series, account);
    for (size_t i = 0; i < account->maker_count; i++)
        text =
            intern_format("%s\n%s was mapped by %s.", text, readable_size(account->makers[i].bytes),
                          sentence_of_maker(series, &account->makers[i]));
    return advice ? intern_format("%s\n%s", text, advice) : text;
}
