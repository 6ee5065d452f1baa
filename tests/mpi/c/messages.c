/* Correct programs of sends and receives. */

#include "case.h"

static const int LENGTHS[] = {0, 1, 1000, 65536, 65537, 700001};

CASE(a_message_that_is_too_long_is_used_up, SINGLE, 1, 2) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  int *sent = malloc(4 << 20), *got = malloc(8 << 20), peer = (rank + 1) % size, class, next;
  EACH(i, 1 << 20) sent[i] = i;
  EACH(at, 6) EACH(less, at) EACH(stride, 2) {
    int room = LENGTHS[less];
    MPI_Request requests[3];
    memset(got, -1, 8 * room + 8);
    MPI_Irecv(got, 1, strided(room, stride + 1), MPI_ANY_SOURCE, 0, WORLD, &requests[0]);
    MPI_Irecv(&next, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[1]);
    MPI_Send(sent, LENGTHS[at], MPI_INT, peer, 0, WORLD);
    MPI_Isend(sent + 7, 1, MPI_INT, peer, 0, WORLD, &requests[2]);
    MPI_Status statuses[3];
    MPI_Error_class(MPI_Waitall(3, requests, statuses), &class);
    CHECK(class == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_ERR_TRUNCATE && statuses[1].MPI_ERROR == MPI_SUCCESS);
    CHECK(next == 7 && got[room * (stride + 1)] == -1);
    EACH(i, room) CHECK(got[i * (stride + 1)] == i);
  }
}

CASE(strides_may_differ_between_the_ends, SINGLE, 1, 2) {
  int *sent = malloc(12 << 20), *got = malloc(12 << 20), peer = (rank + 1) % size;
  EACH(i, 3 << 20) sent[i] = i;
  EACH(at, 6) EACH(from, 3) EACH(to, 3) {
    int count = LENGTHS[at], elements;
    MPI_Status status;
    MPI_Datatype room = strided(count + 5, to + 1);
    memset(got, -1, 12 * (count + 5));
    MPI_Sendrecv(sent, 1, strided(count, from + 1), peer, 0, got, 1, room, MPI_ANY_SOURCE, 0, WORLD, &status);
    MPI_Get_elements(&status, room, &elements);
    CHECK(elements == count);
    EACH(i, 3 * (count + 5)) CHECK(got[i] == (i % (to + 1) || i / (to + 1) >= count ? -1 : i / (to + 1) * (from + 1)));
  }
}

CASE(a_strided_message_is_never_packed_whole, SINGLE, 2) {
  enum { COUNT = 1 << 20, RUN = 16 };
  int *data = malloc(8L * COUNT * RUN);
  MPI_Datatype type;
  MPI_Type_vector(COUNT, RUN, 2 * RUN, MPI_INT, &type);
  EACH(i, 2 * COUNT * RUN) data[i] = rank ? -1 : i;
  long before = peak_kilobytes();
  if (rank == 0) MPI_Send(data, 1, committed(type), 1, 0, WORLD);
  if (rank == 1) MPI_Recv(data, 1, committed(type), 0, 0, WORLD, IGNORE);
  CHECK(peak_kilobytes() - before < 16 << 10);
  EACH(i, 2 * COUNT * RUN) CHECK(data[i] == (rank && i / RUN % 2 ? -1 : i));
}

static void *send_much_and_then_receive(void *unused) {
  int block[256], peer = (rank + 1) % size;
  EACH(i, 20000) {
    MPI_Request request;
    block[255] = i;
    if (i % 2) MPI_Send(block, 256, MPI_INT, peer, i % 3, WORLD);
    else MPI_Isend(block, 256, MPI_INT, peer, i % 3, WORLD, &request), MPI_Wait(&request, IGNORE);
  }
  MPI_Send(block, 1, MPI_INT, peer, 9, WORLD);
  MPI_Recv(block, 1, MPI_INT, peer, 9, WORLD, IGNORE);
  EACH(i, 20000) {
    MPI_Recv(block, 256, MPI_INT, peer, MPI_ANY_TAG, WORLD, IGNORE);
    CHECK(block[255] == i);
  }
  return unused;
}

CASE(short_sends_wait_in_the_senders_memory, SINGLE, 1, 2) { send_much_and_then_receive(NULL); }

