/* The peers' side of the benchmark: the cases of `convoke bench`, on any MPI.
 *
 *   mpi_bench [CASE...]            default: every case
 *   mpi_bench --repeat RUNS CASE   its first size so many times, in `counted`, for callgrind
 *
 * Prints `case,ranks,bytes,microseconds`, one line per size. The figure is the
 * median of BATCHES batches; a batch's figure is the slowest rank's time per
 * operation. `bytes` is the size of one rank's block. Every size is checked for
 * the right answer once, outside the timed loop. `convoke bench --help` says
 * what each case is.
 */
#include <string.h>

#include "mpi_method.h"

enum { WINDOW = 64, DEEPEST = 1000, MAX_BYTES = 4 << 20, MOST_SIZES = 5, WARMING_RUNS = 3000 };
#define USUAL {8, 1 << 10, 64 << 10, 1 << 20, MAX_BYTES}

static int rank, ranks;
static double *out, *in;

static void pingpong(int n, long turn) {
    (void)turn;
    if (rank == 0) MPI_Send(out, n, MPI_DOUBLE, 1, 0, WORLD);
    if (rank <= 1) MPI_Recv(in, n, MPI_DOUBLE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, n, MPI_DOUBLE, 0, 0, WORLD);
}

static void stream(int n, long turn) {
    (void)turn;
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    if (rank > 1) return;
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) MPI_Isend(out, n, MPI_DOUBLE, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(in + (size_t)i * n, n, MPI_DOUBLE, 0, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) MPI_Recv(in, 1, MPI_DOUBLE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(out, 1, MPI_DOUBLE, 0, 1, WORLD);
}

static void barrier(int n, long turn) { (void)n, (void)turn; MPI_Barrier(WORLD); }

static void bcast(int n, long turn) {
    int root = turn % ranks;
    MPI_Bcast(rank == root ? out : in, n, MPI_DOUBLE, root, WORLD);
}

static void allreduce(int n, long turn) {
    (void)turn;
    MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void allgather(int n, long turn) {
    (void)turn;
    MPI_Allgather(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, WORLD);
}

static void alltoall(int n, long turn) {
    (void)turn;
    MPI_Alltoall(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, WORLD);
}

static int around(int steps) { return (rank + ranks + steps) % ranks; }

static void halo(int n, long turn) {
    (void)turn;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int side = 0; side < 2; side++)
        MPI_Irecv(in + side * n, n, MPI_DOUBLE, around(2 * side - 1), side, WORLD, &requests[side]);
    for (int side = 0; side < 2; side++)
        MPI_Isend(out + side * n, n, MPI_DOUBLE, around(1 - 2 * side), side, WORLD, &requests[2 + side]);
    MPI_Waitall(4, requests, statuses);
}

static void swap(int n, long turn) {
    (void)turn;
    MPI_Sendrecv(out, n, MPI_DOUBLE, around(1), 0, in, n, MPI_DOUBLE, around(-1), 0, WORLD, MPI_STATUS_IGNORE);
}

static void wild(int n, long turn) {
    (void)turn;
    MPI_Status status;
    if (rank > 0) MPI_Send(out, n, MPI_DOUBLE, 0, rank, WORLD);
    for (int left = rank == 0 ? ranks - 1 : 1; left > 0; left--) {
        MPI_Recv(in, n, MPI_DOUBLE, rank == 0 ? MPI_ANY_SOURCE : 0, MPI_ANY_TAG, WORLD, &status);
        if (rank == 0) MPI_Send(out, n, MPI_DOUBLE, status.MPI_SOURCE, 0, WORLD);
    }
}

static void probe(int n, long turn) {
    (void)turn;
    if (rank == 0) MPI_Send(out, n, MPI_DOUBLE, 1, 0, WORLD);
    if (rank <= 1) {
        MPI_Status status;
        int length;
        MPI_Probe(1 - rank, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &length);
        MPI_Recv(in, length, MPI_DOUBLE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 1) MPI_Send(out, n, MPI_DOUBLE, 0, 0, WORLD);
}

static void deep(int n, long turn) {
    (void)turn;
    static MPI_Request requests[DEEPEST];
    static MPI_Status statuses[DEEPEST];
    if (rank > 1) return;
    for (int i = 0; i < n; i++) {
        if (rank == 0) MPI_Isend(out, 1, MPI_DOUBLE, 1, n - 1 - i, WORLD, &requests[i]);
        else MPI_Irecv(in + i, 1, MPI_DOUBLE, 0, i, WORLD, &requests[i]);
    }
    MPI_Waitall(n, requests, statuses);
    if (rank == 0) MPI_Recv(in, 1, MPI_DOUBLE, 1, DEEPEST, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(out, 1, MPI_DOUBLE, 0, DEEPEST, WORLD);
}

/* What rank 1 must hold after turn 0, given that rank r sends the value r + 1. */
static int from_rank_0(int n) { return in[n - 1] == 1; }
static int whole_window(int n) { return in[(size_t)WINDOW * n - 1] == 1; }
static int summed(int n) { return in[n - 1] == ranks * (ranks + 1) / 2; }
static int from_every_rank(int n) { return in[0] == 1 && in[(size_t)ranks * n - 1] == ranks; }

static const struct bench {
    const char *name;
    void (*run)(int n, long turn);
    int (*is_right)(int n); /* NULL: the case carries no data */
    int operations_per_run;
    int sizes[MOST_SIZES];
} CASES[] = {
    {"pingpong", pingpong, from_rank_0, 2, USUAL},
    {"stream", stream, whole_window, WINDOW, USUAL},
    {"barrier", barrier, NULL, 1, {0}},
    {"bcast", bcast, from_rank_0, 1, USUAL},
    {"allreduce", allreduce, summed, 1, USUAL},
    {"allgather", allgather, from_every_rank, 1, USUAL},
    {"alltoall", alltoall, from_every_rank, 1, USUAL},
    {"halo", halo, from_rank_0, 1, {64, 4 << 10, 16 << 10, 256 << 10}},
    {"swap", swap, from_rank_0, 1, {64, 16 << 10, 256 << 10}},
    {"wild", wild, from_rank_0, 1, {64}},
    {"probe", probe, from_rank_0, 1, {64}},
    {"deep", deep, from_rank_0, 1, {32 * 8, DEEPEST * 8}},
    {"dot", allreduce, summed, 1, {24, 16 << 10}},
};

struct sized {
    const struct bench *c;
    int n;
};

static double batch(const void *what, long runs) {
    const struct sized *sized = what;
    double start = MPI_Wtime();
    for (long turn = 0; turn < runs; turn++) sized->c->run(sized->n, turn);
    return (MPI_Wtime() - start) / runs;
}

static void measure(const struct bench *c, int bytes) {
    int n = bytes / sizeof(double);
    memset(in, 0, (size_t)bytes * (ranks > WINDOW ? ranks : WINDOW));
    c->run(n, 0);
    if (rank == 1 && c->is_right && !c->is_right(n)) {
        fprintf(stderr, "%s: wrong answer at %d bytes\n", c->name, bytes);
        MPI_Abort(WORLD, 1);
    }
    double figure = microseconds(batch, &(struct sized){c, n}) / c->operations_per_run;
    if (rank == 0) printf("%s,%d,%d,%.3f\n", c->name, ranks, bytes, figure);
}

__attribute__((noinline, noclone)) static void counted(const struct sized *sized, long runs) { batch(sized, runs); }

static void repeat(const struct bench *c, long runs) {
    struct sized sized = {c, c->sizes[0] / sizeof(double)};
    batch(&sized, WARMING_RUNS / c->operations_per_run);
    counted(&sized, runs);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks < 2) {
        fprintf(stderr, "needs at least 2 ranks\n");
        MPI_Abort(WORLD, 2);
    }
    out = malloc((size_t)MAX_BYTES * ranks);
    in = malloc((size_t)MAX_BYTES * (ranks > WINDOW ? ranks : WINDOW));
    if (!out || !in) MPI_Abort(WORLD, 3);
    for (size_t i = 0; i < (size_t)MAX_BYTES * ranks / sizeof *out; i++) out[i] = rank + 1;

    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        const struct bench *c = &CASES[i];
        int wanted = argc == 1;
        for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], c->name);
        if (!wanted) continue;
        if (argc == 4 && !strcmp(argv[1], "--repeat")) repeat(c, atol(argv[2]));
        else for (int s = 0; s == 0 || (s < MOST_SIZES && c->sizes[s]); s++) measure(c, c->sizes[s]);
    }
    return MPI_Finalize();
}
