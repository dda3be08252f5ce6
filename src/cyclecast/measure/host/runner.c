/* The runner: a tiny process, pinned to one core, that times the jobs which arrive on standard input.
 *
 * It never runs a job's code itself. Each job gets a fork that locks itself down first, so that whatever
 * a block does dies with that fork. runner.py holds the other half of the two records below. There is no
 * C library; machine.h supplies everything that depends on the instruction set, and PAGE is the kernel's. */

typedef unsigned long u64;
#include "machine.h"

enum { SAMPLES = 15, MOST_PAGES = 48, MOST_CODE = 1 << 22 };
enum { MOST_TRIES = 4 * SAMPLES, MOST_NAPS = 8, MOST_MEMORY = 64 << 20 };
enum status { DIED, DONE, BUSY, SIGNALLED, TOO_MANY_PAGES, UNMAPPABLE, NO_COUNTER, NO_SANDBOX };

static struct {
    u64 code_bytes, most_pages, cpu_microseconds, use_counter;
    u64 probe_limit;  /* a sample counts while probe ticks <= chain ticks * probe_limit / 65536 */
    u64 entries;      /* into a stub in one call */
    u64 repeats;      /* if not 0, call the first stub this often and time nothing */
    u64 keeps_pages;  /* start with the pages that the job before found */
    struct stub { u64 offset, registers[REGISTERS]; } stubs[2];
} job;

static struct result {
    u64 status, signal, signal_code, address, wait_status;
    struct { u64 stub[2], chain, probe; } samples[SAMPLES];
} *result;  /* in the only page that a fork shares with the runner */
static struct found { u64 count, pages[MOST_PAGES]; } *found;  /* likewise */

static u64 pages[MOST_PAGES], page_count;

/* ---- Linux ---- */

enum { READ = 1, WRITE = 2, EXECUTE = 4, SHARED = 1, PRIVATE = 2, ANONYMOUS = 0x20, NO_REPLACE = 0x100000 };
enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGSEGV = 11, SIGCHLD = 17 };
enum { SIGALRM = 14, SIGPROF = 27, SIGSYS = 31, SEGV_MAPERR = 1 };
enum { PR_SET_PDEATHSIG = 1, PR_SET_DUMPABLE = 4, PR_SET_NAME = 15, PR_SET_NO_NEW_PRIVS = 38 };
enum { RLIMIT_CORE = 4, RLIMIT_AS = 9 };
enum { FRESH_PAGE = PRIVATE | ANONYMOUS | NO_REPLACE, ITIMER_REAL = 0, ITIMER_PROF = 2 };

#define sys(...) sys_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define sys_padded(number, a, b, c, d, e, f, ...) \
    system_call((u64)(a), (u64)(b), (u64)(c), (u64)(d), (u64)(e), (u64)(f), number)

static _Noreturn void leave(int status) {
    for (;;) sys(SYS_exit_group, status);
}

static _Noreturn void finish(enum status status) {
    result->status = status;
    leave(0);
}

static void transfer(int call, int file, void *data, u64 size) {
    for (long moved; size; size -= moved, data = (char *)data + moved)
        if ((moved = sys(call, file, data, size)) <= 0) leave(0);
}

static void handle(int signal, void *handler) {
    enum { SIGINFO = 4, RESTORER = 0x04000000, ONSTACK = 0x08000000, NODEFER = 0x40000000 };
    u64 action[4] = {(u64)handler, SIGINFO | RESTORER | ONSTACK | NODEFER, (u64)leave, 0};
    sys(SYS_rt_sigaction, signal, action, 0, 8);
}

/* ---- The clock: the core's cycle counter, or else a timer of constant rate ---- */

static volatile struct { unsigned version, compatible, lock, index; long offset; u64 times[2], abilities; } *counter;

static void open_counter(void) {
    enum { PINNED = 4, EXCLUDE_KERNEL = 32, EXCLUDE_HYPERVISOR = 64, USER_MAY_READ = 4 };
    static u64 cycles_event[8] = {64ul << 32, [5] = PINNED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR, [7] = COUNTER_OPTIONS};
    long file = sys(SYS_perf_event_open, cycles_event, 0, -1, -1, 0);
    counter = (void *)sys(SYS_mmap, 0, PAGE, READ, SHARED, file, 0);
    if ((long)counter < 0 || !(counter->abilities & USER_MAY_READ) || !counter->index) finish(NO_COUNTER);
    sys(SYS_close, file);
}

static u64 now(void) {
    if (!counter) return read_time_stamp();
    for (;;) {
        unsigned lock = counter->lock, index = counter->index;
        if (!index) finish(NO_COUNTER);
        u64 cycles = counter->offset + read_cycle_counter(index - 1);
        if (lock == counter->lock) return cycles;
    }
}

