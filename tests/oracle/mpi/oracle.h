/* The MPI side of the oracle. ../scenario.py describes the script and the results. */

#ifndef ORACLE_H
#define ORACLE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum { MOST_NUMBERS = 256, MOST_DIMENSIONS = 8, SLOTS = 256 };

typedef struct {
  int len, at[MOST_NUMBERS];
} Numbers;

typedef struct {
  char *data;
  int len;
} Buffer;

/* One line of the script, with its buffers filled. */
typedef struct {
  const char *call, *arguments;
  MPI_Comm comm;
  int rank, size;
  MPI_Datatype type;
  /* An element's bytes in a file, and in memory, where a pair may have padding. */
  int width;
  MPI_Aint extent;
  Buffer in, out;
} Step;

/* step.c */
_Noreturn void fail(const Step *step, const char *why);
bool calls(const Step *step, const char *call);
bool has(const Step *step, const char *key);
bool says(const Step *step, const char *key, const char *word);
Numbers numbers(const Step *step, const char *key);
int number(const Step *step, const char *key);

/* elements.c */
void define_elements(void);
MPI_Datatype element_type(const Step *step);
MPI_Op reduction_operator(const Step *step);

/* main.c */
extern MPI_Comm slots[SLOTS];
void answer(int value);
void answer_rank(int rank);
void answer_status(const Step *step, const MPI_Status *status);

/* A file for each family of calls. It returns false if the call is not one of its own. */
bool moving(const Step *step);
bool reducing(const Step *step);
bool groups(const Step *step);
bool grids(const Step *step);
bool views(const Step *step);
bool windows(const Step *step);

/* groups.c */
MPI_Comm subset(MPI_Comm comm, const Numbers *ranks);
void keep(const Step *step, MPI_Comm made);

#endif
