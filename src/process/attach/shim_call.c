#include "process/attach/shim_call.h"

#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "process/attach/sandbox.h"

/* Mapped in the process during a visit. The thread's own stack may be small, or a coroutine's. */
struct scratch {
    char stack[ATTACH_STACK_SIZE];
    struct attach_request request;
};

/* A thread that was not made by glibc may have no descriptor. Before the shim's first use of it,
 * its part of the descriptor must be unused. */
static bool has_room_for_shim(const struct borrowed_thread *thread, const struct image *image)
{
    uint64_t words[(ATTACH_TLS_OFFSET + ATTACH_TLS_SIZE) / sizeof(uint64_t)], used = 0;
    const uint64_t pointer = thread->registers.fs_base;
    if (!image_fetch(image, pointer, words, sizeof(words)) || words[0] != pointer)
        return false;
    for (size_t i = ATTACH_TLS_OFFSET / sizeof(*words); i < COUNT_OF(words); i++)
        used |= words[i];
    return image->shim_entry || !used;
}

static struct error *ask(struct borrowed_thread *thread, const struct image *image, uint64_t place,
                         struct attach_request *request)
{
    size_t size = offsetof(struct attach_request, filter_steps);
    for (size_t i = 0; i < ATTACH_MOST_FILTERS; i++)
        size += request->filter_lengths[i] * sizeof(*request->filter_steps);
    request->registers = thread->registers;
    request->stack_pointer = thread->registers.rsp;
    request->waited = thread->wait_began ? process_now() - thread->wait_began : 0;
    request->thread_id_offset = image->thread_id_offset;
    request->answer.status = ATTACH_OTHER_VERSION;
    TRY(borrow_write(thread, place, request, size));
    TRY(borrow_write(thread, place + offsetof(struct attach_request, saved_pointers),
                     request->saved_pointers,
                     request->saved_pointer_count * sizeof(*request->saved_pointers)));
    TRY(borrow_call(thread, image->shim_entry, place, sandbox_allows(request, SYS_tgkill)));
    memset(request->indirect, 0, sizeof(request->indirect));
    struct attach_request *copy = memory_zeroed(1, sizeof(*copy));
    const bool is_read =
        image_fetch(image, place, copy, offsetof(struct attach_request, variables));
    if (is_read) {
        request->answer = copy->answer;
        request->answer.messages[sizeof(request->answer.messages) - 1] = '\0';
        thread->registers = copy->registers;
    }
    free(copy);
    return is_read ? NULL : error_new("it has ended");
}

struct error *shim_call(struct borrowed_thread *thread, struct image *image,
                        const struct shim_image *shim, struct attach_request *request)
{
    request->answer = (struct attach_answer){.status = ATTACH_BUSY};
    if (!image->shim_entry)
        image_find_shim(image);
    if (!has_room_for_shim(thread, image) || !borrow_prepare(thread))
        return NULL;
    uint64_t scratch, unused;
    TRY(error_context(borrow_system_call(thread,
                                         (const uint64_t[7]){SYS_mmap, 0, sizeof(struct scratch),
                                                             PROT_READ | PROT_WRITE,
                                                             MAP_PRIVATE | MAP_ANONYMOUS, -1},
                                         &scratch),
                      "it cannot map memory"));
    struct error *error = NULL;
    if (!image->shim_entry)
        error = error_context(shim_image_map(shim, thread, request, &image->shim_entry),
                              "it cannot map libheapsamp.so");
    error = error ?: ask(thread, image, scratch + offsetof(struct scratch, request), request);
    error_free(borrow_system_call(
        thread, (const uint64_t[7]){SYS_munmap, scratch, sizeof(struct scratch)}, &unused));
    return error;
}
