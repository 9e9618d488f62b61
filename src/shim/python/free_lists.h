/* Python keeps dead floats, tuples, lists, dicts and more in free lists, and takes new ones from
 * there, past any allocator. Such an object would stay charged to the line that first made it. So
 * while a leak is sought, nothing gets into those lists. There are three ways to keep it out:
 *
 * - A linked list takes no object if its count says that it is full, and gives none if its head is
 *   NULL. So a raised count closes it. From 3.14 on, that does for all of them.
 * - Until then a full collection resets the counts, and some lists are arrays that the count
 *   indexes. But they take no instance of a subclass. So a dying object is given a copy of its
 * type.
 * - A dict's table of keys has no type. Those that get into their list are freed again.
 *
 * An interpreter must be loaded, and only one thread at a time may call the first three. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Call it now and then. It does nothing unless the thread holds the GIL. Returns false if the next
 * call should come soon. */
bool free_lists_close(void);

/* Needs no GIL. */
void free_lists_open(void);

/* For a new interpreter. */
void free_lists_forget(void);

/* Call it with the GIL before an object of this size is allocated, since a dict's keys come next.
 */
void free_lists_tidy(void);
extern size_t free_lists_dict_size __attribute__((visibility("hidden")));
