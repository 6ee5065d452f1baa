/* The floor over shared memory: the cases of mpi_bench between two pinned
 * processes, with no header, matching, flow control of messages, or sleeping.
 * Each figure is the best of all the ways to move the bytes that we know.
 * Prints the same lines as mpi_bench. For x86-64.
 *
 *   shm_floor [CASE...]      default: every case
 */
#define _GNU_SOURCE
#include <immintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "batches.h"

enum { WINDOW = 64, MAX_BYTES = 4 << 20, LINE = 64, PIECE = 16 << 10, RING = 256 << 10, AHEAD = 1024 };
static const int SIZES[] = {8, 1 << 10, 64 << 10, 1 << 20, MAX_BYTES};

/* Through a ring in the caches, through one in main memory, or by process_vm_readv. */
static enum { CACHED, PAST_CACHES, DIRECT, WAYS } way;

static struct lane {
    _Alignas(2 * LINE) _Atomic long written;
    /* Eight bytes travel in the line of the count, unless they are streamed. */
    double words[2];
    _Alignas(2 * LINE) _Atomic long read;
    _Alignas(2 * LINE) _Atomic long signals;
    _Alignas(4096) char bytes[RING];
} *mine, *theirs;

static long written, room_until, taken, told, heard;
static int me, peer;
static char *out, *in;

static void await(_Atomic long *count, long least) {
    while (atomic_load_explicit(count, memory_order_acquire) < least) _mm_pause();
}

static void publish(_Atomic long *count, long value) { atomic_store_explicit(count, value, memory_order_release); }
static void tell(void) { publish(&mine->signals, ++told); }
static void hear(void) { await(&theirs->signals, ++heard); }

/* With `addend`, the sum is made as the bytes are read. */
static void move(char *into, const char *from, const char *addend, int len, int past_caches) {
    for (int at = 0; at < len; at += 32) {
        if (len > AHEAD && at % LINE == 0) {
            __builtin_prefetch(from + at + AHEAD);
            if (!past_caches) __builtin_prefetch(into + at + AHEAD, 1);
        }
        __m256d part = _mm256_loadu_pd((const double *)(from + at));
        if (addend) part = _mm256_add_pd(part, _mm256_loadu_pd((const double *)(addend + at)));
        if (past_caches) _mm256_stream_pd((double *)(into + at), part);
        else _mm256_storeu_pd((double *)(into + at), part);
    }
    if (past_caches) _mm_sfence();
}

static int piece_of(int len) { return len < PIECE ? len : PIECE; }

static void put(const char *from, int len) {
    if (way == DIRECT) return tell();
    if (len <= 8) {
        memcpy(&mine->words[written / LINE % 2], from, 8);
        return publish(&mine->written, written += LINE);
    }
    for (int at = 0, piece = piece_of(len); at < len; at += piece) {
        while (written + piece > room_until) room_until = mine->read + RING;
        move(mine->bytes + written % RING, from + at, NULL, piece, way == PAST_CACHES);
        publish(&mine->written, written += piece);
    }
}

/* `from` is where the peer has it. */
static void take(char *into, const char *from, const char *addend, int len) {
    if (way == DIRECT) {
        struct iovec local = {into, len}, remote = {(char *)from, len};
        hear();
        check(process_vm_readv(peer, &local, 1, &remote, 1, 0) == len, "process_vm_readv");
        if (addend) move(into, into, addend, len, 0);
    } else if (len <= 8) {
        await(&theirs->written, taken + LINE);
        *(double *)into = theirs->words[taken / LINE % 2] + (addend ? *(const double *)addend : 0);
        taken += LINE;
    } else {
        for (int at = 0, piece = piece_of(len); at < len; at += piece) {
            await(&theirs->written, taken + piece);
            move(into + at, theirs->bytes + taken % RING, addend ? addend + at : NULL, piece, 0);
            if ((taken += piece) % (RING / 8) == 0) publish(&theirs->read, taken);
        }
    }
}

