/* How the MPI programs measure, as cli/src/bench/method.rs does for Convoke. */
#ifndef MPI_METHOD_H
#define MPI_METHOD_H

#include <mpi.h>

#include "batches.h"

#define WORLD MPI_COMM_WORLD
static const double BATCH_SECONDS = 0.03;

/* Does so many runs, and gives this rank's seconds for each. */
typedef double Batch(const void *what, long runs);

static double seconds_per_run(Batch *batch, const void *what, long runs) {
    MPI_Barrier(WORLD);
    double mine = batch(what, runs), slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return slowest;
}

static double microseconds(Batch *batch, const void *what) {
    seconds_per_run(batch, what, 2);
    long runs = 1 + BATCH_SECONDS / seconds_per_run(batch, what, 4);
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++) seconds[i] = seconds_per_run(batch, what, runs);
    return median(seconds) * 1e6;
}

#endif