CASE(short_sends_of_another_thread_wait_there_too, MULTIPLE, 1, 2) {
  pthread_t thread;
  pthread_create(&thread, NULL, send_much_and_then_receive, NULL);
  pthread_join(thread, NULL);
}

CASE(buffered_sends_outlast_their_senders_program, SINGLE, 2) {
  enum { COUNT = 1 << 20 };
  int *data = malloc(4 * COUNT), room = 4 * COUNT + MPI_BSEND_OVERHEAD;
  if (rank == 0) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(data, COUNT, MPI_INT, 1, 0, WORLD));
    MPI_Buffer_attach(malloc(room), room);
    EACH(i, COUNT) data[i] = i;
    FAILS(MPI_SUCCESS, MPI_Bsend(data, COUNT, MPI_INT, 1, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(data, COUNT, MPI_INT, 1, 0, WORLD));
    memset(data, 0, 4 * COUNT);
  }
  MPI_Barrier(WORLD);
  if (rank == 1) {
    usleep(100000);
    MPI_Recv(data, COUNT, MPI_INT, 0, 0, WORLD, IGNORE);
    EACH(i, COUNT) CHECK(data[i] == i);
  }
}

/* It waits, with no call, for what only progress can bring about. */
static void compute_until(volatile int *place, int value) {
  while (*place != value) usleep(1000);
}

CASE(requests_move_while_the_program_computes, SINGLE, 2) {
  enum { COUNT = 1 << 21 };
  int *data = calloc(2 * COUNT, 4), *sum = calloc(COUNT, 4);
  MPI_Request request;
  EACH(stride, 2) {
    data[(COUNT - 1) * (stride + 1)] = rank ? 0 : 5 + stride;
    if (rank == 0) MPI_Send(data, 1, strided(COUNT, stride + 1), 1, 0, WORLD);
    if (rank == 0) continue;
    MPI_Irecv(data, 1, strided(COUNT, stride + 1), 0, 0, WORLD, &request);
    compute_until(&data[(COUNT - 1) * (stride + 1)], 5 + stride);
    MPI_Wait(&request, IGNORE);
  }
  MPI_Iallreduce(data, sum, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
  compute_until(&sum[COUNT - 1], 10);
  MPI_Wait(&request, IGNORE);
}

CASE(sends_that_have_gathered_move_while_the_program_computes, SINGLE, 2) {
  int sent[3], got[3], peer = 1 - rank;
  MPI_Request requests[6];
  EACH(round, 3000) {
    EACH(i, 3) got[i] = -1, MPI_Irecv(&got[i], 1, MPI_INT, peer, i, WORLD, &requests[i]);
    EACH(i, 3) sent[i] = 3 * round + i, MPI_Isend(&sent[i], 1, MPI_INT, peer, i, WORLD, &requests[3 + i]);
    if (round % 1000 == 999) compute_until(&got[2], sent[2]);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    CHECK(!memcmp(sent, got, sizeof sent));
  }
}

CASE(a_send_that_went_at_once_is_a_request_like_any_other, SINGLE, 1, 2) {
  int peer = (rank + 1) % size, flag, index, count, indices[2], value;
  MPI_Request requests[8];
  MPI_Status status;
  EACH(round, 50) {
    EACH(i, 8) MPI_Isend(&rank, 1, MPI_INT, peer, i, WORLD, &requests[i]);
    EACH(i, 8) CHECK(requests[i] != MPI_REQUEST_NULL);
    EACH(i, 8) MPI_Recv(&value, 1, MPI_INT, peer, i, WORLD, IGNORE), CHECK(value == peer);
    MPI_Barrier(WORLD);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(!flag);
    MPI_Request_free(&requests[1]);
    MPI_Request_get_status(requests[2], &flag, IGNORE);
    CHECK(flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Test(&requests[2], &flag, IGNORE);
    CHECK(flag);
    MPI_Waitany(4, requests, &index, IGNORE);
    CHECK(index == 3);
    MPI_Testsome(2, &requests[4], &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count == 2);
    requests[6] = MPI_Request_fromint(MPI_Request_toint(requests[6]));
    MPI_Testall(8, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(flag);
    EACH(i, 8) CHECK(requests[i] == MPI_REQUEST_NULL);
  }
}

CASE(a_message_that_is_too_long_may_be_there_first, SINGLE, 1, 2) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  int sent[] = {1, 2, 3}, peer = (rank + 1) % size;
  EACH(is_queued, 2) {
    int got[] = {0, 0, 0};
    MPI_Request request;
    MPI_Send(sent, 3, MPI_INT, peer, 0, WORLD);
    if (is_queued) MPI_Barrier(WORLD);
    else usleep(100000);
    FAILS(MPI_SUCCESS, MPI_Irecv(got, 2, MPI_INT, peer, 0, WORLD, &request));
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, IGNORE));
    CHECK(got[0] == 1 && got[1] == 2 && got[2] == 0);
  }
}

