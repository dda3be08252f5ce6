/* Times whole calls of the kernels that it is linked with.
 *
 *   PROGRAM [INDEX...]   prints "name cycles probe" for those kernels, or for all of them
 *   PROGRAM list         prints their names
 *   PROGRAM call INDEX   calls one kernel twice, untimed, so that a tracer can watch a warm call
 *
 * Cycles are those of one warm call with a fence after it, less the same for an empty function. The probe is the
 * time of a run of nops as a share of a chain's, which rises when a sibling thread is busy.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>

typedef uint64_t (*Run)(void);
extern struct kernel { const char *name; Run run; } kernels[];
__attribute__((weak)) void prepare(void) {}

#if defined(__x86_64__)
enum { ROUNDS = 20, CHAIN_CYCLES = 300 * ROUNDS };
#define FENCE() __asm__ volatile("lfence" : : : "memory")
#define REPEAT(copies, instruction) \
    __asm__ volatile("mov %0, %%ecx; .p2align 6; 1: .rept " #copies "; " instruction "; .endr; dec %%ecx; jnz 1b" \
                     : : "i"(ROUNDS) : "rax", "rcx", "cc")
#define CHAIN() REPEAT(100, "imul %%rax, %%rax")
#define PROBE() REPEAT(400, "nopl (%%rax)")
#define FLUSH_DENORMALS() __builtin_ia32_ldmxcsr(0x9fc0)
#define READ_CLOCK() __builtin_ia32_rdtsc()
#else
enum { ROUNDS = 200, CHAIN_CYCLES = 300 * ROUNDS };  /* the generic timer may step only once in 100 cycles */
#define FENCE() __asm__ volatile("dsb nsh; isb" : : : "memory")
#define REPEAT(copies, instruction) \
    __asm__ volatile("mov x9, %0\n.p2align 6\n1:\n.rept " #copies "\n" instruction "\n.endr\nsubs x9, x9, 1\nb.ne 1b" \
                     : : "i"(ROUNDS) : "x9", "x10", "cc")
#define CHAIN() REPEAT(300, "add x10, x10, x9")
#define PROBE() REPEAT(400, "nop")
#define FLUSH_DENORMALS() __asm__ volatile("msr fpcr, %0" : : "r"(1ul << 24))
#define READ_CLOCK() ({ uint64_t value; __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value)); value; })
#endif

#define NOW() ({ FENCE(); uint64_t now = READ_CLOCK(); FENCE(); now; })
#define TICKS(work) ({ uint64_t start = NOW(); work; (double)(NOW() - start); })

enum {
    SAMPLES = 17,
    WARM_CYCLES = 3000000,  /* wide vector units wake slowly */
    SAMPLE_CYCLES = 80000,
    EMPTY_READINGS = 5,
    CPU_SECONDS = 2,  /* for each kernel */
};
static const double SAME_WIDTH = 1.06, SAME_CLOCK = 1.03;

typedef struct { double cycles, probe; } Reading;
typedef struct { double chain, probe; } Pace;

static double reading_ticks;  /* what reading the clock costs */

__attribute__((noinline)) static Pace read_pace(void) {
    double chain = TICKS(CHAIN()) - reading_ticks;
    PROBE();  /* the kernel may have pushed it out of the op cache */
    return (Pace){chain, (TICKS(PROBE()) - reading_ticks) / chain};
}

static int by_cycles(const void *left, const void *right) {
    double a = ((const Reading *)left)->cycles, b = ((const Reading *)right)->cycles;
    return (a > b) - (a < b);
}

/* The lower quartile of the samples that had the core at its widest. Preempted ones sort above it. */
static Reading settle(Reading *samples) {
    double widest = 1e9;
    int kept = 0;
    for (int n = 0; n < SAMPLES; n++) {
        int narrower = 0;  /* take the fourth best, so that a quartile has something to go on */
        for (int other = 0; other < SAMPLES; other++) narrower += samples[other].probe <= samples[n].probe;
        if (narrower >= 4 && samples[n].probe < widest) widest = samples[n].probe;
    }
    for (int n = 0; n < SAMPLES; n++)
        if (samples[n].probe <= SAME_WIDTH * widest) samples[kept++] = samples[n];
    qsort(samples, kept, sizeof *samples, by_cycles);
    return (Reading){samples[kept / 4].cycles, widest};
}

__attribute__((noinline)) static Reading time_calls(Run volatile run) {
    Reading samples[SAMPLES];
    double warm_ticks = read_pace().chain / CHAIN_CYCLES * WARM_CYCLES;
    long calls = 0;
    for (uint64_t start = NOW(); NOW() - start < warm_ticks; calls++) run();
    calls = calls * SAMPLE_CYCLES / WARM_CYCLES + 2;
    Pace before = read_pace();
    for (int n = 0; n < SAMPLES; n++) {
        run();
        double ticks = TICKS(for (long call = 0; call < calls; call++) { run(); FENCE(); }) - reading_ticks;
        Pace after = read_pace();
        int is_steady = after.chain < SAME_CLOCK * before.chain && before.chain < SAME_CLOCK * after.chain;
        samples[n].cycles = ticks / calls * 2 * CHAIN_CYCLES / (before.chain + after.chain);
        samples[n].probe = !is_steady ? 1e6 : before.probe > after.probe ? before.probe : after.probe;
        before = after;
    }
    return settle(samples);
}

static uint64_t nothing(void) { return 0; }

static double empty_call(void) {
    Reading readings[EMPTY_READINGS];
    for (int n = 0; n < EMPTY_READINGS; n++) readings[n] = time_calls(nothing);
    qsort(readings, EMPTY_READINGS, sizeof *readings, by_cycles);
    return readings[1].cycles;
}

int main(int count, char **arguments) {
    int total = 0;
    while (kernels[total].name) total++;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    FLUSH_DENORMALS();
    if (count == 2 && !strcmp(arguments[1], "list")) {
        for (int index = 0; index < total; index++) puts(kernels[index].name);
        return 0;
    }
    if (count == 3 && !strcmp(arguments[1], "call")) {
        Run volatile run = kernels[atoi(arguments[2])].run;
        prepare();
        run();  /* binds any library function that it calls */
        run();
        return 0;
    }
    reading_ticks = 1e9;
    for (int n = 0; n < 100; n++) {
        double ticks = TICKS();
        if (ticks < reading_ticks) reading_ticks = ticks;
    }
    double empty = empty_call();
    for (int n = 0; n < (count > 1 ? count - 1 : total); n++) {
        int index = count > 1 ? atoi(arguments[n + 1]) : n;
        if (index < 0 || index >= total) break;
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS}, NULL);
        prepare();
        Reading reading = time_calls(kernels[index].run);
        printf("%s %.1f %.4f\n", kernels[index].name, reading.cycles - empty, reading.probe);
        fflush(stdout);
    }
}
