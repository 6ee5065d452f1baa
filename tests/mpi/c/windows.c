/* Windows. Each case runs on every flavour. */

#include "case.h"

enum { LENT, ALLOCATED, SHARED, DYNAMIC, FLAVOURS, LEN = 300000 };

static MPI_Win window;
static int *own, next;
/* The displacement of each rank's first int. Displacements count bytes. */
static MPI_Aint starts[8];

static void on_every_flavour(void (*body)(void)) {
  next = (rank + 1) % size;
  EACH(flavour, FLAVOURS) {
    int *memory = own = malloc(LEN * sizeof *own);
    MPI_Aint start = 0, bytes = LEN * sizeof *own;
    if (flavour == LENT) MPI_Win_create(own, bytes, 1, MPI_INFO_NULL, WORLD, &window);
    if (flavour == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &own, &window);
    if (flavour == SHARED) MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &own, &window);
    if (flavour == DYNAMIC) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
      MPI_Win_attach(window, own, 0);
      MPI_Win_attach(window, own, 40);
      MPI_Win_detach(window, own);
      MPI_Win_attach(window, own + 10, bytes - 40);
      MPI_Get_address(own, &start);
    }
    memset(own, 0, bytes);
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
    body();
    MPI_Win_free(&window);
    CHECK(window == MPI_WIN_NULL);
    free(memory);
  }
}

static void strided_data(void) {
  enum { COUNT = LEN / 3 };
  static int given[2 * COUNT], taken[3 * COUNT], before[2 * COUNT];
  MPI_Datatype twos = strided(COUNT, 2), threes = strided(COUNT, 3);
  EACH(i, 2 * COUNT) given[i] = i + rank;
  MPI_Win_fence(0, window);
  MPI_Put(given, 1, twos, next, starts[next], 1, threes, window);
  MPI_Win_fence(0, window);
  EACH(i, LEN) CHECK(own[i] == (i % 3 ? 0 : i / 3 * 2 + (rank + size - 1) % size));
  MPI_Win_fence(0, window);
  MPI_Accumulate(given, COUNT, MPI_INT, next, starts[next], 1, threes, MPI_SUM, window);
  MPI_Get_accumulate(given, 1, twos, before, 1, twos, next, starts[next], 1, threes, MPI_REPLACE, window);
  MPI_Win_fence(0, window);
  MPI_Get(taken, LEN, MPI_INT, next, starts[next], LEN, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EACH(i, COUNT) CHECK(before[2 * i] == 3 * i + 2 * rank && taken[3 * i] == 2 * i + rank && taken[3 * i + 1] == 0);
}

CASE(strided_data_is_put_combined_and_got, SINGLE, 1, 3) { on_every_flavour(strided_data); }

static void counting(void) {
  enum { TIMES = 3000 };
  static int tickets[TIMES];
  int one = 1, was, seen = 0;
  long double half = 0.5, halves;
  struct { short value; int rank; } best = {(short)(rank % 2), rank};
  MPI_Win_lock_all(0, window);
  EACH(i, TIMES) {
    MPI_Fetch_and_op(&one, tickets + i, MPI_INT, 0, starts[0], MPI_SUM, window);
    MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 0, starts[0] + 16, 1, MPI_LONG_DOUBLE, MPI_SUM, window);
  }
  MPI_Accumulate(&best, 1, MPI_SHORT_INT, 0, starts[0] + 8, 1, MPI_SHORT_INT, MPI_MAXLOC, window);
  for (int done = 0; done < 100; done += was == seen, seen = was + (was == seen)) {
    MPI_Compare_and_swap(&(int){seen + 1}, &seen, &was, MPI_INT, 0, starts[0] + 4, window);
    MPI_Win_flush(0, window);
  }
  EACH(i, TIMES - 1) CHECK(tickets[i] < tickets[i + 1]);
  MPI_Barrier(WORLD);
  MPI_Fetch_and_op(NULL, &halves, MPI_LONG_DOUBLE, 0, starts[0] + 16, MPI_NO_OP, window);
  MPI_Win_unlock_all(window);
  CHECK(halves == size * TIMES / 2);
  if (rank == 0) CHECK(own[0] == size * TIMES && own[1] == size * 100 && own[2] == 1 && own[3] == 1);
}

CASE(no_update_is_lost_and_each_ranks_keep_their_order, SINGLE, 4) { on_every_flavour(counting); }

static void computing(void) {
  int value = 0;
  MPI_Request request;
  if (rank == 0) while (!__atomic_load_n(own + 1, __ATOMIC_ACQUIRE)) usleep(100);
  if (rank == 0) return;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  MPI_Put(&(int){7}, 1, MPI_INT, 0, starts[0], 1, MPI_INT, window);
  MPI_Win_flush(0, window);
  MPI_Rget(&value, 1, MPI_INT, 0, starts[0], 1, MPI_INT, window, &request);
  MPI_Wait(&request, IGNORE);
  MPI_Put(&value, 1, MPI_INT, 0, starts[0] + 4, 1, MPI_INT, window);
  MPI_Win_unlock(0, window);
  CHECK(value == 7);
}

CASE(a_target_serves_while_it_makes_no_call, SINGLE, 2) { on_every_flavour(computing); }

