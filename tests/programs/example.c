/* The functions that the docs' examples name, in a program that runs for some milliseconds. */
enum { COUNT = 1000 };

__attribute__((noinline)) float dot(const float *a, const float *b, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

__attribute__((noinline)) unsigned hash_words(const unsigned *words, int count) {
    unsigned hash = 2166136261u;
    for (int i = 0; i < count; i++) hash = (hash ^ words[i]) * 16777619u;
    return hash;
}

static float values[COUNT];
static unsigned words[COUNT];

int main(void) {
    for (int round = 0; round < 2 * COUNT; round++) {
        words[round % COUNT] = hash_words(words, COUNT);
        values[round % COUNT] = dot(values, values, COUNT);
    }
    return 0;
}
