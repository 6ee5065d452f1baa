/* A file of cases is a program that runs the one which its argument names. */

#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(3)))
#define FAILS(class, call) CHECK((call) == (class))
#define EACH(i, count) for (long i = 0; i < (long)(count); i++)

static int rank, size, level = -1;
static void (*chosen)(void);

/* The tests read these lines: a name, a level of threads, and the numbers of ranks to run it on. */
#define CASE(name, threads, ...)                                                                    \
  static void name(void);                                                                           \
  __attribute__((constructor)) static void choose_##name(int argc, char **argv) {                   \
    if (argc > 1 && !strcmp(argv[1], #name)) chosen = name, level = MPI_THREAD_##threads;           \
  }                                                                                                 \
  static void name(void)

/* The case starts MPI itself. */
#define MPI_THREAD_NONE (-1)

static inline long peak_kilobytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

static inline int count_of(MPI_Status *status, MPI_Datatype type) {
  int count;
  MPI_Get_count(status, type, &count);
  return count;
}

static inline MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

/* So many ints, each a `stride` after the last. */
static inline MPI_Datatype strided(int count, int stride) {
  MPI_Datatype type;
  MPI_Type_vector(count, 1, stride, MPI_INT, &type);
  return committed(type);
}

int main(int argc, char **argv) {
  int provided;
  CHECK(chosen);
  if (level < 0) return chosen(), 0;
  MPI_Init_thread(&argc, &argv, level, &provided);
  CHECK(provided == level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  chosen();
  return MPI_Finalize();
}