CASE(a_receive_from_a_rank_that_has_finished_can_be_tested_and_cancelled, SINGLE, 3) {
  int value, flag, index;
  MPI_Request requests[3];
  MPI_Status status;
  MPI_Message message;
  if (rank == 2) usleep(900000), MPI_Send(&rank, 1, MPI_INT, 0, 1, WORLD);
  if (rank != 0) return;
  MPI_Irecv(&value, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
  MPI_Irecv(&value, 1, MPI_INT, 2, 1, WORLD, &requests[1]);
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[2]);
  MPI_Waitany(3, requests, &index, IGNORE);
  CHECK(index == 1 && value == 2);
  usleep(1200000);
  MPI_Testany(3, requests, &index, &flag, IGNORE);
  CHECK(!flag);
  MPI_Iprobe(1, 0, WORLD, &flag, IGNORE);
  CHECK(!flag);
  MPI_Improbe(1, 0, WORLD, &flag, &message, IGNORE);
  CHECK(!flag);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], &status);
  MPI_Test_cancelled(&status, &flag);
  CHECK(flag);
  MPI_Send(&size, 1, MPI_INT, 0, 2, WORLD);
  MPI_Wait(&requests[2], IGNORE);
  CHECK(value == size);
}

CASE(a_cancelled_send_is_not_received, SINGLE, 1, 2) {
  int *data = calloc(1 << 20, 4), peer = (rank + 1) % size, flag, value = 0;
  MPI_Request request;
  MPI_Status status;
  MPI_Issend(data, 1 << 20, MPI_INT, peer, 0, WORLD, &request);
  MPI_Barrier(WORLD);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &flag);
  CHECK(flag);
  MPI_Barrier(WORLD);
  MPI_Sendrecv(&size, 1, MPI_INT, peer, 0, &value, 1, MPI_INT, peer, 0, WORLD, IGNORE);
  CHECK(value == size);
}

CASE(a_freed_send_arrives, SINGLE, 2) {
  static int data[1 << 20];
  MPI_Request request;
  data[12345] = rank ? 0 : 9;
  if (rank == 0) MPI_Isend(data, 1 << 20, MPI_INT, 1, 0, WORLD, &request), MPI_Request_free(&request);
  if (rank == 1) usleep(100000), MPI_Recv(data, 1 << 20, MPI_INT, 0, 0, WORLD, IGNORE);
  CHECK(data[12345] == 9);
}

struct particle {
  int id;
  double mass;
};

static MPI_Datatype particle(void) {
  MPI_Datatype type;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
  return committed(type);
}

CASE(types_need_only_agree_on_what_is_sent, SINGLE, 2) {
  struct particle two[2] = {{1, 2}, {3, 4}}, got[3];
  char packed[64];
  long wide = 5;
  int position = 0;
  MPI_Datatype pair;
  MPI_Type_contiguous(2, particle(), &pair);
  if (rank == 0) {
    MPI_Send(two, 1, committed(pair), 1, 0, WORLD);
    MPI_Send(&two[1].id, 1, MPI_INT, 1, 0, WORLD);
    MPI_Pack(two, 2, particle(), packed, 64, &position, WORLD);
    MPI_Send(packed, position, MPI_PACKED, 1, 0, WORLD);
    MPI_Send(two, 2, particle(), 1, 0, WORLD);
    MPI_Send(&wide, 1, MPI_LONG, 1, 0, WORLD);
    MPI_Send(&wide, 8, MPI_BYTE, 1, 0, WORLD);
    return;
  }
  MPI_Status status;
  MPI_Recv(got, 3, particle(), 0, 0, WORLD, &status);
  CHECK(count_of(&status, particle()) == 2 && got[1].mass == 4);
  MPI_Recv(got, 3, particle(), 0, 0, WORLD, &status);
  CHECK(count_of(&status, particle()) == MPI_UNDEFINED && got[0].id == 3);
  MPI_Recv(got, 2, particle(), 0, 0, WORLD, IGNORE);
  CHECK(got[0].id == 1);
  MPI_Recv(packed, 64, MPI_PACKED, 0, 0, WORLD, IGNORE);
  MPI_Unpack(packed, 64, &position, got + 1, 2, particle(), WORLD);
  CHECK(got[2].mass == 4);
  MPI_Recv(&wide, 1, MPI_INT64_T, 0, 0, WORLD, IGNORE);
  MPI_Recv(&wide, 1, MPI_DOUBLE, 0, 0, WORLD, IGNORE);
  CHECK(wide == 5);
}

