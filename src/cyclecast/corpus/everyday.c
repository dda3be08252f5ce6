/* Everyday kernels, model-written, that a model of a CPU is judged on and never fitted to.
 * Their counts are fixed, their branches are predictable and their data fits the first-level cache. */
#include <stdint.h>

#define N 768
#define KERNEL __attribute__((noinline)) uint64_t
#define HELPER static __attribute__((noinline))
#define EACH(i, count) for (int i = 0; i < (count); i++)
#define ALIGNED __attribute__((aligned(64)))

float xs[2 * N + 16] ALIGNED, ys[2 * N + 48] ALIGNED, zs[2 * N + 80] ALIGNED, taps[16] ALIGNED;
double us[N + 8] ALIGNED, vs[N + 40] ALIGNED, ws[N + 72] ALIGNED;
int32_t counts[N + 16] ALIGNED, columns[N + 48] ALIGNED, totals[N + 80] ALIGNED;
uint64_t words[N + 8] ALIGNED, limbs[N + 24] ALIGNED, sums[N + 56] ALIGNED;
int16_t left[N + 32] ALIGNED, right[N + 96] ALIGNED, mixed[2 * N + 32] ALIGNED;
uint8_t text[2 * N + 64] ALIGNED, pixels[2 * N + 128] ALIGNED, coded[2 * N + 192] ALIGNED, states[16][16];
uint32_t crc_table[256] ALIGNED;
char alphabet[64];
struct order { uint32_t price, quantity; uint64_t worth; } orders[N / 2];
struct item { struct item *next; uint64_t key; } items[N / 2];
struct statistics { uint64_t bytes, packets; } statistics;

void prepare(void) {
    uint64_t seed = 42;
    EACH(i, 2 * N) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        uint32_t bits = seed >> 32;
        int j = i % N;
        xs[i] = 1 + bits % 251 / 256.f, ys[i] = 2 - bits % 241 / 256.f, zs[i] = 1, taps[i % 16] = .06f;
        us[j] = xs[i], vs[j] = ys[i], ws[j] = 1;
        counts[j] = bits % 1000, columns[j] = (i * 89) % 256, totals[j] = 0;
        words[j] = seed ^ seed >> 31, limbs[j] = seed * 5;
        left[j] = bits, right[j] = bits >> 13;
        text[i] = ' ' + bits % 95, pixels[i] = bits >> 7;
        states[i / 16 % 16][i % 16] = bits >> 9 & 15, crc_table[i % 256] = bits, alphabet[i % 64] = '0' + i % 64;
        orders[j / 2] = (struct order){bits % 500, bits % 7, 0};
        items[j / 2] = (struct item){items + (j / 2 + 11) % (N / 2), seed};
    }
}

/* Linear algebra and numerics */
KERNEL scale_in_place(void) { EACH(i, N) ws[i] = ws[i] * .5 + 1; return 0; }
KERNEL givens(void) {
    EACH(i, N) { double a = vs[i], b = ws[i]; vs[i] = .8 * a + .6 * b; ws[i] = .8 * b - .6 * a; }
    return 0;
}
KERNEL squared_distance(void) { float s = 0; EACH(i, N) s += (xs[i] - ys[i]) * (xs[i] - ys[i]); return s; }
KERNEL moments(void) { double s = 0, q = 0; EACH(i, N) s += us[i], q += us[i] * us[i]; return q - s; }
KERNEL hypotenuse(void) { EACH(i, N) zs[i] = __builtin_sqrtf(xs[i] * xs[i] + ys[i] * ys[i]); return 0; }
KERNEL complex_product(void) {
    EACH(i, N / 2) {
        zs[2 * i] = xs[2 * i] * ys[2 * i] - xs[2 * i + 1] * ys[2 * i + 1];
        zs[2 * i + 1] = xs[2 * i] * ys[2 * i + 1] + xs[2 * i + 1] * ys[2 * i];
    }
    return 0;
}
KERNEL forward_substitution(void) { EACH(i, N - 1) ws[i + 1] = us[i] - .3 * vs[i] * ws[i]; return 0; }
KERNEL heat_plate(void) {
    for (int r = 1; r < 23; r++)
        for (int c = 1; c < 31; c++)
            ws[32 * r + c] = .25 * (us[32 * r + c - 1] + us[32 * r + c + 1] + us[32 * r + c - 32] + us[32 * r + c + 32]);
    return 0;
}
KERNEL small_gemm(void) {
    EACH(r, 12) EACH(k, 12) EACH(c, 24) zs[24 * r + c] += xs[12 * r + k] * ys[24 * k + c];
    return 0;
}
KERNEL sparse_rows(void) {
    EACH(r, N / 6) { float s = 0; EACH(k, 6) s += xs[6 * r + k] * ys[columns[6 * r + k]]; zs[r] = s; }
    return 0;
}
KERNEL column_totals(void) { EACH(r, 24) EACH(c, 32) totals[c] += counts[32 * r + c]; return 0; }
KERNEL newton_root(void) { double x = us[0]; EACH(i, 24) x = .5 * (x + vs[0] / x); return x * 1000; }

