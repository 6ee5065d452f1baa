/* The peers' side of shared.py, as `shared-rank window` is Convoke's.
 *
 * Rank 0 puts 8 bytes to rank 1 and then gets them, each time with a flush, inside one
 * lock epoch. Rank 1 waits in a barrier. Prints the same lines as mpi_bench.
 */
#include <stdint.h>

#include "mpi_method.h"

enum { ORIGIN, TARGET };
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

static const struct access {
    const char *name;
    void (*run)(void);
} CASES[] = {{"put", put}, {"get", get}};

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
    uint64_t word = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    /* MPI_Win_allocate would let ranks on one host map each other's memory. */
    MPI_Win_create(&word, sizeof word, sizeof word, MPI_INFO_NULL, WORLD, &window);
    if (rank == ORIGIN) MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        double figure = microseconds(batch, &CASES[i]);
        if (rank == ORIGIN) printf("%s,%d,%zu,%.3f\n", CASES[i].name, ranks, sizeof word, figure);
    }
    if (rank == ORIGIN) MPI_Win_unlock(TARGET, window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
