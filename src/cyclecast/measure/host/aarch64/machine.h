/* What runner.c needs to know of AArch64. CODE_ADDRESS, REGISTERS and the like come from stub.py. */

enum {
    SYS_close = 57, SYS_read = 63, SYS_write = 64, SYS_exit_group = 94, SYS_nanosleep = 101, SYS_setitimer = 103,
    SYS_sigaltstack = 132, SYS_rt_sigaction = 134, SYS_rt_sigprocmask = 135, SYS_setrlimit = 164, SYS_prctl = 167,
    SYS_getpid = 172, SYS_getppid = 173, SYS_clone = 220, SYS_mmap = 222, SYS_mprotect = 226,
    SYS_perf_event_open = 241, SYS_wait4 = 260, SYS_seccomp = 277,
};
#define AUDIT_ARCHITECTURE 0xC00000B7
#define COUNTER_OPTIONS 3  /* 64 bits wide, and readable without a system call */

/* In machine.S */
long system_call(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, long number);
extern const char after_system_call[], end_of_round[];
void run_chain(void), run_probe(void), run_rounds(u64 stub, u64 *registers, u64 entries);

#define READ_FENCED(name) \
    ({ u64 value; __asm__ volatile("dsb nsh; isb; mrs %0, " name "; isb" : "=r"(value) : : "memory"); value; })

static inline u64 read_time_stamp(void) { return READ_FENCED("cntvct_el0"); }

/* Counter 31, the only one that is 64 bits wide on every core, unless another event holds it. */
static inline long read_cycle_counter(u64 index) {
    if (index == 31) return READ_FENCED("pmccntr_el0");
    __asm__ volatile("msr pmselr_el0, %0" : : "r"(index));
    return READ_FENCED("pmxevcntr_el0");
}

/* The generic timer may step only once in a hundred cycles, whatever frequency it reports. So whatever it
 * times is called this often, which brings a step down to a thousandth of the chain. */
static u64 calls_per_timing = 1;

static inline void prepare_machine(void) {
    enum { STEPS_PER_CHAIN = 1000, MOST_CALLS = 32 };
    u64 step = -1, chain = -1;
    for (int tries = 0; tries < 64; tries++) {
        u64 before = read_time_stamp(), start;
        while ((start = read_time_stamp()) == before) continue;
        run_chain();
        u64 ticks = read_time_stamp() - start;
        if (start - before < step) step = start - before;
        if (ticks < chain) chain = ticks;
    }
    u64 calls = 1 + STEPS_PER_CHAIN * step / (chain + 1);
    calls_per_timing = calls < MOST_CALLS ? calls : MOST_CALLS;
}

static inline void restore_flags(void) {}

/* The instruction cache does not see stores. */
static inline void publish_code(u64 start, u64 bytes) {
    u64 caches = READ_FENCED("ctr_el0"), data_line = 4 << (caches >> 16 & 15), code_line = 4 << (caches & 15);
    for (u64 at = 0; at < bytes; at += data_line) __asm__ volatile("dc cvau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    for (u64 at = 0; at < bytes; at += code_line) __asm__ volatile("ic ivau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish; isb" : : : "memory");
}
