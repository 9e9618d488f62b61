// Encodes thumbnails with libpng. One in 1,500 has no width, and libpng jumps out.
#include <png.h>
#include <stdio.h>

static void discard(png_structp png, png_bytep data, size_t size)
{
    (void)png, (void)data, (void)size;
}

static int write_thumbnail(int width)
{
    png_byte row[8] = {0};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    if (setjmp(png_jmpbuf(png)))
        return 0; // Leak: no png_destroy_write_struct.
    png_set_write_fn(png, NULL, discard, NULL);
    png_set_IHDR(png, info, width, 1, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
    png_write_info(png, info);
    png_write_row(png, row);
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    return 1;
}

int main(void)
{
    int written = 0;
    for (int i = 1; i <= 30000; i++)
        written += write_thumbnail(i % 1500 ? 8 : 0);
    printf("written %d\n", written);
}