/* Signals and images */
KERNEL biquad(void) {
    float a = 0, b = 0;
    EACH(i, N) { float y = .2f * xs[i] + a; a = .4f * xs[i] + .5f * y + b; b = .2f * xs[i] - .3f * y; zs[i] = y; }
    return 0;
}
KERNEL decimate(void) {
    EACH(i, N / 4) { float s = 0; EACH(k, 16) s += taps[k] * xs[4 * i + k]; zs[i] = s; }
    return 0;
}
KERNEL interleave(void) { EACH(i, N) mixed[2 * i] = left[i], mixed[2 * i + 1] = right[i]; return 0; }
KERNEL gain_q15(void) { EACH(i, N) mixed[i] = (left[i] * 23170 + right[i] * 9598 + 16384) >> 15; return 0; }
KERNEL relu_bias(void) { EACH(i, N) { float v = xs[i] - .5f * ys[i]; zs[i] = v > 0 ? v : 0; } return 0; }
KERNEL quantize(void) { EACH(i, N) coded[i] = (int)(xs[i] * 100 + .5f); return 0; }
KERNEL crossfade(void) { EACH(i, 2 * N) coded[i] = (pixels[i] * 90 + text[i] * 166) >> 8; return 0; }
KERNEL downsample(void) {
    EACH(r, 12) EACH(c, 32) {
        const uint8_t *p = pixels + 128 * r + 2 * c;
        coded[32 * r + c] = (p[0] + p[1] + p[64] + p[65] + 2) >> 2;
    }
    return 0;
}
KERNEL histogram(void) { EACH(i, N) totals[pixels[i]]++; return 0; }
KERNEL integral_image(void) {
    EACH(r, 23) { int s = 0; EACH(c, 32) s += pixels[32 * r + c], totals[32 * r + 32 + c] = totals[32 * r + c] + s; }
    return 0;
}