#define TICKS(call) ({ u64 start = now(); call; now() - start; })
#define REPEATED(call) for (u64 calls = counter ? 1 : calls_per_timing; calls--;) call

static u64 least(u64 a, u64 b) { return a < b ? a : b; }
static u64 most(u64 a, u64 b) { return a > b ? a : b; }

/* Ticks of a routine without the cost of reading the clock. */
static u64 net_ticks(void (*routine)(void)) {
    routine();  /* the stub may have pushed it out of the caches */
    u64 overhead = least(TICKS(), TICKS());
    return TICKS(REPEATED(routine())) - overhead;
}

static int at_full_width(u64 probe, u64 chain) { return probe << 16 <= chain * job.probe_limit; }

/* ---- Sampling, inside the sandbox ---- */

static void refill_pages(void) {
    for (u64 page = 0; page < page_count; page++) {
        u64 *words = (u64 *)pages[page];
        unsigned hash = pages[page] / 8 * 0x9E3779B1;
        for (int word = 0; word < PAGE / 8; word++, hash += 0x9E3779B1) words[word] = 0x12345000 + 64 * (hash >> 26);
    }
}

static u64 time_stub(struct stub *stub) {
    refill_pages();
    run_rounds(CODE_ADDRESS + stub->offset, stub->registers, job.entries);  /* to warm up */
    return TICKS(REPEATED(run_rounds(CODE_ADDRESS + stub->offset, stub->registers, job.entries)));
}

static void map_page(u64 page) {
    if (page_count >= least(job.most_pages, MOST_PAGES)) finish(TOO_MANY_PAGES);
    if (!page || sys(SYS_mmap, page, PAGE, READ | WRITE, FRESH_PAGE, -1, 0) != page) finish(UNMAPPABLE);
    found->pages[page_count] = pages[page_count] = page;
    found->count = ++page_count;
}

static _Noreturn void take_samples(void) {
    if (job.repeats) {
        for (u64 repeat = 0; repeat < job.repeats; repeat++) time_stub(&job.stubs[0]);
        finish(DONE);
    }
    time_stub(&job.stubs[1]);  /* finds most of the pages before any time goes into probes */
    u64 chain_before = net_ticks(run_chain), probe_before = net_ticks(run_probe);
    for (int tries = 0, kept = 0; tries < MOST_TRIES; tries++) {
        u64 fewer = time_stub(&job.stubs[0]), probe_between = net_ticks(run_probe);
        u64 more = time_stub(&job.stubs[1]), probe_after = net_ticks(run_probe);
        u64 chain_after = net_ticks(run_chain), chain = least(chain_before, chain_after);
        u64 probe = most(probe_before, most(probe_between, probe_after));
        int clock_steady = most(chain_before, chain_after) - chain <= chain / 32;
        if (clock_steady && at_full_width(probe, chain)) {
            result->samples[kept] = (typeof(result->samples[0])){{fewer, more}, chain_after, probe};
            if (++kept == SAMPLES) finish(DONE);
        }
        chain_before = chain_after, probe_before = probe_after;
    }
    finish(BUSY);
}

/* Never returns: sampling starts afresh on the signal stack, so the sandbox need not allow sigreturn. */
static _Noreturn void on_signal(int signal, struct { int number, error, code; u64 address; } *info) {
    restore_flags();
    result->signal = signal, result->signal_code = info->code, result->address = info->address;
    if (signal != SIGSEGV || info->code != SEGV_MAPERR) finish(SIGNALLED);
    map_page(info->address & -PAGE);
    take_samples();
}

/* ---- The sandbox ---- */

/* Only the runner's own system-call instruction works, and only to exit or to map one fresh data page. */
static long forbid_system_calls(void) {
    enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 0x06, TRAP = 0x00030000, ALLOW = 0x7fff0000 };
    enum { NUMBER = 0, ARCHITECTURE = 4, CALLER = 8, LENGTH = 24, PROTECTION = 32, FLAGS = 40, HIGH = 4 };
    enum { SET_MODE_FILTER = 1, SPEC_ALLOW = 4 };  /* or some kernels stop loads from bypassing stores */
#define REQUIRE(field, value) {LOAD, 0, 0, field}, {IF_EQUAL, 1, 0, value}, {RETURN, 0, 0, TRAP}
    u64 caller = (u64)after_system_call;
    struct { unsigned short code; unsigned char if_true, if_false; unsigned value; } filter[] = {
        REQUIRE(ARCHITECTURE, AUDIT_ARCHITECTURE),
        REQUIRE(CALLER, caller), REQUIRE(CALLER + HIGH, caller >> 32),
        {LOAD, 0, 0, NUMBER}, {IF_EQUAL, 0, 1, SYS_exit_group}, {RETURN, 0, 0, ALLOW},
        REQUIRE(NUMBER, SYS_mmap),
        REQUIRE(LENGTH, PAGE), REQUIRE(LENGTH + HIGH, 0),
        REQUIRE(PROTECTION, READ | WRITE), REQUIRE(FLAGS, FRESH_PAGE),
        {RETURN, 0, 0, ALLOW},
    };
    u64 program[2] = {sizeof filter / sizeof *filter, (u64)filter};
    return sys(SYS_seccomp, SET_MODE_FILTER, SPEC_ALLOW, program);
}

