/* Lists a native heap's blocks, by asking every finder and walking the regions that they found. */
#pragma once

#include "heaps/native/native_heap.h"

void native_start(struct native_heap *heap);
