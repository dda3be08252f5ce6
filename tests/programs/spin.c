/* Spends known cycles in two functions, three parts to one. Built with -DLIBRARY, it is only the longer one. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHAIN(rounds) \
    for (long i = 0; i < rounds; i++) __asm__ volatile(".rept 50\n imul %%rax, %%rax\n .endr" ::: "rax", "cc")

void longer(void);
#ifndef CLIENT
__attribute__((noinline)) void longer(void) { CHAIN(300000); }
#endif

#ifndef LIBRARY
__attribute__((noinline)) void shorter(void) { CHAIN(100000); }

int main(int count, char **words) {
    char mode = count > 1 ? words[1][0] : 0;
    if (mode == 'k') raise(SIGKILL);
    if (mode == 'e') return atoi(getenv("STATUS"));
    shorter();
    if (mode == 'f' && fork()) return wait(0) < 0;
    longer();
    return 0;
}
#endif
