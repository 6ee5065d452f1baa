/* Making and dropping communicators, and translating ranks. */

#include "oracle.h"

MPI_Comm subset(MPI_Comm comm, const Numbers *ranks) {
  MPI_Group all, some;
  MPI_Comm made;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, ranks->len, ranks->at, &some);
  MPI_Comm_create_group(comm, some, 0, &made);
  MPI_Group_free(&some);
  MPI_Group_free(&all);
  return made;
}

/* Puts a new communicator in its slot, and answers with this rank and the size. */
void keep(const Step *step, MPI_Comm made) {
  slots[number(step, "as")] = made;
  if (made == MPI_COMM_NULL) return;
  int rank, size;
  MPI_Comm_rank(made, &rank);
  MPI_Comm_size(made, &size);
  answer(rank);
  answer(size);
}

static void translate(const Step *step) {
  MPI_Group from, to;
  MPI_Comm_group(step->comm, &from);
  MPI_Comm_group(slots[number(step, "to")], &to);
  for (int rank = 0, there; rank < step->size; rank++) {
    MPI_Group_translate_ranks(from, 1, &rank, to, &there);
    answer_rank(there);
  }
  MPI_Group_free(&from);
  MPI_Group_free(&to);
}

bool groups(const Step *step) {
  MPI_Comm made;
  if (calls(step, "split")) {
    int colour = has(step, "colour") ? number(step, "colour") : MPI_UNDEFINED;
    MPI_Comm_split(step->comm, colour, number(step, "key"), &made);
    keep(step, made);
  } else if (calls(step, "duplicate")) {
    MPI_Comm_dup(step->comm, &made);
    keep(step, made);
  } else if (calls(step, "subset")) {
    Numbers ranks = numbers(step, "ranks");
    keep(step, subset(step->comm, &ranks));
  } else if (calls(step, "translate"))
    translate(step);
  else if (calls(step, "drop"))
    MPI_Comm_free(&slots[number(step, "on")]);
  else
    return false;
  return true;
}
