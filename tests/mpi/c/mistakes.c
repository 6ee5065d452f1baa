/* Programs that are wrong. A comment `says:` is a pattern of what the job then prints, in which @ is the comment's own
 * file and line. With `warns:` it does so and succeeds. */

#include "case.h"

static int ints[1 << 20];
static double doubles[16];

CASE(a_message_of_another_type, SINGLE, 2) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 3, WORLD);
  if (rank == 1) MPI_Recv(doubles, 4, MPI_DOUBLE, 0, 3, WORLD, IGNORE); /* says: rank 1: MPI_Recv, at @: rank 0 sent 4 × i32 with tag 3, but rank 1 is receiving MPI_DOUBLE */
}

CASE(a_struct_with_its_fields_in_another_order, SINGLE, 2) {
  MPI_Datatype type, fields[] = {MPI_INT, MPI_FLOAT, MPI_INT};
  MPI_Request request;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, fields + rank, &type);
  if (rank == 0) MPI_Isend(ints, 4, committed(type), 1, 0, WORLD, &request);
  if (rank == 1) MPI_Irecv(ints, 4, committed(type), 0, 0, WORLD, &request);
  MPI_Wait(&request, IGNORE); /* says: rank 1: MPI_Wait, at @: rank 0 sent 32 × byte of mixed types */
}

CASE(a_message_that_is_too_long, SINGLE, 2) {
  if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(ints, 2, MPI_INT, 0, 0, WORLD, IGNORE); /* says: at @: .* has room for 8 of those 16 bytes \(MPI_ERR_TRUNCATE\) */
}

CASE(different_collectives, SINGLE, 2, 3) {
  if (rank == 0) MPI_Barrier(WORLD); /* says: rank 0: MPI_Barrier, at @: ranks disagree on collective number 1: (?=.*rank 0 called barrier).*called allreduce of 1 × i32 with Sum */
  else MPI_Allreduce(MPI_IN_PLACE, ints, 1, MPI_INT, MPI_SUM, WORLD);
}

CASE(a_broadcast_of_different_types, SINGLE, 2) {
  MPI_Bcast(ints, 4, rank ? MPI_FLOAT : MPI_INT, 0, WORLD); /* says: at @: .*rank 0 called broadcast of 4 × i32 from root 0, but rank 1 called broadcast of 4 × f32 */
}

CASE(a_gather_with_one_type_that_differs, SINGLE, 2, 8) {
  MPI_Gather(doubles, 1, rank == size - 1 ? MPI_FLOAT : MPI_INT, ints, 1, MPI_INT, 0, WORLD); /* says: rank 0: MPI_Gather, at @: ranks disagree */
}

CASE(different_counts, SINGLE, 2) {
  MPI_Bcast(ints, 4 + rank, MPI_INT, 0, WORLD); /* says: at @: (?=.*rank 0 called broadcast of 16 × byte).*rank 1 called broadcast of 20 × byte */
}

CASE(different_operators, SINGLE, 2) {
  MPI_Allreduce(MPI_IN_PLACE, doubles, 2, MPI_DOUBLE, rank ? MPI_MAX : MPI_SUM, WORLD); /* says: at @: (?=.*with Sum).*2 × f64 with Max */
}

CASE(both_receive_first, SINGLE, 1, 2) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Recv(ints, 1, MPI_INT, (rank + 1) % size, 5, WORLD, IGNORE); /* says: (?s)rank 0 waits to receive from rank . with tag 5\n.*rank 0: MPI_Recv, at @: deadlock */
}

CASE(both_send_a_long_message_first, SINGLE, 2) {
  MPI_Send(ints, 1 << 20, MPI_INT, 1 - rank, 0, WORLD); /* says: (?s)rank 1 waits to send 1048576 × i32 to rank 0.*rank 1: MPI_Send, at @: deadlock */
}

CASE(a_wait_for_a_collective_that_another_rank_does_not_start, SINGLE, 2) {
  MPI_Request request;
  if (rank == 0) MPI_Ibarrier(WORLD, &request);
  if (rank == 1) MPI_Irecv(ints, 1, MPI_INT, 0, 0, WORLD, &request);
  MPI_Wait(&request, IGNORE); /* says: (?s)rank 0 waits to .* barrier.*rank 0: MPI_Wait, at @: deadlock */
}

