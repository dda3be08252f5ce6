// A QEMU plugin that counts every block, runs a model of the caches and the branch predictor beside the
// program, and writes out windows of the ordered trace. It talks through one shared file, which shared.py
// reads, so the program's descriptors stay its own and a crash loses nothing.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
#define COUNT(array) (int)(sizeof array / sizeof *array)
#define INLINE static inline __attribute__((always_inline))

// Distributions ship no header for plugins, so only calls that every version shares are used.
void qemu_plugin_register_vcpu_init_cb(u64, void (*)(u64, u32));
void qemu_plugin_register_vcpu_tb_trans_cb(u64, void (*)(u64, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(u32, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(void *, void (*)(u32, u32, u64, void *), int, int, void *);
void qemu_plugin_register_atexit_cb(u64, void (*)(u64, void *), void *);
u64 qemu_plugin_tb_n_insns(void *), qemu_plugin_tb_vaddr(void *), qemu_plugin_insn_size(void *);
void *qemu_plugin_tb_get_insn(void *, u64), *qemu_plugin_insn_haddr(void *);
u32 qemu_plugin_mem_size_shift(u32);
_Bool qemu_plugin_mem_is_store(u32);
enum { NO_REGISTERS = 0, LOADS_AND_STORES = 3 };
void *calloc(u64, u64), *mmap(void *, u64, int, int, int, long), *memcpy(void *, const void *, u64);
void *fopen(const char *, const char *), _exit(int);
char *fgets(char *, int, void *);
int open(const char *, int, ...), close(int), fclose(void *), usleep(u32), getppid(void);
int sscanf(const char *, const char *, ...), memcmp(const void *, const void *, u64);
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);

INLINE u64 mix(u64 value) { return (value ^ value >> 29) * 0xBF58476D1CE4E5B9; }

#include "caches.h"
#include "predictor.h"

typedef struct {
    u64 count, mispredictions, misses, far_misses, address, offset;  // `offset` is in its mapping's file
    u32 mapping, code, size, instructions;
    u32 next_window, successor, same_hash;
    Guess usual;
    u32 forks, returns;
} Block;

typedef struct { u64 start, end, offset; char path[PATH_BYTES]; } Mapping;

typedef struct {
    u64 blocks, code, mappings, threads, children, has_ended, is_full, last_block;
    volatile u64 written, read;  // words of the ring
    Block block[MOST_BLOCKS];
    Mapping mapping[MOST_MAPPINGS];
    u32 ring[RING_WORDS];
    u8 bytes[CODE_BYTES];
} Shared;

typedef struct { u64 last, stride; Block *block; u32 instruction; } Site;  // an instruction's accesses

enum { SHORT_WINDOW = 96, LONGEST_FORWARD = 512, STORE_BYTES = 1 << 14, HEADER_WORDS = 5, MOST_THREADS = 4096 };
enum { NEAR_MISS = 24, FAR_MISS = 400, STREAM_GAIN = 16 };  // in instructions' worth of the clock
// The predictor costs more than all the rest. Later in a run it works only the last part of the way to a window.
enum { ALWAYS_PREDICTED = 1 << 27, PREDICTED_PART = 8 };

typedef struct {
    u64 executed, window_end;  // in instructions
    // Windows are spread by a clock that misses move on too, or they would pass over slow code of few instructions.
    u64 clock, alarm, window_start, next_window, next_prediction, period, random;
    Block *previous;
    u32 length;  // of the open window, or 0
    struct { u64 start, end, time; u32 instruction, is_store; } access;  // QEMU cuts wide ones into pieces
    Caches caches;
    Predictor predictor;
    struct { u64 address, time; } stores[STORE_BYTES];
    u32 window[16 * (WINDOW + 1024)];
} Thread;

int qemu_plugin_version = PLUGIN_VERSION;
static Shared *shared;
static Thread *threads[MOST_THREADS];
static u32 by_hash[1 << 20], has_threads, is_child, ring_lock;
static int reader;

INLINE void add(u64 *counter, u32 amount) {
    if (has_threads) __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
    else *counter += amount;
}

INLINE void event(Thread *thread, u32 kind, u32 instruction, u32 amount) {
    if (thread->length && thread->length < COUNT(thread->window) - WINDOW - 1)
        thread->window[thread->length++] = 1u << 31 | kind << 24 | instruction << 12 | amount;
}

static void finish_access(Thread *thread) {
    u64 start = thread->access.start, end = thread->access.end, time = thread->access.time;
    u64 youngest = 0, oldest = -1;
    for (u64 at = start; at < end; at++) {
        __auto_type store = &thread->stores[at % STORE_BYTES];
        u64 stored = store->address == at ? store->time : 0;
        youngest = stored > youngest ? stored : youngest, oldest = stored < oldest ? stored : oldest;
        if (thread->access.is_store) store->address = at, store->time = time;
    }
    u32 instruction = thread->access.instruction;
    if (!thread->access.is_store && youngest && time - youngest - 1 < LONGEST_FORWARD)
        event(thread, youngest == oldest ? FORWARDED : STALLED, instruction, time - youngest);
    if (LEVELS && start < end && start >> LINE_BITS != (end - 1) >> LINE_BITS)
        event(thread, SPLIT, instruction, 1 + thread->access.is_store);
    thread->access.start = thread->access.end = 0;
}

static void close_window(Thread *thread) {
    finish_access(thread);
    thread->window[0] = thread->length;
    if (thread->window[1] & REGULAR) {
        u64 taken = thread->clock - thread->window_start;
        u64 gap = thread->period > taken ? (thread->random >> 8) % (2 * (thread->period - taken) + 1) : 0;
        thread->next_window = thread->clock + gap;
        if (WINDOWS && thread->clock > ALWAYS_PREDICTED) thread->next_prediction = thread->next_window - gap / PREDICTED_PART;
        thread->window[4] = taken;
        if (taken > thread->period) thread->window[2] = taken, thread->window[3] = 0;
    }
    while (__atomic_exchange_n(&ring_lock, 1, __ATOMIC_ACQUIRE)) usleep(50);
    while (shared->written + thread->length - shared->read > RING_WORDS) {
        if (getppid() != reader) _exit(1);
        usleep(500);
    }
    for (u32 i = 0; i < thread->length; i++) shared->ring[(shared->written + i) % RING_WORDS] = thread->window[i];
    __atomic_fetch_add(&shared->written, thread->length, __ATOMIC_RELEASE);
    __atomic_store_n(&ring_lock, 0, __ATOMIC_RELEASE);
    thread->length = 0;
}

static void open_window(Thread *thread, u32 kind, u64 weight, u32 instructions) {
    thread->window[1] = kind, thread->window[2] = weight, thread->window[3] = weight >> 32;
    thread->length = HEADER_WORDS, thread->window_end = thread->executed + instructions;
    thread->window_start = thread->clock;
}

// Regular windows come at random, ever further apart. A short one catches a block that they might miss.
static void steer_windows(Thread *thread, Block *block) {
    int gives_way = thread->clock >= thread->next_window && !(thread->window[1] & REGULAR);
    if (thread->length && (thread->executed >= thread->window_end || gives_way)) close_window(thread);
    if (!thread->length && thread->clock >= thread->next_window) {
        thread->period = WINDOWS ? thread->clock / WINDOWS : 0, thread->random = mix(thread->random + RADIX);
        open_window(thread, REGULAR, thread->period, WINDOW);
    }
    if (block->count >= block->next_window) {
        if (!thread->length) open_window(thread, 0, block->count, SHORT_WINDOW);
        thread->window[1] |= block->next_window ? 0 : HAS_NEW_BLOCK;
        block->next_window = block->count < 1 << 20 ? 4 * block->count : -1;
    }
    if (thread->length) {
        finish_access(thread);
        thread->window[thread->length++] = block - shared->block;
    }
    thread->alarm = thread->length ? 0 : thread->next_window;
}

INLINE void follow_branch(Thread *thread, Block *from, Block *to) {
    u32 source = from - shared->block, target = to - shared->block, wrong = 0;
    int is_taken = to->address != from->address + from->size;
    int is_counted = thread->clock >= thread->next_prediction;
    if (from->forks) {
        if (!is_counted && !thread->length) return;
        if (from->forks == 1 && is_taken) {  // a second target makes it an indirect branch
            if (from->successor && from->successor != target) from->forks = 2;
            from->successor = target;
        }
        wrong = predicts(&thread->predictor, source, &from->usual, target) ? 0 : from->forks;
    } else if (from->successor != target && !from->returns) {
        wrong = from->successor ? 1 : 3 * is_taken;  // 3: a branch that was never seen
        from->forks = from->successor != 0;
        if (!from->forks) from->usual = (Guess){target, 0, SUREST, 0};
        from->successor = from->forks ? 0 : target;
    }
    if (is_taken) remember_taken(&thread->predictor, source, target);
    if (!wrong) return;
    add(&from->mispredictions, from->forks && thread->next_prediction ? is_counted * PREDICTED_PART : 1);
    event(thread, MISPREDICTED, 0, wrong);
}

static void on_block(u32 cpu, void *data) {
    Thread *thread = threads[cpu % MOST_THREADS];
    Block *block = data;
    if (is_child) return;
    add(&block->count, 1);
    shared->last_block = block - shared->block;
    if (thread->clock >= thread->alarm || (u32)block->count == block->next_window || !block->next_window)
        steer_windows(thread, block);
    thread->executed += block->instructions, thread->clock += block->instructions;
    if (PREDICTS) follow_branch(thread, thread->previous, block);
    thread->previous = block;
    u64 line = block->address >> LINE_BITS, last = (block->address + block->size - 1) >> LINE_BITS;
    for (; LEVELS && line <= last; line++) {
        if (is_newest(thread->caches.fetch, FETCH, line)) continue;
        int missed = missed_fetch_levels(&thread->caches, line);
        if (missed) event(thread, FETCH_MISS, 0, missed);
    }
}

static __attribute__((noinline)) void model_access(Thread *thread, u32 info, u64 address, Site *site) {
    if (is_child) return;
    if (thread->length) {
        u64 time = thread->executed - site->block->instructions + site->instruction + 1;
        u32 is_store = qemu_plugin_mem_is_store(info);
        if (time != thread->access.time || is_store != thread->access.is_store || address != thread->access.end) {
            finish_access(thread);
            thread->access.start = address, thread->access.time = time;
            thread->access.instruction = site->instruction, thread->access.is_store = is_store;
        }
        thread->access.end = address + (1 << qemu_plugin_mem_size_shift(info));
    }
    u64 line = address >> LINE_BITS, stride = address - site->last;
    if (!LEVELS || is_newest(thread->caches.data[0], DATA[0], line)) return;
    int is_steady = stride == site->stride, is_short = stride + LONGEST_STRIDE <= 2 * LONGEST_STRIDE;
    int is_same_page = (address ^ site->last) >> PAGE_BITS == 0;
    site->last = address, site->stride = stride;
    int is_near = touch_level(&thread->caches, 0, line);
    if (is_near && is_same_page) return;
    int unmapped = missed_buffers(&thread->caches, address >> PAGE_BITS);
    if (unmapped) event(thread, PAGE_MISS, site->instruction, unmapped);
    if (is_near) return;
    int missed = missed_levels(&thread->caches, 1, line);
    add(&site->block->misses, 1);
    if (missed == LEVELS) add(&site->block->far_misses, 1);
    int is_clash = SAME_SET && is_steady && stride && stride % (1 << PAGE_BITS) == 0;
    int is_stream = (continues_stream(&thread->caches, line) || (is_steady && is_short)) && !is_clash;
    int is_strided = is_clash || (FOLLOWS_STRIDES && is_steady && !is_stream);
    thread->clock += (missed == LEVELS ? FAR_MISS : missed * NEAR_MISS) / (is_stream || is_strided ? STREAM_GAIN : 1);
    if (!thread->length) return;
    u32 load = is_stream ? STREAM_LOAD : is_strided ? STRIDED_LOAD : LOAD_MISS;
    // Each kind of store follows its load.
    event(thread, load + thread->access.is_store, site->instruction, missed + SAME_SET * is_clash);
}

static void on_access(u32 cpu, u32 info, u64 address, void *site) {
    Thread *thread = threads[cpu % MOST_THREADS];
    if (thread->length || (LEVELS && !is_newest(thread->caches.data[0], DATA[0], address >> LINE_BITS)))
        model_access(thread, info, address, site);
}

// Where the code came from, which QEMU does not tell a plugin.
static u32 mapping_of(u64 host) {
    for (u32 index = shared->mappings; index--;)
        if (shared->mapping[index].start <= host && host < shared->mapping[index].end) return index;
    char line[PATH_BYTES + 128];
    Mapping *found = &shared->mapping[shared->mappings];
    void *maps = shared->mappings < MOST_MAPPINGS ? fopen("/proc/self/maps", "re") : 0;
    u32 index = -1;
    while (maps && index == (u32)-1 && fgets(line, sizeof line, maps)) {
        found->path[0] = 0;
        sscanf(line, "%lx-%lx %*s %lx %*s %*s %4000[^\n]", &found->start, &found->end, &found->offset, found->path);
        if (found->start <= host && host < found->end) index = shared->mappings++;
    }
    if (maps) fclose(maps);
    return index;
}

static Block *block_at(u64 address, const u8 *code, u32 size, u32 instructions, u32 last_size) {
    u32 *first = &by_hash[mix(address) >> 44];
    for (Block *old = &shared->block[*first]; old != shared->block; old = &shared->block[old->same_hash])
        if (old->address == address && old->size == size && !memcmp(shared->bytes + old->code, code, size))
            return old;
    if (shared->blocks == MOST_BLOCKS || shared->code + size > CODE_BYTES) shared->is_full = 1, _exit(1);
    Block *block = &shared->block[shared->blocks];
    u32 mapping = mapping_of((u64)code), word = 0;
    memcpy(&word, code + size - last_size, last_size < 4 ? last_size : 4);
    *block = (Block){.address = address, .mapping = mapping, .code = shared->code, .size = size};
    block->instructions = instructions, block->same_hash = *first, block->returns = IS_RETURN;
    if (mapping != (u32)-1) block->offset = (u64)code - shared->mapping[mapping].start + shared->mapping[mapping].offset;
    memcpy(shared->bytes + shared->code, code, size);
    shared->code += size;
    *first = shared->blocks;
    __atomic_fetch_add(&shared->blocks, 1, __ATOMIC_RELEASE);
    return block;
}

// QEMU translates under a lock of its own.
static void on_translation(u64 id, void *translated) {
    u32 count = qemu_plugin_tb_n_insns(translated), size = 0, last_size = 0;
    const u8 *code = count ? qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translated, 0)) : 0;
    if (!code || is_child) return;
    for (u32 i = 0; i < count; i++) size += last_size = qemu_plugin_insn_size(qemu_plugin_tb_get_insn(translated, i));
    Block *block = block_at(qemu_plugin_tb_vaddr(translated), code, size, count, last_size);
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, NO_REGISTERS, block);
    Site *sites = calloc(count, sizeof(Site));
    for (u32 i = 0; i < count; i++) {
        sites[i].block = block, sites[i].instruction = i;
        void *instruction = qemu_plugin_tb_get_insn(translated, i);
        qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, LOADS_AND_STORES, &sites[i]);
    }
}

