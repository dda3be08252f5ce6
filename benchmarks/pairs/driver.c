/* driver LIBRARY KERNEL...: prints the thread CPU time of one call of each kernel, in nanoseconds. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ELEMENTS = 1024, WORDS = 4096, SPACING = WORDS + 336, SAMPLES = 7, SAMPLE_NANOSECONDS = 200000 };
typedef void Kernel(void *, void *, void *, int);

/* The spacing keeps the arrays off each other's offsets within a page. */
static _Alignas(64) uint32_t arrays[3][SPACING];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double timed(Kernel *kernel, long calls) {
    srand(1);
    for (int array = 0; array < 3; array++)
        for (int i = 0; i < WORDS; i++) arrays[array][i] = 0x3f000000 | (rand() & 0xffffff);
    double start = now();
    for (long call = 0; call < calls; call++) kernel(arrays[0], arrays[1], arrays[2], ELEMENTS);
    return (now() - start) / calls;
}

int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    for (int word = 2; word < count; word++) {
        Kernel *kernel = library ? (Kernel *)dlsym(library, words[word]) : NULL;
        if (!kernel) return fprintf(stderr, "%s\n", dlerror()), 1;
        double best = timed(kernel, 20);
        long calls = SAMPLE_NANOSECONDS / best + 1;
        for (int sample = 0; sample < SAMPLES; sample++) {
            double time = timed(kernel, calls);
            best = time < best ? time : best;
        }
        printf("%f\n", best);
    }
}
