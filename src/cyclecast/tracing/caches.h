// Caches and translation buffers that replace the least recently used, and a guess at what prefetchers catch.

typedef struct { u32 kibibytes, ways; } Geometry;
static const Geometry DATA[] = {DATA_CACHES{1, 1}}, FETCH = FETCH_CACHE;
static const u32 PAGE_ENTRIES[] = {PAGE_BUFFERS 0};
enum { LEVELS = COUNT(DATA) - 1, BUFFERS = COUNT(PAGE_ENTRIES) - 1, PAGE_BITS = 12, PAGE_WAYS = 8 };
enum { STREAMS = 64, TOUCHED_BITS = 26, LONGEST_STRIDE = 2048 };

typedef struct {
    u32 *data[LEVELS + 1], *fetch, *pages[BUFFERS + 1];
    u64 streams[STREAMS];  // the line that each of some pages last missed
} Caches;

static u8 touched[1 << TOUCHED_BITS >> 3];

INLINE u32 sets_of(Geometry cache) { return (cache.kibibytes << 10 >> LINE_BITS) / cache.ways; }
static u32 *new_tags(Geometry cache) { return calloc(sets_of(cache) * cache.ways, sizeof(u32)); }

static void make_caches(Caches *caches) {
    for (int level = 0; level <= LEVELS; level++) caches->data[level] = new_tags(DATA[level]);
    for (int level = 0; level < BUFFERS; level++) caches->pages[level] = calloc(PAGE_ENTRIES[level], 4);
    caches->fetch = new_tags(FETCH);
}

INLINE u32 tag_of(u64 line) { return ~(u32)(line ^ line >> 32 << 20); }
INLINE u32 *set_of(u32 *tags, u32 sets, u32 ways, u32 index) { return tags + index % sets * ways; }

// Moves the line to the front of its set, and says whether it was there.
INLINE int touch(u32 *set, u32 ways, u64 line) {
    u32 tag = tag_of(line), moved = tag;
    for (u32 way = 0; way < ways; way++) {
        u32 held = set[way];
        set[way] = moved;
        if (held == tag) return 1;
        moved = held;
    }
    return 0;
}

INLINE int is_newest(u32 *tags, Geometry cache, u64 line) {
    return *set_of(tags, sets_of(cache), cache.ways, line) == tag_of(line);
}

INLINE int touch_level(Caches *caches, int level, u64 line) {
    // Outer levels are indexed by physical addresses, whose pages lie anywhere.
    u32 scatter = level && BUFFERS ? mix(line >> (PAGE_BITS - LINE_BITS)) >> 40 : 0;
    u32 index = line ^ scatter << (PAGE_BITS - LINE_BITS), ways = DATA[level].ways;
    return touch(set_of(caches->data[level], sets_of(DATA[level]), ways, index), ways, line);
}

// How many levels miss, given that those before `first` did.
INLINE int missed_levels(Caches *caches, int first, u64 line) {
#pragma unroll
    for (int level = first; level < LEVELS; level++)
        if (touch_level(caches, level, line)) return level;
    return LEVELS;
}

INLINE int missed_fetch_levels(Caches *caches, u64 line) {
    if (touch(set_of(caches->fetch, sets_of(FETCH), FETCH.ways, line), FETCH.ways, line)) return 0;
    return missed_levels(caches, 1, line);
}

// The kernel writes a page as it first maps it, which leaves it in the caches.
static void fill_if_new(Caches *caches, u64 page) {
    u32 bit = (page ^ mix(page >> TOUCHED_BITS)) & ((1 << TOUCHED_BITS) - 1);
    if (touched[bit / 8] >> bit % 8 & 1) return;
    touched[bit / 8] |= 1 << bit % 8;
    for (u64 line = 0; line < 1 << (PAGE_BITS - LINE_BITS); line++)
        missed_levels(caches, 0, page << (PAGE_BITS - LINE_BITS) | line);
}

INLINE int missed_buffers(Caches *caches, u64 page) {
#pragma unroll
    for (int level = 0; level < BUFFERS; level++) {
        u32 index = level ? page : mix(page) >> 40;  // the first is fully associative, so strides do not clash
        if (touch(set_of(caches->pages[level], PAGE_ENTRIES[level] / PAGE_WAYS, PAGE_WAYS, index), PAGE_WAYS, page))
            return level;
    }
    if (BUFFERS) fill_if_new(caches, page);
    return BUFFERS;
}

INLINE int continues_stream(Caches *caches, u64 line) {
    u64 *last = &caches->streams[mix(line >> (PAGE_BITS - LINE_BITS)) >> 40 & (STREAMS - 1)];
    u64 distance = line - *last + 2;
    *last = line;
    return distance <= 4;
}