static void posting(void) {
  MPI_Group all, target, origin;
  int is_over = 0, previous = (rank + size - 1) % size;
  MPI_Win_get_group(window, &all);
  MPI_Group_incl(all, 1, &next, &target);
  MPI_Group_incl(all, 1, &previous, &origin);
  EACH(round, 50) {
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    if (round % 5) MPI_Put(&(int){round + rank}, 1, MPI_INT, next, starts[next], 1, MPI_INT, window);
    MPI_Win_complete(window);
    if (round % 2) MPI_Win_wait(window);
    else for (is_over = 0; !is_over;) MPI_Win_test(window, &is_over);
    CHECK(own[0] == (round % 5 ? round + previous : -1) || round == 0);
    own[0] = -1;
  }
}

CASE(posts_and_starts_pair_up, SINGLE, 1, 3) { on_every_flavour(posting); }

static void *fetch_often(void *sum) {
  EACH(i, 500) {
    int before;
    MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, next, starts[next], MPI_SUM, window);
    MPI_Win_flush(next, window);
    *(long *)sum += before;
  }
  return NULL;
}

static void threading(void) {
  pthread_t threads[4];
  long sums[4] = {0};
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  EACH(i, 4) pthread_create(threads + i, NULL, fetch_often, sums + i);
  EACH(i, 4) pthread_join(threads[i], NULL);
  MPI_Win_unlock_all(window);
  CHECK(sums[0] + sums[1] + sums[2] + sums[3] == 1999 * 1000);
}

CASE(threads_share_an_epoch, MULTIPLE, 2) { on_every_flavour(threading); }

static pthread_barrier_t both;

/* Its gets fill the batch, and it leaves their answers until the other thread is done. */
static void *get_much(void *into) {
  EACH(round, 300) {
    MPI_Get(into, 1 << 16, MPI_INT, next, starts[next] + 64, 1 << 16, MPI_INT, window);
    MPI_Put(&rank, 1, MPI_INT, next, starts[next], 1, MPI_INT, window);
    pthread_barrier_wait(&both);
    MPI_Win_flush_local(next, window);
  }
  return NULL;
}

static void crowding(void) {
  static int theirs[1 << 16], mine[1 << 16];
  pthread_t thread;
  pthread_barrier_init(&both, NULL, 2);
  MPI_Win_lock_all(0, window);
  pthread_create(&thread, NULL, get_much, theirs);
  EACH(round, 300) {
    if (round % 2) MPI_Get(mine, 1 << 16, MPI_INT, next, starts[next] + 64, 1 << 16, MPI_INT, window);
    MPI_Put(&rank, 1, MPI_INT, next, starts[next] + 4, 1, MPI_INT, window);
    MPI_Win_flush(next, window);
    pthread_barrier_wait(&both);
  }
  pthread_join(thread, NULL);
  MPI_Win_unlock_all(window);
  MPI_Barrier(WORLD);
  CHECK(own[0] == next && own[1] == next);
}

CASE(a_thread_takes_the_answers_that_are_in_its_way, MULTIPLE, 2) { on_every_flavour(crowding); }

static void erring(void) {
  int pair[2] = {0};
  MPI_Aint last = starts[next] + 4 * (LEN - 1);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  FAILS(MPI_ERR_RMA_SYNC, MPI_Put(pair, 1, MPI_INT, next, last, 1, MPI_INT, window));
  FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(next, window));
  FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(window));
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  FAILS(MPI_SUCCESS, MPI_Put(pair, 1, MPI_INT, next, last, 1, MPI_INT, window));
  FAILS(MPI_ERR_RMA_SYNC, MPI_Get(pair, 1, MPI_INT, rank, starts[rank], 1, MPI_INT, window));
  FAILS(MPI_ERR_RMA_RANGE, MPI_Put(pair, 2, MPI_INT, next, last, 2, MPI_INT, window));
  FAILS(MPI_ERR_RMA_RANGE, MPI_Get(pair, 2, MPI_INT, next, starts[next], 1, strided(2, -1), window));
  FAILS(MPI_ERR_TYPE, MPI_Put(pair, 1, MPI_FLOAT, next, last, 1, MPI_INT, window));
  FAILS(MPI_ERR_OP, MPI_Accumulate(pair, 1, MPI_FLOAT, next, last, 1, MPI_FLOAT, MPI_BXOR, window));
  FAILS(MPI_ERR_RANK, MPI_Put(pair, 1, MPI_INT, size, 0, 1, MPI_INT, window));
  FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
  FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&window));
  FAILS(MPI_SUCCESS, MPI_Win_unlock(next, window));
}

CASE(mistakes_are_errors_and_harm_nothing, SINGLE, 2) { on_every_flavour(erring); }

CASE(a_shared_window_is_one_array, SINGLE, 3) {
  MPI_Aint bytes;
  int unit, *first;
  MPI_Win_allocate_shared(rank * sizeof *own, sizeof *own, MPI_INFO_NULL, WORLD, &own, &window);
  MPI_Win_shared_query(window, MPI_PROC_NULL, &bytes, &unit, &first);
  EACH(i, rank) own[i] = rank;
  MPI_Win_fence(0, window);
  CHECK(bytes == sizeof *own && first[0] == 1 && first[1] == 2 && first[2] == 2);
  MPI_Win_free(&window);
}

CASE(there_may_be_more_windows_than_open_files, SINGLE, 2) {
  static MPI_Win windows[1500];
  static int *parts[1500];
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 200});
  EACH(i, 1500) {
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, parts + i, windows + i);
    MPI_Win_fence(0, windows[i]);
    MPI_Put(&(int){i}, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, windows[i]);
  }
  CHECK(dup(0) > 0);
  EACH(i, 1500) MPI_Win_fence(0, windows[i]), CHECK(*parts[i] == i), MPI_Win_free(windows + i);
}
