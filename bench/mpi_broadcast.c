/* The peers' side of broadcast.py, as `test-rank broadcast` is Convoke's.
 *
 *   mpi_broadcast BYTES TIMES
 *
 * Prints the seconds of each broadcast from rank 0: the slowest rank's, after a barrier.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int bytes = argc == 3 ? atoi(argv[1]) : 0;
    char *data = bytes > 0 ? malloc(bytes) : NULL;
    if (!data) return MPI_Abort(MPI_COMM_WORLD, 2);
    for (int turn = 1; turn <= atoi(argv[2]); turn++) {
        memset(data, rank == 0 ? turn : 0, bytes);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_Bcast(data, bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
        double mine = MPI_Wtime() - start, slowest;
        MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (data[bytes - 1] != (char)turn) MPI_Abort(MPI_COMM_WORLD, 1);
        if (rank == 0) printf("%f\n", slowest);
    }
    return MPI_Finalize();
}
