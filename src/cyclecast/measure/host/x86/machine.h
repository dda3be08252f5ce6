/* What runner.c needs to know of x86-64. CODE_ADDRESS, REGISTERS and the like come from stub.py. */

enum {
    SYS_read = 0, SYS_write = 1, SYS_close = 3, SYS_mmap = 9, SYS_mprotect = 10, SYS_rt_sigaction = 13,
    SYS_rt_sigprocmask = 14, SYS_nanosleep = 35, SYS_setitimer = 38, SYS_getpid = 39, SYS_clone = 56,
    SYS_wait4 = 61, SYS_getppid = 110, SYS_sigaltstack = 131, SYS_prctl = 157, SYS_setrlimit = 160,
    SYS_exit_group = 231, SYS_perf_event_open = 298, SYS_seccomp = 317,
};
#define AUDIT_ARCHITECTURE 0xC000003E
#define COUNTER_OPTIONS 0
enum { calls_per_timing = 1 };  /* the time-stamp counter is fine enough */

/* In machine.S */
long system_call(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, long number);
extern const char after_system_call[], end_of_round[];
void prepare_machine(void), restore_flags(void), run_chain(void), run_probe(void);
void run_rounds(u64 stub, u64 *registers, u64 entries);

static inline void publish_code(u64 start, u64 bytes) {}  /* the instruction cache sees stores */

static inline u64 read_time_stamp(void) {
    u64 low, high;
    __asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
    return high << 32 | low;
}

static inline long read_cycle_counter(unsigned index) {
    u64 low, high;
    __asm__ volatile("lfence; rdpmc; lfence" : "=a"(low), "=d"(high) : "c"(index) : "memory");
    return (long)((high << 32 | low) << 16) >> 16;  /* counters are 48 bits wide */
}
