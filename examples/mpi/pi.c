/* π by the midpoint rule. Usage: pi [INTERVALS] */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  long intervals = argc > 1 ? atol(argv[1]) : 10000000;
  if (intervals < 1) {
    fprintf(stderr, "usage: pi [INTERVALS], a whole number above 0\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  double own = 0, pi;
  for (long i = rank; i < intervals; i += size) {
    double x = (i + 0.5) / intervals;
    own += 4 / (1 + x * x) / intervals;
  }
  MPI_Reduce(&own, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("pi is about %.10f\n", pi);
  return MPI_Finalize();
}
