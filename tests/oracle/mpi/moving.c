/* Collectives that only move data. */

#include "oracle.h"

/* Unless the argument `key` says where they start, blocks lie in rank order with no gaps. */
static Numbers displacements(const Step *step, const char *key, const Numbers *counts) {
  if (has(step, key)) return numbers(step, key);
  Numbers starts = {.len = counts->len};
  for (int i = 1; i < counts->len; i++) starts.at[i] = starts.at[i - 1] + counts->at[i - 1];
  return starts;
}

/* MPI has none: it is a broadcast on a communicator of the root and those listed. */
static void multicast(const Step *step, int root) {
  Numbers listed = numbers(step, "ranks"), ranks = {1, {root}};
  for (int i = 0; i < listed.len; i++)
    if (listed.at[i] != root) ranks.at[ranks.len++] = listed.at[i];
  MPI_Comm comm = subset(step->comm, &ranks);
  if (comm == MPI_COMM_NULL) return;
  MPI_Bcast(step->out.data, step->out.len, step->type, 0, comm);
  MPI_Comm_free(&comm);
}

static bool uneven(const Step *step, int root) {
  const Buffer in = step->in, out = step->out;
  MPI_Datatype type = step->type;
  MPI_Comm comm = step->comm;
  Numbers counts = numbers(step, "counts"), starts = displacements(step, "starts", &counts);
  if (calls(step, "scatterv") || calls(step, "scatterv_at"))
    MPI_Scatterv(in.data, counts.at, starts.at, type, out.data, out.len, type, root, comm);
  else if (calls(step, "gatherv") || calls(step, "gatherv_at"))
    MPI_Gatherv(in.data, in.len, type, out.data, counts.at, starts.at, type, root, comm);
  else if (calls(step, "allgatherv") || calls(step, "allgatherv_at"))
    MPI_Allgatherv(in.data, in.len, type, out.data, counts.at, starts.at, type, comm);
  else if (calls(step, "allgatherv_in_place") || calls(step, "allgatherv_in_place_at"))
    MPI_Allgatherv(MPI_IN_PLACE, 0, type, out.data, counts.at, starts.at, type, comm);
  else if (calls(step, "alltoallv") || calls(step, "alltoallv_at")) {
    Numbers incoming = numbers(step, "incoming"), places = displacements(step, "places", &incoming);
    MPI_Alltoallv(in.data, counts.at, starts.at, type, out.data, incoming.at, places.at, type, comm);
  } else
    return false;
  return true;
}

bool moving(const Step *step) {
  char *in = step->in.data, *out = step->out.data;
  MPI_Datatype type = step->type;
  MPI_Comm comm = step->comm;
  int root = has(step, "root") ? number(step, "root") : 0;
  int count = has(step, "count") ? number(step, "count") : 0;
  bool is_root = step->rank == root;
  if (calls(step, "barrier"))
    MPI_Barrier(comm);
  else if (calls(step, "broadcast"))
    MPI_Bcast(out, count, type, root, comm);
  else if (calls(step, "multicast"))
    multicast(step, root);
  else if (calls(step, "scatter"))
    MPI_Scatter(in, count, type, out, count, type, root, comm);
  else if (calls(step, "scatter_in_place"))
    MPI_Scatter(is_root ? out : NULL, count, type, is_root ? MPI_IN_PLACE : out, count, type, root, comm);
  else if (calls(step, "gather"))
    MPI_Gather(in, count, type, out, count, type, root, comm);
  else if (calls(step, "gather_in_place"))
    MPI_Gather(is_root ? MPI_IN_PLACE : out, count, type, is_root ? out : NULL, count, type, root, comm);
  else if (calls(step, "allgather"))
    MPI_Allgather(in, count, type, out, count, type, comm);
  else if (calls(step, "allgather_in_place"))
    MPI_Allgather(MPI_IN_PLACE, 0, type, out, count, type, comm);
  else if (calls(step, "alltoall"))
    MPI_Alltoall(in, count, type, out, count, type, comm);
  else if (calls(step, "alltoall_in_place"))
    MPI_Alltoall(MPI_IN_PLACE, 0, type, out, count, type, comm);
  else
    return has(step, "counts") && uneven(step, root);
  return true;
}