/* Both send `from` and receive `into`. The peer's `from` and this side's `addend` are at `offset` from ours. */
static void exchange(char *into, const char *from, long offset, int adds, int len) {
    int step = way == DIRECT || len < RING / 4 ? len : RING / 4, at = 0;
    do {
        put(from + at, step);
        take(into + at, from + offset + at, adds ? from + offset + at : NULL, step);
    } while ((at += step) < len);
    if (way == DIRECT) tell(), hear();
}

static void pingpong(int len) {
    if (me == 0) put(out, len);
    take(in, out, NULL, len);
    if (me == 1) put(out, len);
}

static void stream(int len) {
    /* The shortest go as one. */
    int messages = len == 8 ? 1 : WINDOW, each = len == 8 ? 8 * WINDOW : len;
    for (int i = 0; i < messages; i++) me == 0 ? put(out, each) : take(in + (long)i * each, out, NULL, each);
    me == 0 ? hear() : tell();
}

static void barrier(int len) { exchange(in, out, 0, 0, len); }
static void allreduce(int len) { exchange(in, out, 0, 1, len); }

static void allreduce_by_halves(int len) {
    long half = len / 2, own = me * half, other = half - own;
    if (len < PIECE) return allreduce(len);
    exchange(in + own, out + other, own - other, 1, half);
    exchange(in + other, in + own, other - own, 0, half);
}

static void allgather(int len) {
    exchange(in + !me * len, out, 0, 0, len);
    memcpy(in + me * len, out, len);
}

static void alltoall(int len) {
    exchange(in + !me * len, out + !me * len, me ? len : -len, 0, len);
    memcpy(in + me * len, out + me * len, len);
}

static const struct bench {
    const char *name;
    void (*forms[2])(int len);
    int operations_per_run;
} CASES[] = {
    {"pingpong", {pingpong}, 2},   {"stream", {stream}, WINDOW},
    {"barrier", {barrier}, 1},     {"bcast", {pingpong}, 2},
    {"allgather", {allgather}, 1}, {"allreduce", {allreduce, allreduce_by_halves}, 1},
    {"alltoall", {alltoall}, 1},
};

static double seconds(void (*run)(int len), int len, int operations) {
    int runs = 1 + 40000000 / (len + 2000) / operations;
    double batch[BATCHES];
    tell(), hear();
    /* Both lanes start a lap, so that no piece wraps round. */
    publish(&theirs->read, taken = (taken + RING - 1) / RING * RING);
    written = (written + RING - 1) / RING * RING;
    for (int b = 0; b < BATCHES; b++) {
        double start = now();
        for (int i = 0; i < runs; i++) run(len);
        batch[b] = (now() - start) / runs / operations;
    }
    return median(batch);
}

static void measure(const struct bench *c, int len) {
    double best = 1;
    for (int form = 0; form < 2 && c->forms[form]; form++) {
        for (way = CACHED; way < (len < PIECE ? PAST_CACHES : WAYS); way++) {
            double took = seconds(c->forms[form], len, c->operations_per_run);
            if (took < best) best = took;
        }
    }
    if (me == 0) printf("%s,2,%d,%.3f\n", c->name, len, best * 1e6);
}

int main(int argc, char **argv) {
    struct lane *lanes = mmap(NULL, 2 * sizeof *lanes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    out = malloc(2 * MAX_BYTES), in = malloc((long)WINDOW * MAX_BYTES);
    int parent = getpid(), child = fork();
    check(lanes != MAP_FAILED && out && in && child >= 0, "start");
    me = child == 0, peer = me ? parent : child, mine = lanes + me, theirs = lanes + !me;
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(me, &core);
    sched_setaffinity(0, sizeof core, &core);
    for (int i = 0; i < 2 * MAX_BYTES / 8; i++) ((double *)out)[i] = 1;

    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        const struct bench *c = &CASES[i];
        int wanted = argc == 1;
        for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], c->name);
        if (!wanted) continue;
        if (c->forms[0] == barrier) measure(c, 0);
        else for (size_t s = 0; s < sizeof SIZES / sizeof *SIZES; s++) measure(c, SIZES[s]);
    }
    tell(), hear();
    return 0;
}
