// A branch predictor after Seznec's TAGE: the longest history that has been seen before names the next block.

static const u32 HISTORY[] = {HISTORIES 0};
enum { TABLES = COUNT(HISTORY) - 1, REMEMBERED = 1024, SUREST = 3 };
static const u64 RADIX = 0x9E3779B97F4A7C15;

typedef struct { u16 target, tag : 12, sureness : 2, is_useful : 1; } Guess;

typedef struct {
    Guess tables[TABLES + 1][1 << TABLE_BITS];
    // A polynomial hash of all taken branches so far, at each of the last few. Two give a window's hash.
    u64 hashes[REMEMBERED], powers[TABLES + 1];
    u32 taken, allocations;
} Predictor;

static void make_predictor(Predictor *predictor) {
    for (int table = 0; table < TABLES; table++) {
        predictor->powers[table] = 1;
        for (u32 i = 0; i < HISTORY[table]; i++) predictor->powers[table] *= RADIX;
    }
}

INLINE void remember_taken(Predictor *predictor, u32 from, u32 to) {
    u64 hash = predictor->hashes[predictor->taken % REMEMBERED] * RADIX + ((u64)from << 24 | to);
    predictor->hashes[++predictor->taken % REMEMBERED] = hash;
}

INLINE void teach(Guess *guess, u16 target) {
    if (guess->target == target) {
        if (guess->sureness < SUREST) guess->sureness++;
    } else if (guess->sureness) {
        guess->sureness--;
    } else {
        guess->target = target;
    }
}

// `usual` is the branch's own guess, made without history.
INLINE int predicts(Predictor *predictor, u32 branch, Guess *usual, u16 target) {
    Guess *slots[TABLES + 1], *longest = usual, *chosen = 0;
    u16 tags[TABLES + 1];
    int matched = -1;
    u64 now = predictor->hashes[predictor->taken % REMEMBERED] + ((u64)branch << 44);
#pragma unroll
    for (int table = TABLES - 1; table >= 0; table--) {
        u64 then = predictor->hashes[(predictor->taken - HISTORY[table]) % REMEMBERED];
        u64 key = mix(now - then * predictor->powers[table]);
        Guess *slot = slots[table] = &predictor->tables[table][key >> (64 - TABLE_BITS)];
        tags[table] = key >> 32 & 0xFFF;
        if (slot->tag != tags[table]) continue;
        if (matched < 0) matched = table, longest = slot;
        if (slot->sureness) {  // a new entry is not trusted until it has been right once
            chosen = slot;
            break;
        }
    }
    chosen = chosen ? chosen : usual;
    int is_right = chosen->target == target, was_known = longest->target == target;
    if (chosen != usual && chosen->target != usual->target) chosen->is_useful = is_right;
    if (longest != usual) teach(longest, target);
    if (chosen != longest && chosen != usual) teach(chosen, target);
    teach(usual, target);
    if (is_right || was_known) return is_right;
    int table = matched + 1;
    table += table + 1 < TABLES && mix(++predictor->allocations) >> 63;
    for (; table < TABLES; table++) {
        if (!slots[table]->is_useful) {
            *slots[table] = (Guess){target, tags[table], 0, 0};
            break;
        }
        slots[table]->is_useful = 0;
    }
    return 0;
}