/* Text, hashes and codes */
KERNEL count_spaces(void) { int n = 0; EACH(i, 2 * N) n += text[i] == ' '; return n; }
KERNEL to_upper(void) { EACH(i, 2 * N) coded[i] = text[i] - 32 * ((uint8_t)(text[i] - 'a') < 26); return 0; }
KERNEL fnv1a(void) { uint64_t h = 0xcbf29ce484222325u; EACH(i, N) h = (h ^ text[i]) * 0x100000001b3u; return h; }
KERNEL fletcher(void) { uint32_t a = 1, b = 0; EACH(i, N) a += pixels[i], b += a; return b % 65521 << 16 | a % 65521; }
KERNEL crc_bytewise(void) { uint32_t c = ~0u; EACH(i, N) c = crc_table[(c ^ text[i]) & 255] ^ c >> 8; return ~c; }
KERNEL murmur_rounds(void) {
    uint32_t h = 7;
    EACH(i, N) {
        uint32_t k = counts[i] * 0xcc9e2d51u;
        h ^= (k << 15 | k >> 17) * 0x1b873593u;
        h = (h << 13 | h >> 19) * 5 + 0xe6546b64u;
    }
    return h;
}
KERNEL base64(void) {
    EACH(i, N / 3) {
        uint32_t v = pixels[3 * i] << 16 | pixels[3 * i + 1] << 8 | pixels[3 * i + 2];
        EACH(k, 4) coded[4 * i + k] = alphabet[v >> (18 - 6 * k) & 63];
    }
    return 0;
}
KERNEL automaton(void) { unsigned state = 0; EACH(i, N) state = states[state][text[i] & 15]; return state; }
KERNEL zigzag_deltas(void) {
    EACH(i, N) { int32_t d = counts[i + 1] - counts[i]; totals[i] = (uint32_t)d << 1 ^ d >> 31; }
    return 0;
}
KERNEL parse_digits(void) {
    EACH(r, N / 8) { uint32_t v = 0; EACH(k, 8) v = 10 * v + (text[8 * r + k] & 15); totals[r] = v; }
    return 0;
}
KERNEL swap_bytes(void) { EACH(i, N) sums[i] = __builtin_bswap64(words[i]); return 0; }
KERNEL multiply_limbs(void) {
    uint64_t carry = 0;
    EACH(i, N) { unsigned __int128 p = (unsigned __int128)words[i] * limbs[0] + carry; sums[i] = p; carry = p >> 64; }
    return carry;
}

/* Records and lists */
KERNEL price_orders(void) { EACH(i, N / 2) orders[i].worth = (uint64_t)orders[i].price * orders[i].quantity; return 0; }
KERNEL walk_list(void) { uint64_t s = 0; struct item *p = items; EACH(i, N / 2) s ^= p->key, p = p->next; return s; }
KERNEL largest(void) { int32_t m = 0; EACH(i, N) m = counts[i] > m ? counts[i] : m; return m; }
KERNEL reverse(void) { EACH(i, N / 2) { int32_t t = totals[i]; totals[i] = totals[N - 1 - i]; totals[N - 1 - i] = t; } return 0; }

/* Calls */
HELPER void account(struct statistics *s, uint32_t size) { s->bytes += size; s->packets++; }
HELPER uint32_t next_random(uint64_t *state) {
    uint64_t old = *state;
    *state = old * 6364136223846793005u + 1;
    uint32_t bits = (old >> 18 ^ old) >> 27, turn = old >> 59;
    return bits >> turn | bits << (-turn & 31);
}
HELPER double slope(double x, double t) { return t - .5 * x; }
KERNEL count_packets(void) { EACH(i, N) account(&statistics, counts[i]); return 0; }
KERNEL draw_numbers(void) { uint64_t state = words[0]; EACH(i, N) totals[i] = next_random(&state); return 0; }
KERNEL euler_steps(void) { double x = 1; EACH(i, N / 2) x += .01 * slope(x, us[i]); return x; }

#define LISTED(name) {#name, name}
struct kernel { const char *name; uint64_t (*run)(void); } kernels[] = {
    LISTED(scale_in_place), LISTED(givens), LISTED(squared_distance), LISTED(moments), LISTED(hypotenuse),
    LISTED(complex_product), LISTED(forward_substitution), LISTED(heat_plate), LISTED(small_gemm),
    LISTED(sparse_rows), LISTED(column_totals), LISTED(newton_root), LISTED(biquad), LISTED(decimate),
    LISTED(interleave), LISTED(gain_q15), LISTED(relu_bias), LISTED(quantize), LISTED(crossfade),
    LISTED(downsample), LISTED(histogram), LISTED(integral_image), LISTED(count_spaces), LISTED(to_upper),
    LISTED(fnv1a), LISTED(fletcher), LISTED(crc_bytewise), LISTED(murmur_rounds), LISTED(base64),
    LISTED(automaton), LISTED(zigzag_deltas), LISTED(parse_digits), LISTED(swap_bytes), LISTED(multiply_limbs),
    LISTED(price_orders), LISTED(walk_list), LISTED(largest), LISTED(reverse), LISTED(count_packets),
    LISTED(draw_numbers), LISTED(euler_steps),
    {0},
};
