/* Preloaded into an x86-64 program, this single-steps the second call of one function and ends the program.
 *
 * STEP_OFFSET is the function's distance from the program's entry point. The file STEP_FILE gets the 16 bytes at each
 * instruction that ran. It steps with the trap flag, since a debugger would pay for two task switches at each step.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_STEPS = 1000000, BREAKPOINT = 0xcc, TRAP_FLAG = 0x100, PAGE = 4096 };

static uint8_t *entry, *back, *last, first_byte, steps[MOST_STEPS][16];
static long traps, count;

static void on_trap(int number, siginfo_t *cause, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (++traps == 2) {  /* one instruction into the first call */
        *entry = BREAKPOINT;
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    if (traps <= 3) {  /* at the breakpoint */
        *entry = first_byte;
        registers[REG_RIP] = (greg_t)entry;
        registers[REG_EFL] |= TRAP_FLAG;
        back = *(uint8_t **)registers[REG_RSP];
        if (traps == 1) return;
    }
    uint8_t *at = (uint8_t *)registers[REG_RIP];
    if (at == back) {
        FILE *file = fopen(getenv("STEP_FILE"), "wb");
        _exit(!file || fwrite(steps, sizeof *steps, count, file) < count || fclose(file));
    }
    if (traps > MOST_STEPS) _exit(1);
    if (at != last) memcpy(steps[count++], at, sizeof *steps);  /* `rep` stops after each element */
    last = at;
}

__attribute__((constructor)) static void set_breakpoint(void) {
    entry = (uint8_t *)getauxval(AT_ENTRY) + atol(getenv("STEP_OFFSET"));
    mprotect((void *)((uintptr_t)entry & -PAGE), PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    first_byte = *entry;
    *entry = BREAKPOINT;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
}
