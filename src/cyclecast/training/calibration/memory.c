/* Kernels that miss the caches, the translation buffers or the branch predictor, for call_timer.c to time.
 *
 * memory.py defines STEPS, LINE, PAGE and ARENA_BYTES, includes this file and lists the kernels. A call makes
 * STEPS accesses or branches, and goes on where the call before left off.
 */
#include <stdint.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
#define TEXT(words) #words

enum order { RANDOM, STREAM, STRIDED, CLASHING };
enum cost { LATENCY, TRANSFER, STORE };
enum { PACE = 16, WARMING_LAPS = 8, MOST_WARMING_STEPS = 1 << 21 };
typedef uint64_t Pair __attribute__((vector_size(16)));

static char *arena;
static uint64_t position, is_ready;
static void *link;

void prepare(void) {
    arena = arena ? arena : aligned_alloc(PAGE, ARENA_BYTES);
    is_ready = position = 0;
}

/* Each order visits all `count` places, a power of two, before it comes to any again. */
INLINE uint64_t place(enum order order, uint64_t count, uint64_t step) {
    if (order == STRIDED) step *= PAGE / LINE + 1;
    if (order == RANDOM) {
        step = step * 0x2545F491 & (count - 1);
        step = (step ^ step >> __builtin_ctzl(count) / 2) * 0x4F6CDD1D;
    }
    return step & (count - 1);
}

/* Each load waits for the one before. Outside the random order, a pause lets the prefetchers get ahead. */
INLINE uint64_t chase(enum order order) {
    uint64_t at = (uint64_t)link, one = 1;
    for (int step = 0; step < STEPS; step++) {
        at = *(uint64_t *)at;
#pragma unroll
        for (int pause = 0; pause < PACE * (order != RANDOM); pause++) {
            OPAQUE(one);
            at *= one;
            OPAQUE(at);
        }
    }
    link = (void *)at;
    return at;
}

/* No access waits for another. A stream fills its lines, as programs do, and the others touch one word. */
INLINE void touch(char *at, enum order order, int is_store) {
    if (!is_store) *(volatile uint64_t *)at;
    else if (order != STREAM) *(volatile uint64_t *)at = 0;
    else for (int part = 0; part < LINE / sizeof(Pair); part++) ((volatile Pair *)at)[part] = (Pair){1, 2};
}

/* Two accesses share the work of each random number, which would otherwise set the pace. */
INLINE uint64_t overlapping(enum order order, uint64_t count, uint64_t spacing, int is_store) {
    uint64_t ways = order == RANDOM ? 2 : 1, half = count / 2, first = position;
    char *start = arena;
    position += STEPS / ways;
#pragma nounroll
    for (uint64_t step = first; step != first + STEPS / ways; step++) {
        uint64_t index = place(order, count / ways, step);
        touch(start + index * spacing, order, is_store);
        if (ways == 2) touch(start + (index ^ (half | half / 3)) * spacing, order, is_store);
    }
    return 0;
}

/* The first call links the places, and visits them until the caches hold what they will go on holding. It does
 * not chase them, which is so slow that other programs could empty a shared cache meanwhile.
 */
INLINE uint64_t accesses(enum cost cost, enum order order, uint64_t count, uint64_t spacing) {
    if (!is_ready) {
        for (uint64_t step = 0; step < count; step++)
            *(void **)(arena + place(order, count, step) * spacing) = arena + place(order, count, step + 1) * spacing;
        link = arena, is_ready = 1;
        for (uint64_t step = 0; step < WARMING_LAPS * count && step < MOST_WARMING_STEPS; step++) {
            if (cost == LATENCY) touch(link = arena + place(order, count, step) * spacing, order, 0);
            else if (step % STEPS == 0) overlapping(order, count, spacing, cost == STORE);
        }
    }
    return cost == LATENCY ? chase(order) : overlapping(order, count, spacing, cost == STORE);
}

#define ACCESSES(name, ...) \
    static uint64_t name(void) { return accesses(__VA_ARGS__); }

static uint64_t seed = 0x9E3779B97F4A7C15;
__attribute__((noinline)) static void heads(void) { __asm__ volatile("nop"); }
__attribute__((noinline)) static void tails(void) { __asm__ volatile("nop; nop"); }

/* Each branch tests its own bit of a word that is ready long before. With `mask` 0, all go the same way.
 * A taken branch comes between any two, as in most programs: a core recovers sooner in straight code.
 */
INLINE uint64_t branches(int is_indirect, uint64_t mask) {
    uint64_t next = seed;
    void (*first)(void) = heads, (*second)(void) = tails;
    OPAQUE(mask);
    OPAQUE(first);
    OPAQUE(second);
    for (int step = 0; step < STEPS; step += 16) {
        uint64_t bits = next >> 40 & mask;
        next = next * 6364136223846793005 + 1442695040888963407;
        OPAQUE(next);
        if (is_indirect) {
#pragma unroll
            for (int bit = 0; bit < 16; bit++) {
                void (*target)(void) = __builtin_unpredictable(bits >> bit & 1) ? first : second;
                OPAQUE(target);
                target();
            }
        } else {
#pragma nounroll
            for (int bit = 0; bit < 16; bit++) {
                uint64_t own = bits;
                bits >>= 1;
                OPAQUE(bits);
                if (own & 1) __asm__ volatile("nop");
            }
        }
    }
    return seed = next;
}

#define BRANCHES(name, is_indirect, mask) \
    static uint64_t name(void) { return branches(is_indirect, mask); }

#if defined(__x86_64__)
#define NOPS ".fill 15, 8, 0x841f0f"
#define JUMP "jmp"
#else
#define NOPS ".fill 31, 4, 0xd503201f"
#define JUMP "b"
#endif

/* `count` runs of 128 bytes of code, each of which jumps to another far away. The last returns. */
#define FETCHES(name, count, rounds)                                                                   \
    __asm__(".text\n.p2align 7\n" #name "_code:\n.set run, 0\n.rept " TEXT(count) "\n" NOPS "\n"       \
            ".set following, (run * 1229 + 351) % " TEXT(count) "\n"                                   \
            ".if following\n" JUMP " " #name "_code + 128 * following\n.else\nret\n.endif\n"           \
            ".p2align 7\n.set run, run + 1\n.endr");                                                   \
    void name##_code(void);                                                                            \
    static uint64_t name(void) {                                                                       \
        for (int round = 0; round < rounds; round++) name##_code();                                    \
        return 0;                                                                                      \
    }
