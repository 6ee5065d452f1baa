/* Correct programs of collectives, where MPI allows what the core does not. */

#include "case.h"

CASE(ranks_may_give_different_types, SINGLE, 3, 6) {
  int own[4] = {rank, -1, 10 + rank, -1}, all[2 * size];
  memset(all, 0, sizeof all);
  if (rank % 3 == 0) MPI_Allgather(own, 1, strided(2, 2), all, 2, MPI_INT, WORLD);
  if (rank % 3 == 1) MPI_Allgather((int[]){rank, 10 + rank}, 8, MPI_PACKED, all, 1, MPI_2INT, WORLD);
  if (rank % 3 == 2) MPI_Allgather((int[]){rank, 10 + rank}, 2, MPI_INT32_T, all, 8, MPI_BYTE, WORLD);
  EACH(r, size) CHECK(all[2 * r] == r && all[2 * r + 1] == 10 + r);

  /* With packed data at the root, every other rank may have a type of its own. */
  MPI_Datatype type = rank == 0 ? MPI_PACKED : rank % 2 ? MPI_INT : MPI_FLOAT;
  MPI_Scatter(all, 4, MPI_PACKED, own, rank ? 1 : 4, type, 0, WORLD);
  CHECK(own[0] == all[rank]);
  MPI_Gather(own, rank ? 1 : 4, type, all + size, 4, MPI_PACKED, 0, WORLD);
  EACH(r, size * !rank) CHECK(all[size + r] == all[r]);
}

CASE(strided_blocks_leave_their_gaps_alone, SINGLE, 1, 3) {
  int matrix[size][size + 1], counts[size], places[size], row[size];
  MPI_Datatype column;
  MPI_Type_create_resized(strided(size, size + 1), 0, sizeof(int), &column);
  memset(matrix, -1, sizeof matrix);
  EACH(r, size) row[r] = 10 * rank + r, counts[r] = 1, places[r] = size - 1 - r;
  MPI_Allgatherv(row, size, MPI_INT, matrix, counts, places, committed(column), WORLD);
  EACH(i, size) EACH(j, size + 1) CHECK(matrix[i][j] == (j == size ? -1 : 10 * (size - 1 - j) + i));
  EACH(i, size) EACH(j, size) matrix[i][j] = 100 * rank + j;
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, matrix, 1, column, WORLD);
  EACH(i, size) EACH(j, size + 1) CHECK(matrix[i][j] == (j == size ? -1 : 100 * j + rank));
}

static pthread_t main_thread;
static int width;

/* Appends the digits of one number to those of another, in every other int of an element. */
static void append(void *from, void *into, int *count, MPI_Datatype *type) {
  MPI_Aint lower, extent;
  CHECK(pthread_equal(pthread_self(), main_thread));
  MPI_Type_get_extent(*type, &lower, &extent);
  EACH(i, *count) EACH(j, width) {
    int *left = (int *)((char *)from + i * extent) + 2 * j, *right = (int *)((char *)into + i * extent) + 2 * j, shift = 1;
    while (shift <= *right) shift *= 10;
    *right += *left * shift;
  }
}

CASE(an_operator_of_the_programs_runs_in_rank_order_within_its_calls, FUNNELED, 4, 5) {
  MPI_Op op;
  MPI_Request request;
  main_thread = pthread_self();
  MPI_Op_create(append, 0, &op);
  /* The second element is wider than the core's scratch block. */
  EACH(is_wide, 2) {
    width = is_wide ? 200000 : 3;
    int len = 2 * (2 * width - 1), *data = malloc(4 * len), *result = calloc(len, 4);
    EACH(i, len) data[i] = rank + 1;
    MPI_Iallreduce(data, result, 2, strided(width, 2), op, WORLD, &request);
    usleep(50000 * (rank % 2 + 1));
    MPI_Wait(&request, IGNORE);
    CHECK(result[0] == (size == 4 ? 1234 : 12345) && result[1] == 0 && result[len - 1] == result[0]);
  }
}

CASE(persistent_collectives_start_in_any_order, SINGLE, 3) {
  int sum, value;
  MPI_Request requests[2];
  MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
  MPI_Bcast_init(&value, 1, MPI_INT, 1, WORLD, MPI_INFO_NULL, &requests[1]);
  EACH(round, 3) {
    sum = -1, value = 10 * round + rank;
    EACH(at, 2) MPI_Start(&requests[(at + rank) % 2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(sum == 3 && value == 10 * round + 1);
  }
}

CASE(a_thousand_collectives_run_at_once, SINGLE, 3) {
  static int sums[1000];
  static MPI_Request requests[1000];
  EACH(at, 1000) sums[at] = at, MPI_Iallreduce(MPI_IN_PLACE, &sums[at], 1, MPI_INT, MPI_SUM, WORLD, &requests[at]);
  EACH(at, 1000) MPI_Wait(&requests[999 - at], IGNORE), CHECK(sums[999 - at] == size * (999 - at));
}

CASE(reductions_between_groups_run_at_once, SINGLE, 2, 5) {
  MPI_Comm half, both, copy;
  MPI_Request requests[9];
  int own[8], sums[8], others = 0;
  MPI_Comm_split(WORLD, rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 7, &both);
  EACH(at, 8) {
    own[at] = at * rank;
    MPI_Iallreduce(&own[at], &sums[at], 1, MPI_INT, MPI_SUM, both, &requests[at]);
    usleep(2000 * ((rank + at) % 3));
  }
  MPI_Comm_idup(both, &copy, &requests[8]);
  MPI_Waitall(9, requests, MPI_STATUSES_IGNORE);
  EACH(r, size) others += r % 2 == rank % 2 ? 0 : r;
  EACH(at, 8) CHECK(sums[at] == at * others);
  MPI_Allreduce(&rank, sums, 1, MPI_INT, MPI_SUM, copy);
  CHECK(sums[0] == others);
}

CASE(long_blocks_go_along_the_edges_of_a_dense_graph, SINGLE, 1, 6) {
  enum { COUNT = 70000 };
  /* Two edges lead to every rank, this one too, and each rank lists them in an order of its own. */
  int degree = 2 * size, peers[degree], *sent = malloc(4L * COUNT * degree), *got = malloc(4L * COUNT * degree);
  MPI_Comm graph;
  EACH(at, degree) peers[at] = rank % 2 ? at / 2 : size - 1 - at / 2, sent[at * COUNT] = 2 * rank + at % 2;
  MPI_Dist_graph_create_adjacent(WORLD, degree, peers, MPI_UNWEIGHTED, degree, peers, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
  MPI_Neighbor_alltoall(sent, COUNT, MPI_INT, got, COUNT, MPI_INT, graph);
  EACH(at, degree) CHECK(got[at * COUNT] == 2 * peers[at] + at % 2);
}

CASE(every_kind_of_number_is_combined, SINGLE, 2) {
  long double wide = rank ? 1 : 0x1p-60L;
  double _Complex turned = __builtin_complex(0.0, 1.0);
  struct {
    double value;
    int index;
  } least = {3, rank ? -5 : 4};
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &turned, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
  CHECK(wide - 1 == 0x1p-60L && turned == -1 && least.index == -5);
}
