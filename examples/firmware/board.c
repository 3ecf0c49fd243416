#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_VALUE REGISTER(0xE000E018)
#define COPROCESSORS REGISTER(0xE000ED88)

enum { WRITE = 0x04, EXIT = 0x18, SUCCESS = 0x20026, FAILURE = 0x20023, TICKS = 0xFFFFFF };

int main(void);
extern char top_of_stack[];
static uint32_t started, idle;

static void semihost(int operation, uintptr_t argument)
{
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *label, uint32_t value)
{
    char text[14] = {[11] = '\n'}, *digit = text + 11;
    do {
        *--digit = (char)('0' + value % 10);
    } while (value /= 10);
    semihost(WRITE, (uintptr_t)label);
    semihost(WRITE, (uintptr_t)": ");
    semihost(WRITE, (uintptr_t)digit);
}

__attribute__((noipa)) void start_counting(void) { started = SYSTICK_VALUE; }

/* With -icount shift=7 an instruction takes 128 ns, and SysTick runs at 25 MHz. */
__attribute__((noipa)) uint32_t counted(void)
{
    return (((started - SYSTICK_VALUE) & TICKS) * 5 + 8) / 16 - idle;
}

static void fail(void) { semihost(EXIT, FAILURE); }

/* Apart from `boot`, which must touch no float before the FPU is on. */
__attribute__((noipa)) static int run(void) { return main(); }

void boot(void)
{
    COPROCESSORS |= 0xF << 20;
    __asm__ volatile("isb");
    SYSTICK_RELOAD = TICKS;
    SYSTICK_CONTROL = 5; /* on, from the processor's clock */
    while (!SYSTICK_VALUE) {}
    start_counting();
    idle = counted();
    semihost(EXIT, run() ? FAILURE : SUCCESS);
}

__attribute__((used, section(".vectors"))) static const uintptr_t vectors[] = {
    (uintptr_t)top_of_stack, (uintptr_t)boot, (uintptr_t)fail, (uintptr_t)fail};
