/* Views, as derived datatypes. ../generate/views.py says how one is written in the script. */

#include "oracle.h"

/* Vectors of vectors, moved to the view's first element. */
static MPI_Datatype nested(const Step *step, const Numbers *shape, const int *view) {
  int len = shape->len;
  const int *starts = view, *ends = view + len, *steps = view + 2 * len, transposed = view[3 * len];
  MPI_Aint strides[MOST_DIMENSIONS], first = 0, stride = step->extent;
  for (int axis = len - 1; axis >= 0; stride *= shape->at[axis--]) {
    strides[axis] = stride;
    first += starts[axis] * stride;
  }
  MPI_Datatype type, outer;
  MPI_Type_dup(step->type, &type);
  for (int level = 0; level < len; level++, type = outer) {
    int axis = transposed ? level : len - 1 - level;
    int count = (ends[axis] - starts[axis] + steps[axis] - 1) / steps[axis];
    MPI_Type_create_hvector(count, 1, steps[axis] * strides[axis], type, &outer);
    MPI_Type_free(&type);
  }
  MPI_Type_create_hindexed_block(1, 1, &first, type, &outer);
  MPI_Type_free(&type);
  return outer;
}

/* A subarray where that can describe it. */
static MPI_Datatype datatype(const Step *step, const char *shape_key, const char *view_key, int index) {
  Numbers shape = numbers(step, shape_key), views = numbers(step, view_key);
  int len = shape.len, sizes[MOST_DIMENSIONS];
  const int *view = views.at + index * (3 * len + 1);
  bool is_block = !view[3 * len];
  for (int axis = 0; axis < len; axis++) {
    sizes[axis] = view[len + axis] - view[axis];
    is_block &= sizes[axis] > 0 && view[2 * len + axis] == 1;
  }
  MPI_Datatype type;
  if (is_block)
    MPI_Type_create_subarray(len, shape.at, sizes, view, MPI_ORDER_C, step->type, &type);
  else
    type = nested(step, &shape, view);
  MPI_Type_commit(&type);
  return type;
}

static void exchange(const Step *step) {
  bool packs = has(step, "in_view"), unpacks = has(step, "out_view");
  MPI_Datatype sent = packs ? datatype(step, "in_shape", "in_view", 0) : step->type;
  MPI_Datatype received = unpacks ? datatype(step, "out_shape", "out_view", 0) : step->type;
  MPI_Status status;
  MPI_Sendrecv(step->in.data, packs ? 1 : step->in.len, sent, number(step, "to"), 0, step->out.data,
               unpacks ? 1 : step->out.len, received, number(step, "from"), 0, step->comm, &status);
  answer_status(step, &status);
  if (packs) MPI_Type_free(&sent);
  if (unpacks) MPI_Type_free(&received);
}

/* One column of a matrix leaves, and another of the same matrix arrives. */
static void swap_columns(const Step *step) {
  Numbers shape = numbers(step, "out_shape"), columns = numbers(step, "columns");
  char *leaving = step->out.data + columns.at[0] * step->extent;
  char *arriving = step->out.data + columns.at[1] * step->extent;
  MPI_Datatype column;
  MPI_Status status;
  MPI_Type_vector(shape.at[0], 1, shape.at[1], step->type, &column);
  MPI_Type_commit(&column);
  MPI_Sendrecv(leaving, 1, column, number(step, "to"), 0, arriving, 1, column, number(step, "from"), 0, step->comm,
               &status);
  answer_status(step, &status);
  MPI_Type_free(&column);
}

/* Only MPI_Alltoallw takes a type for each rank. */
static void deal_tiles(const Step *step) {
  const char *shapes[] = {"in_shape", "out_shape"}, *views[] = {"in_view", "out_view"};
  int root = number(step, "root"), tiled = calls(step, "gather_views");
  int counts[2][MOST_NUMBERS], places[MOST_NUMBERS] = {0};
  MPI_Datatype types[2][MOST_NUMBERS];
  for (int side = 0; side < 2; side++)
    for (int rank = 0; rank < step->size; rank++) {
      int used = counts[side][rank] = (side == tiled ? step->rank : rank) == root;
      types[side][rank] = used ? datatype(step, shapes[side], views[side], side == tiled ? rank : 0) : step->type;
    }
  MPI_Alltoallw(step->in.data, counts[0], places, types[0], step->out.data, counts[1], places, types[1], step->comm);
  for (int side = 0; side < 2; side++)
    for (int rank = 0; rank < step->size; rank++)
      if (counts[side][rank]) MPI_Type_free(&types[side][rank]);
}

bool views(const Step *step) {
  if (calls(step, "exchange_views"))
    exchange(step);
  else if (calls(step, "swap_columns"))
    swap_columns(step);
  else if (calls(step, "scatter_views") || calls(step, "gather_views"))
    deal_tiles(step);
  else
    return false;
  return true;
}
