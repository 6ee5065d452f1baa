/* The time of writing a square array of 256 MiB by columns: `mpi_file PATH`.
 *
 * Each rank has one block of the columns, or every so-manyth. The time is from the opening to the closing, with no sync.
 * Prints the same lines as mpi_bench.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 5792 };

int main(int argc, char **argv) {
    int rank, ranks, bytes;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int is_cyclic = 0; is_cyclic < 2; is_cyclic++) {
        int sides[] = {SIDE, SIDE}, grid[] = {1, ranks}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG};
        int ways[] = {MPI_DISTRIBUTE_NONE, is_cyclic ? MPI_DISTRIBUTE_CYCLIC : MPI_DISTRIBUTE_BLOCK};
        MPI_Datatype columns;
        MPI_Type_create_darray(ranks, rank, 2, sides, ways, blocks, grid, MPI_ORDER_C, MPI_DOUBLE, &columns);
        MPI_Type_commit(&columns);
        MPI_Type_size(columns, &bytes);
        int count = bytes / sizeof(double);
        double *cells = malloc(bytes);
        for (int at = 0; at < count; at++) cells[at] = at;

        MPI_File file;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, 0, MPI_DOUBLE, columns, "native", MPI_INFO_NULL);
        MPI_File_write_all(file, cells, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            printf("%s,%d,%d,%.0f\n", is_cyclic ? "cyclic" : "blocks", ranks, bytes, (MPI_Wtime() - start) * 1e6);
            MPI_File_delete(argv[1], MPI_INFO_NULL);
        }
        free(cells);
    }
    return MPI_Finalize();
}