static void on_thread(u64 id, u32 cpu) {
    if (!is_child) has_threads = __atomic_fetch_add(&shared->threads, 1, __ATOMIC_RELAXED) > 0;
    if (threads[cpu % MOST_THREADS]) return;  // a thread that has ended hands on its core
    Thread *thread = threads[cpu % MOST_THREADS] = calloc(1, sizeof(Thread));
    thread->previous = shared->block;
    make_caches(&thread->caches);
    make_predictor(&thread->predictor);
}

static void on_end(u64 id, void *unused) {
    if (is_child) return;
    for (u32 cpu = 0; cpu < MOST_THREADS; cpu++)
        if (threads[cpu] && threads[cpu]->length) close_window(threads[cpu]);
    shared->has_ended = 1;
}

// A child goes on running the translated blocks, which must no longer count.
static void in_child(void) {
    __atomic_fetch_add(&shared->children, 1, __ATOMIC_RELAXED);
    is_child = 1;
}

enum { READ_WRITE = 3, SHARED = 1, OPEN_READ_WRITE = 2 };

int qemu_plugin_install(u64 id, const void *info, int count, char **arguments) {
    int file = open(arguments[0] + sizeof "shared", OPEN_READ_WRITE);
    shared = mmap(0, sizeof *shared, READ_WRITE, SHARED, file, 0);
    if (shared == (void *)-1) return 1;
    close(file);
    shared->blocks = 1, shared->block[0].returns = 1;  // block 0 stands for none
    reader = getppid();
    __register_atfork(0, 0, in_child, 0);
    qemu_plugin_register_vcpu_init_cb(id, on_thread);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, 0);
    return 0;
}
