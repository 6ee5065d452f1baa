/* The peers' side of shared.py, as `shared-rank window` is Convoke's.
 *
 * Rank 0 accesses 8 bytes at rank 1 inside one lock epoch, with a flush each time, or in a stream after 64 puts.
 * Rank 1 waits in a barrier. With the argument `allocate`, MPI allocates the window and so may map it.
 * Prints the same lines as mpi_bench.
 */
#include <stdint.h>

#include "mpi_method.h"

enum { ORIGIN, TARGET, STREAM = 64 };
static const uint64_t VALUE = 0x0123456789abcdef;

static int rank;
static MPI_Win window;

static void put(void) {
    MPI_Put(&VALUE, 1, MPI_UINT64_T, TARGET, 0, 1, MPI_UINT64_T, window);
    MPI_Win_flush(TARGET, window);
}

static void get(void) {
    uint64_t got = 0;
    MPI_Get(&got, 1, MPI_UINT64_T, TARGET, 0, 1, MPI_UINT64_T, window);
    MPI_Win_flush(TARGET, window);
    if (got != VALUE) {
        fprintf(stderr, "get: wrong answer\n");
        MPI_Abort(WORLD, 1);
    }
}

static void add(void) {
    uint64_t before;
    MPI_Fetch_and_op(&VALUE, &before, MPI_UINT64_T, TARGET, 0, MPI_SUM, window);
    MPI_Win_flush(TARGET, window);
}

static void stream(void) {
    for (int at = 0; at < STREAM; at++) MPI_Put(&VALUE, 1, MPI_UINT64_T, TARGET, at, 1, MPI_UINT64_T, window);
    MPI_Win_flush(TARGET, window);
}

static const struct access {
    const char *name;
    void (*run)(void);
    int count;
} CASES[] = {{"put", put, 1}, {"get", get, 1}, {"add", add, 1}, {"stream", stream, STREAM}};

static double batch(const void *what, long runs) {
    const struct access *access = what;
    double start = MPI_Wtime();
    if (rank == ORIGIN)
        for (long turn = 0; turn < runs; turn++) access->run();
    double seconds = (MPI_Wtime() - start) / runs;
    MPI_Barrier(WORLD);
    return seconds;
}

int main(int argc, char **argv) {
    int ranks;
    uint64_t words[STREAM] = {0}, *allocated;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (argc > 1) MPI_Win_allocate(sizeof words, sizeof *words, MPI_INFO_NULL, WORLD, &allocated, &window);
    else MPI_Win_create(words, sizeof words, sizeof *words, MPI_INFO_NULL, WORLD, &window);
    if (rank == ORIGIN) MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        double figure = microseconds(batch, &CASES[i]) / CASES[i].count;
        if (rank == ORIGIN) printf("%s,%d,%zu,%.4f\n", CASES[i].name, ranks, sizeof *words, figure);
    }
    if (rank == ORIGIN) MPI_Win_unlock(TARGET, window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