static void *receive(void *unused) {
  MPI_Recv(ints, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
  return unused;
}

CASE(threads_that_all_wait, MULTIPLE, 2) {
  pthread_t threads[2];
  EACH(at, 2) pthread_create(&threads[at], NULL, receive, NULL);
  EACH(at, 2) pthread_join(threads[at], NULL); /* says: MPI_Recv, at .*: deadlock */
}

CASE(a_wildcard_that_nobody_sends_to, SINGLE, 3) {
  if (rank == 0) MPI_Recv(ints, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* says: rank 0: MPI_Recv, at @: deadlock */
}

CASE(a_receive_from_a_rank_that_has_finished, SINGLE, 2) {
  if (rank == 0) MPI_Recv(ints, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* says: at @: rank 1 has finished */
}

CASE(a_rank_that_dies, SINGLE, 2) {
  if (rank == 1) abort();
  MPI_Barrier(WORLD); /* says: rank 1 failed with signal: 6 */
}

CASE(an_abort, SINGLE, 3) {
  if (rank == 1) MPI_Abort(WORLD, 7); /* says: (?s)rank 1: MPI_Abort, at @: .*rank 1 failed with exit status: 7 */
  pause();
}

CASE(a_call_before_the_start, NONE, 1) {
  MPI_Barrier(WORLD); /* says: MPI_Barrier, at @: MPI_Init has not been called */
}

CASE(another_sign, SINGLE, 2) {
  ints[0] = rank ? 0 : 4;
  if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(ints, 1, MPI_UNSIGNED, 0, 0, WORLD, IGNORE); /* warns: rank 1: warning, at @: rank 0 sent 1 × i32 .* MPI_UNSIGNED */
  CHECK(ints[0] == 4);
}

CASE(another_sign_in_collectives, SINGLE, 2) {
  ints[0] = 4;
  MPI_Allreduce(MPI_IN_PLACE, ints, 1, rank ? MPI_UNSIGNED : MPI_INT, MPI_SUM, WORLD); /* warns: warning, at @: rank 0 gives a collective i32, and this rank u32 */
  MPI_Bcast(ints, 1, rank ? MPI_UNSIGNED : MPI_INT, 0, WORLD);
  CHECK(ints[0] == 8);
}

CASE(a_message_that_is_left_over, SINGLE, 2) {
  if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 6, WORLD); /* warns: warning.*rank 1 finished without receiving a message from rank 0 with tag 6 */
  MPI_Barrier(WORLD);
}

CASE(a_message_to_a_rank_that_has_finished, SINGLE, 2) {
  MPI_Barrier(WORLD);
  if (rank == 0) usleep(300000), MPI_Send(ints, 1, MPI_INT, 1, 6, WORLD); /* warns: warning.* without receiving a message .*with tag 6 */
}

CASE(more_left_over_than_there_is_credit_for, SINGLE, 2) {
  EACH(i, 100) MPI_Send(ints, 10000, MPI_INT, 1 - rank, 6, WORLD); /* warns: warning.*left over */
  MPI_Barrier(WORLD);
}

static MPI_Win window_of(int count) {
  MPI_Win window;
  MPI_Win_create(ints, count * sizeof *ints, sizeof *ints, MPI_INFO_NULL, WORLD, &window);
  return window;
}

CASE(a_put_past_the_end, SINGLE, 2) {
  MPI_Win window = window_of(4);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(ints, 2, MPI_INT, 1, 3, 2, MPI_INT, window); /* says: MPI_Put, at @: the bytes from 12 to 20 are outside rank 1's window, which has 16 */
  MPI_Win_fence(0, window);
}

CASE(a_get_outside_an_epoch, SINGLE, 1) {
  MPI_Get(ints + 9, 1, MPI_INT, 0, 0, 1, MPI_INT, window_of(4)); /* says: MPI_Get, at @: no epoch gives access to rank 0 */
}

CASE(locks_that_are_taken_in_opposite_orders, SINGLE, 2) {
  MPI_Win window = window_of(4);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  MPI_Barrier(WORLD);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, window); /* says: (?s)waits for lock 1 .*MPI_Win_lock, at @: deadlock */
}
