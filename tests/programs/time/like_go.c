/* Has the note with which Go's linker marks a program, and no use for pthread_create. */
__asm__(".pushsection .note.go.buildid, \"a\", @note\n"
        ".balign 4; .long 4, 4, 4; .ascii \"Go\\0\\0name\"\n"
        ".popsection");

int main(void)
{
    return 0;
}