static long kill_after(int clock, u64 microseconds) {
    u64 timer[4] = {0, 0, microseconds / 1000000, microseconds % 1000000};
    return sys(SYS_setitimer, clock, timer, 0);
}

static _Noreturn void run_job(long runner) {
    if (job.use_counter) open_counter();
    for (int file = 0; file < 3; file++) sys(SYS_close, file);
    if (sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) || sys(SYS_getppid, 0) != runner ||
        kill_after(ITIMER_PROF, job.cpu_microseconds) ||
        kill_after(ITIMER_REAL, 30 * job.cpu_microseconds) ||  /* the kernel puts split locks to sleep */
        forbid_system_calls())
        finish(NO_SANDBOX);
    u64 kept = job.keeps_pages ? least(found->count, MOST_PAGES) : 0;
    for (found->count = 0; page_count < kept;) map_page(found->pages[page_count]);
    take_samples();
}

/* What every fork inherits. */
static long prepare(void) {
    static char signal_stack[1 << 20];
    static const int faults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
    u64 stack[3] = {(u64)signal_stack, 0, sizeof signal_stack}, nothing[2] = {0, 0};
    u64 memory[2] = {MOST_MEMORY, MOST_MEMORY};
    for (u64 index = 0; index < sizeof faults / sizeof *faults; index++) handle(faults[index], on_signal);
    handle(SIGALRM, 0), handle(SIGPROF, 0), handle(SIGCHLD, 0);  /* an ignored signal outlives exec */
    sys(SYS_prctl, PR_SET_NAME, "cyclecast-timer");
    prepare_machine();
    result = (void *)sys(SYS_mmap, 0, PAGE, READ | WRITE, SHARED | ANONYMOUS, -1, 0);
    found = (void *)(result + 1);
    return (long)result < 0 || sys(SYS_mmap, CODE_ADDRESS, MOST_CODE, READ, FRESH_PAGE, -1, 0) != CODE_ADDRESS ||
           sys(SYS_mmap, CODE_ADDRESS - PAGE, PAGE, READ | WRITE, FRESH_PAGE, -1, 0) != CODE_ADDRESS - PAGE ||
           sys(SYS_rt_sigprocmask, 2 /* set */, nothing, 0, 8) || sys(SYS_sigaltstack, stack, 0) ||
           sys(SYS_setrlimit, RLIMIT_CORE, nothing) || sys(SYS_setrlimit, RLIMIT_AS, memory) ||
           sys(SYS_prctl, PR_SET_DUMPABLE, 0) || sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) ||
           sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
}

static void receive_job(void) {
    transfer(SYS_read, 0, &job, sizeof job);
    if (sys(SYS_mprotect, CODE_ADDRESS, MOST_CODE, READ | WRITE)) leave(1);
    transfer(SYS_read, 0, (void *)CODE_ADDRESS, job.code_bytes);
    *(u64 *)CODE_ADDRESS = (u64)end_of_round;  /* where stubs jump back to */
    if (sys(SYS_mprotect, CODE_ADDRESS, MOST_CODE, READ | EXECUTE)) leave(1);
    publish_code(CODE_ADDRESS, job.code_bytes);
}

/* A nap is much cheaper than a fork that finds the core shared. */
static int wait_for_full_width(void) {
    for (int naps = 0; naps < MOST_NAPS; naps++) {
        u64 chain = net_ticks(run_chain), nap[2] = {0, 1000000};
        if (at_full_width(least(net_ticks(run_probe), net_ticks(run_probe)), chain)) return 1;
        sys(SYS_nanosleep, nap, 0);
    }
    return 0;
}

_Noreturn void serve(void) {
    if (prepare()) leave(1);
    for (long runner = sys(SYS_getpid, 0);;) {
        receive_job();
        for (u64 word = 0; word < sizeof *result / 8; word++) ((u64 *)result)[word] = 0;
        if (job.repeats || wait_for_full_width()) {
            int wait_status = 0;
            long fork = sys(SYS_clone, SIGCHLD);
            if (fork == 0) run_job(runner);
            if (fork < 0 || sys(SYS_wait4, fork, &wait_status) != fork) leave(1);
            result->wait_status = wait_status;
        } else {
            result->status = BUSY;
        }
        transfer(SYS_write, 1, result, sizeof *result);
    }
}
