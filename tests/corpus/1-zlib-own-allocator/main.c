// Compresses chunks with zlib, which allocates through the program's own counting callbacks.
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

static unsigned long requested;

static voidpf counted(voidpf context, uInt items, uInt size)
{
    (void)context;
    requested += (unsigned long)items * size;
    return calloc(items, size);
}

static void uncounted(voidpf context, voidpf block)
{
    (void)context;
    free(block);
}

static int pack_chunk(unsigned char *in, unsigned size, unsigned char *out, unsigned room)
{
    z_stream stream = {.zalloc = counted,
                       .zfree = uncounted,
                       .next_in = in,
                       .avail_in = size,
                       .next_out = out,
                       .avail_out = room};
    if (deflateInit(&stream, 6) != Z_OK)
        return 0;
    if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
        return 0; // Leak: no deflateEnd when the chunk does not shrink.
    deflateEnd(&stream);
    return 1;
}

int main(void)
{
    unsigned char in[4096], out[4000];
    int packed = 0;
    for (int chunk = 0; chunk < 600; chunk++) {
        for (size_t i = 0; i < sizeof in; i++)
            in[i] = chunk % 12 ? i % 7 : random();
        packed += pack_chunk(in, sizeof in, out, sizeof out);
    }
    printf("packed %d with %lu bytes\n", packed, requested);
}
