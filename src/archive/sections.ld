/* Keeps the shim's code and zeroed data together in a static program, so that stacks can leave out
   the one and scans the other. `run` knows such a program by the first section's name. */
SECTIONS {
    heapsamp_text : {
        HIDDEN(archive_text_start = .);
        *(.text .text.*)
        HIDDEN(archive_text_end = .);
    }
    .bss.heapsamp : {
        HIDDEN(archive_data_start = .);
        *(.bss .bss.*)
        HIDDEN(archive_data_end = .);
    }
}
