/* Cartesian topologies. */

#include "oracle.h"

static void answer_all(const int *values, int len) {
  for (int i = 0; i < len; i++) answer(values[i]);
}

/* An error is an answer here, and it is raised on the communicator of this rank alone. */
static void balance(const Step *step) {
  Numbers dimensions = numbers(step, "dimensions");
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (MPI_Dims_create(number(step, "cells"), dimensions.len, dimensions.at) == MPI_SUCCESS)
    answer_all(dimensions.at, dimensions.len);
  else
    answer(-1);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void describe(const Step *step) {
  int len, dimensions[MOST_DIMENSIONS], periodic[MOST_DIMENSIONS], here[MOST_DIMENSIONS];
  MPI_Cartdim_get(step->comm, &len);
  MPI_Cart_get(step->comm, len, dimensions, periodic, here);
  answer_all(dimensions, len);
  answer_all(periodic, len);
  answer_all(here, len);
  for (int rank = 0; rank < step->size; rank++) {
    MPI_Cart_coords(step->comm, rank, len, here);
    answer_all(here, len);
  }
}

/* Past an open edge is an error in MPI, and nobody in Convoke. */
static void rank_at(const Step *step) {
  Numbers coordinates = numbers(step, "coordinates");
  int rank;
  MPI_Comm_set_errhandler(step->comm, MPI_ERRORS_RETURN);
  answer(MPI_Cart_rank(step->comm, coordinates.at, &rank) == MPI_SUCCESS ? rank : -1);
  MPI_Comm_set_errhandler(step->comm, MPI_ERRORS_ARE_FATAL);
}

static void shift(const Step *step) {
  const Buffer in = step->in, out = step->out;
  int from, to;
  MPI_Status status;
  MPI_Cart_shift(step->comm, number(step, "dimension"), number(step, "step"), &from, &to);
  answer_rank(from);
  answer_rank(to);
  if (calls(step, "shift")) return;
  if (calls(step, "sendrecv"))
    MPI_Sendrecv(in.data, in.len, step->type, to, 0, out.data, out.len, step->type, from, 0, step->comm, &status);
  else
    MPI_Sendrecv_replace(out.data, out.len, step->type, to, 0, from, 0, step->comm, &status);
  answer_status(step, &status);
}

bool grids(const Step *step) {
  char *in = step->in.data, *out = step->out.data;
  int count = has(step, "count") ? number(step, "count") : 0;
  MPI_Comm made;
  if (calls(step, "balanced_dimensions"))
    balance(step);
  else if (calls(step, "grid")) {
    Numbers dimensions = numbers(step, "dimensions"), periodic = numbers(step, "periodic");
    MPI_Cart_create(step->comm, dimensions.len, dimensions.at, periodic.at, false, &made);
    keep(step, made);
  } else if (calls(step, "sub_grid")) {
    Numbers kept = numbers(step, "kept");
    int remains[MOST_DIMENSIONS] = {0};
    for (int i = 0; i < kept.len; i++) remains[kept.at[i]] = true;
    MPI_Cart_sub(step->comm, remains, &made);
    keep(step, made);
  } else if (calls(step, "coordinates"))
    describe(step);
  else if (calls(step, "rank_at"))
    rank_at(step);
  else if (calls(step, "shift") || calls(step, "sendrecv") || calls(step, "sendrecv_replace"))
    shift(step);
  else if (calls(step, "neighbour_allgather"))
    MPI_Neighbor_allgather(in, count, step->type, out, count, step->type, step->comm);
  else if (calls(step, "neighbour_alltoall"))
    MPI_Neighbor_alltoall(in, count, step->type, out, count, step->type, step->comm);
  else
    return false;
  return true;
}
