/* The peers' side of the benchmark: the cases of `convoke bench`, on any MPI.
 *
 *   mpi_bench [CASE...]      default: every case
 *
 * Prints `case,ranks,bytes,microseconds`, one line per size. The figure is the
 * median of BATCHES batches; a batch's figure is the slowest rank's time per
 * operation. `bytes` is the size of one rank's block. Every size is checked for
 * the right answer once, outside the timed loop.
 *
 *   pingpong   half a round trip between ranks 0 and 1
 *   stream     one message of a window of WINDOW, sent 0 -> 1, then one reply
 *   bcast      the root moves on by one rank every operation
 *   allreduce  sum of f64
 */
#include <string.h>

#include "mpi_method.h"

enum { WINDOW = 64, MAX_BYTES = 4 << 20 };
static const int SIZES[] = {8, 1 << 10, 64 << 10, 1 << 20, MAX_BYTES};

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
} CASES[] = {
    {"pingpong", pingpong, from_rank_0, 2},
    {"stream", stream, whole_window, WINDOW},
    {"barrier", barrier, NULL, 1},
    {"bcast", bcast, from_rank_0, 1},
    {"allreduce", allreduce, summed, 1},
    {"allgather", allgather, from_every_rank, 1},
    {"alltoall", alltoall, from_every_rank, 1},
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
        if (!c->is_right) measure(c, 0);
        else for (size_t s = 0; s < sizeof SIZES / sizeof *SIZES; s++) measure(c, SIZES[s]);
    }
    return MPI_Finalize();
}
