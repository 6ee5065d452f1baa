/* Reductions. */

#include <stdlib.h>

#include "oracle.h"

/* MPI leaves rank 0's result undefined, and Convoke leaves its buffer alone. So there it goes elsewhere. */
static void exscan(const Step *step, bool is_in_place, int count, MPI_Op op) {
  char *in = is_in_place ? step->out.data : step->in.data, *spare = calloc(count + 1, step->extent);
  if (step->rank == 0)
    MPI_Exscan(in, spare, count, step->type, op, step->comm);
  else
    MPI_Exscan(is_in_place ? MPI_IN_PLACE : in, step->out.data, count, step->type, op, step->comm);
  free(spare);
}

bool reducing(const Step *step) {
  if (!has(step, "operator")) return false;
  char *in = step->in.data, *out = step->out.data;
  MPI_Datatype type = step->type;
  MPI_Comm comm = step->comm;
  MPI_Op op = reduction_operator(step);
  int root = has(step, "root") ? number(step, "root") : 0;
  int count = has(step, "count") ? number(step, "count") : 0;
  bool is_root = step->rank == root;
  if (calls(step, "reduce"))
    MPI_Reduce(is_root ? MPI_IN_PLACE : out, is_root ? out : NULL, count, type, op, root, comm);
  else if (calls(step, "reduce_into"))
    MPI_Reduce(in, out, count, type, op, root, comm);
  else if (calls(step, "allreduce"))
    MPI_Allreduce(MPI_IN_PLACE, out, count, type, op, comm);
  else if (calls(step, "allreduce_into"))
    MPI_Allreduce(in, out, count, type, op, comm);
  else if (calls(step, "scan"))
    MPI_Scan(MPI_IN_PLACE, out, count, type, op, comm);
  else if (calls(step, "scan_into"))
    MPI_Scan(in, out, count, type, op, comm);
  else if (calls(step, "exscan") || calls(step, "exscan_into"))
    exscan(step, calls(step, "exscan"), count, op);
  else if (calls(step, "reduce_scatter"))
    MPI_Reduce_scatter_block(in, out, count, type, op, comm);
  else if (calls(step, "reduce_scatterv")) {
    Numbers counts = numbers(step, "counts");
    MPI_Reduce_scatter(in, out, counts.at, type, op, comm);
  } else
    return false;
  return true;
}
