/* Handles, errors that are returned, and the ways to start. */

#include "case.h"

CASE(a_null_or_stale_handle_is_an_error, SINGLE, 1) {
  MPI_Comm comm, old_comm;
  MPI_Datatype type = strided(2, 2), old_type = type;
  MPI_Request request, old_request;
  MPI_Group group, old_group;
  int value = 0;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_dup(WORLD, &comm), old_comm = comm, MPI_Comm_free(&comm), MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_group(WORLD, &group), old_group = group, MPI_Group_free(&group);
  MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request), old_request = request, MPI_Wait(&request, IGNORE);
  MPI_Type_free(&type);
  FAILS(MPI_ERR_COMM, MPI_Barrier(old_comm));
  FAILS(MPI_ERR_COMM, MPI_Barrier(MPI_COMM_NULL));
  FAILS(MPI_ERR_COMM, MPI_Barrier((MPI_Comm)MPI_INT));
  FAILS(MPI_ERR_COMM, MPI_Barrier((MPI_Comm)strided(1, 1)));
  FAILS(MPI_ERR_COMM, MPI_Comm_free(&old_comm));
  FAILS(MPI_ERR_GROUP, MPI_Group_size(old_group, &value));
  FAILS(MPI_ERR_REQUEST, MPI_Wait(&old_request, IGNORE));
  FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, old_type, 0, 0, comm));
  FAILS(MPI_ERR_OP, MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_OP_NULL, comm));
}

CASE(a_bad_argument_is_an_error, SINGLE, 1) {
  MPI_Datatype type;
  char words[MPI_MAX_ERROR_STRING];
  int value = 0;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Type_contiguous(1, MPI_INT, &type);
  FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, type, 0, 0, WORLD));
  FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
  FAILS(MPI_ERR_BUFFER, MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD));
  FAILS(MPI_ERR_COUNT, MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD));
  FAILS(MPI_ERR_TAG, MPI_Send(&value, 1, MPI_INT, 0, -7, WORLD));
  FAILS(MPI_ERR_ROOT, MPI_Bcast(&value, 1, MPI_INT, 1, WORLD));
  FAILS(MPI_ERR_OP, MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BOR, WORLD));
  FAILS(MPI_ERR_ARG, MPI_Comm_rank(WORLD, NULL));
  FAILS(MPI_ERR_ARG, MPI_Type_create_hvector(3, 1, INTPTR_MAX, MPI_INT, &type));
  FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_Open_port(MPI_INFO_NULL, words));
  FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, 5, 0, WORLD));
  MPI_Error_string(MPI_ERR_RANK, words, &value);
  CHECK(strstr(words, "MPI_Send: there is no rank 5 among 1"));
}

static int barriers;

int MPI_Barrier(MPI_Comm comm) { return barriers++, PMPI_Barrier(comm); }

CASE(a_profiler_sees_the_programs_calls_alone, SINGLE, 2) {
  MPI_Barrier(WORLD);
  PMPI_Barrier(WORLD);
  CHECK(barriers == 1);
}

CASE(sessions_come_one_after_another, NONE, 1, 3) {
  EACH(round, 2) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int count = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "round", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    CHECK(count == size);
    MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Session_finalize(&session);
  }
}

#ifndef MPI_ABI
CASE(the_old_names_are_taken, SINGLE, 1) {
  int pair[2];
  MPI_Aint places[3], extent;
  MPI_Datatype type;
  MPI_Fint number = MPI_Comm_c2f(WORLD);
  EACH(at, 3) MPI_Address(pair + at, &places[at]);
  MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, places[2] - places[0]}, (MPI_Datatype[]){MPI_INT, MPI_UB}, &type);
  MPI_Type_extent(type, &extent);
  CHECK(extent == sizeof pair && MPI_Comm_f2c(number) == WORLD);
}
#endif
