/* QEMU's mps2-an386 board: a console, and a count of instructions. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

void print(const char *label, uint32_t value);

/* The instructions between the two calls, up to five million. They are not cycles. */
void start_counting(void);
uint32_t counted(void);

#endif