CASE(partitioned_requests_meet_in_the_order_made, SINGLE, 2) {
  int data[2][4] = {{0}};
  MPI_Request requests[2];
  EACH(at, 2) {
    if (rank == 0) MPI_Psend_init(data[at], 4, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &requests[at]);
    if (rank == 1) MPI_Precv_init(data[at], 2, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[at]);
  }
  MPI_Startall(2, requests);
  EACH(at, 2 * !rank) data[1 - at][3] = 2 - at, MPI_Pready_range(0, 3, requests[1 - at]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  CHECK(data[0][3] == 1 && data[1][3] == 2);
}

static void *converse(void *own) {
  MPI_Comm comm = *(MPI_Comm *)own;
  int *data = calloc(200000, 4), *got = calloc(200000, 4);
  EACH(round, 150) {
    int count = round % 10 ? 1 : 200000, sum = 1;
    MPI_Request requests[2];
    MPI_Message message;
    data[count - 1] = round;
    MPI_Isend(data, count, MPI_INT, (rank + 1) % size, 0, comm, &requests[0]);
    if (round % 2) MPI_Irecv(got, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[1]);
    else MPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &message, IGNORE), MPI_Imrecv(got, count, MPI_INT, &message, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (round % 3) MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    else MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, requests), MPI_Wait(requests, IGNORE);
    CHECK(got[count - 1] == round && sum == size);
  }
  return NULL;
}

CASE(threads_communicate_at_once, MULTIPLE, 1, 3) {
  pthread_t threads[4];
  MPI_Comm comms[4];
  EACH(at, 4) MPI_Comm_dup(WORLD, &comms[at]), pthread_create(&threads[at], NULL, converse, &comms[at]);
  EACH(at, 4) pthread_join(threads[at], NULL);
}

static void *receive_late(void *value) {
  MPI_Recv(value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
  return NULL;
}

CASE(a_thread_that_computes_is_no_deadlock, MULTIPLE, 1, 2) {
  pthread_t thread;
  int value = -1;
  pthread_create(&thread, NULL, receive_late, &value);
  sleep(3);
  MPI_Send(&size, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
  pthread_join(thread, NULL);
  CHECK(value == size);
}

CASE(partitioned_messages_keep_their_tags_apart, SINGLE, 2) {
  int tags[] = {25808, 35340, 7, 7, 7 + (1 << 20)}, values[5] = {0};
  MPI_Request requests[5];
  MPI_Status statuses[5];
  EACH(i, 5) {
    if (rank == 0) values[i] = i + 1, MPI_Psend_init(values + i, 1, 1, MPI_INT, 1, tags[i], WORLD, MPI_INFO_NULL, requests + i);
    if (rank == 1) MPI_Precv_init(values + i, 1, 1, MPI_INT, 0, tags[i], WORLD, MPI_INFO_NULL, requests + i);
  }
  MPI_Startall(5, requests);
  if (rank == 0) EACH(i, 5) MPI_Pready(0, requests[4 - i]);
  MPI_Waitall(5, requests, statuses);
  if (rank == 1) EACH(i, 5) CHECK(values[i] == i + 1 && statuses[i].MPI_TAG == tags[i]);
  EACH(i, 5) MPI_Request_free(requests + i);
}

CASE(nothing_needs_no_datatype, SINGLE, 2) {
  MPI_Status status;
  MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 1 - rank, 3, NULL, 0, MPI_DATATYPE_NULL, 1 - rank, 3, WORLD, &status);
  MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD);
  CHECK(status.MPI_TAG == 3);
}
