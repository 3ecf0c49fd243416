/* QEMU loads the data straight into RAM, so nothing is copied at boot. */
ENTRY(boot)
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) }
    .data 0x20000000 : { *(.data*) }
    .bss : { *(.bss*) }
    top_of_stack = 0x20100000;
}
