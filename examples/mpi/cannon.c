/* Cannon's product of two matrices on a square grid of ranks. Each checks its block of the result. */

#include <mpi.h>
#include <stdio.h>

enum { B = 48 }; /* The side of a block. */

static double first(int i, int j) { return (3 * i + j) % 7 - 3; }
static double second(int i, int j) { return (i + 5 * j) % 9 - 4; }

/* Passes a block so many steps along one dimension. */
static void shift(MPI_Comm grid, int dimension, int steps, double block[B][B]) {
  int from, to;
  MPI_Cart_shift(grid, dimension, steps, &from, &to);
  MPI_Sendrecv_replace(block, B * B, MPI_DOUBLE, to, 0, from, 0, grid, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, size, sides[2] = {0, 0}, at[2];
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 2, sides);
  if (sides[0] != sides[1]) {
    fprintf(stderr, "cannon needs a square number of ranks, and %d is none\n", size);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Comm grid;
  MPI_Cart_create(MPI_COMM_WORLD, 2, sides, (int[]){1, 1}, 1, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_coords(grid, rank, 2, at);

  static double a[B][B], b[B][B], c[B][B];
  int top = at[0] * B, left = at[1] * B, wrong = 0;
  for (int i = 0; i < B; i++)
    for (int j = 0; j < B; j++) a[i][j] = first(top + i, left + j), b[i][j] = second(top + i, left + j);

  shift(grid, 1, -at[0], a);
  shift(grid, 0, -at[1], b);
  for (int step = 0; step < sides[0]; step++) {
    for (int i = 0; i < B; i++)
      for (int k = 0; k < B; k++)
        for (int j = 0; j < B; j++) c[i][j] += a[i][k] * b[k][j];
    shift(grid, 1, -1, a);
    shift(grid, 0, -1, b);
  }

  for (int i = 0; i < B; i++)
    for (int j = 0; j < B; j++) {
      double expected = 0;
      for (int k = 0; k < sides[0] * B; k++) expected += first(top + i, k) * second(k, left + j);
      wrong += c[i][j] != expected;
    }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, grid);
  if (rank == 0) printf("%d of %d elements are wrong\n", wrong, size * B * B);
  MPI_Comm_free(&grid);
  MPI_Finalize();
  return wrong > 0;
}
