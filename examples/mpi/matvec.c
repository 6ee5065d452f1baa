/* A matrix times a vector, with a block of rows at each rank. Rank 0 checks the result. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 301 };

static double dot(const double *row, const double *x) {
  double sum = 0;
  for (int j = 0; j < N; j++) sum += row[j] * x[j];
  return sum;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  int counts[size], starts[size];
  for (int r = 0; r < size; r++) {
    starts[r] = r * N / size;
    counts[r] = (r + 1) * N / size - starts[r];
  }
  static double a[N][N], x[N], y[N];
  for (int i = 0; rank == 0 && i < N; i++) {
    x[i] = i % 7;
    for (int j = 0; j < N; j++) a[i][j] = (i * j) % 11 - 5;
  }

  /* With a row as the datatype, the same counts serve the matrix and the result. */
  MPI_Datatype row;
  MPI_Type_contiguous(N, MPI_DOUBLE, &row);
  MPI_Type_commit(&row);
  int rows = counts[rank];
  double(*block)[N] = malloc((rows + 1) * sizeof *block), own[N];
  MPI_Scatterv(a, counts, starts, row, block, rows, row, 0, MPI_COMM_WORLD);
  MPI_Bcast(x, N, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  for (int i = 0; i < rows; i++) own[i] = dot(block[i], x);
  MPI_Gatherv(own, rows, MPI_DOUBLE, y, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);

  int wrong = 0;
  for (int i = 0; rank == 0 && i < N; i++) wrong += y[i] != dot(a[i], x);
  if (rank == 0) printf("%d of %d elements are wrong\n", wrong, N);
  free(block);
  MPI_Type_free(&row);
  MPI_Finalize();
  return wrong > 0;
}
