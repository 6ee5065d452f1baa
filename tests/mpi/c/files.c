/* Files. They lie in the directory in which the case is started, whose folder `small` holds only 1 MiB. */

#include "case.h"

enum { NEW = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE };

#define OK(call) FAILS(MPI_SUCCESS, call)

static MPI_File file;
static MPI_Status status;

/* Every rank's ints take turns, with `gap` that are nobody's after each round. */
static void interleave(int gap, const char *representation) {
  MPI_Datatype own;
  MPI_Type_create_resized(MPI_INT, 0, (size + gap) * sizeof(int), &own);
  OK(MPI_File_set_view(file, rank * sizeof(int), MPI_INT, committed(own), representation, MPI_INFO_NULL));
}

CASE(interleaved_pieces_leave_their_gaps_alone, SINGLE, 1, 4) {
  enum { COUNT = 400000 };
  static int given[2 * COUNT], taken[6 * COUNT];
  MPI_Request request;
  MPI_Offset position;
  EACH(gap, 2) {
    OK(MPI_File_open(WORLD, "ints", NEW, MPI_INFO_NULL, &file));
    memset(taken, -1, sizeof taken);
    if (rank == 0) OK(MPI_File_write(file, taken, (size + gap) * COUNT / 2, MPI_INT, IGNORE));
    interleave(gap, "native");
    EACH(i, COUNT) given[2 * i] = i * size + rank;
    OK(MPI_File_write_all(file, given, 1, strided(COUNT / 2, 2), &status));
    OK(MPI_File_iwrite_all(file, given + COUNT, 1, strided(COUNT / 2, 2), &request));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == COUNT / 2);
    OK(MPI_File_seek(file, -3, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &position));
    OK(MPI_File_read_all(file, taken, 1, strided(5, 2), &status));
    CHECK(position == COUNT - 3 && count_of(&status, MPI_INT) == 3 && taken[4] == given[2 * COUNT - 2] && taken[6] == -1);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(file, 0, taken, 6 * COUNT, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == (size + gap) * COUNT - gap);
    EACH(i, (size + gap) * COUNT - gap) {
      int row = i / (size + gap), column = i % (size + gap);
      CHECK(taken[i] == (column < size ? row * size + column : row < COUNT / 2 ? -1 : 0));
    }
    OK(MPI_File_close(&file));
    CHECK(access("ints", F_OK) != 0);
    MPI_Barrier(WORLD);
  }
}

CASE(the_shared_pointer_gives_each_write_its_own_place, SINGLE, 3) {
  int all[3 * 100 + 3], counts[3] = {0};
  MPI_Offset position;
  OK(MPI_File_open(WORLD, "log", NEW, MPI_INFO_NULL, &file));
  EACH(i, 100) OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE));
  OK(MPI_File_write_ordered(file, (int[]){rank, rank}, rank, MPI_INT, IGNORE));
  OK(MPI_File_get_position_shared(file, &position));
  OK(MPI_File_read_at_all(file, 0, all, 303, MPI_INT, IGNORE));
  EACH(i, 300) counts[all[i]]++;
  CHECK(position == sizeof all && counts[rank] == 100 && all[300] == 1 && all[301] == 2 && all[302] == 2);
  OK(MPI_File_close(&file));
}

CASE(external32_has_its_own_sizes_and_byte_order, SINGLE, 2) {
  long given[2] = {-2 - rank, 258}, taken[2];
  unsigned char bytes[16];
  MPI_Datatype alternate, five;
  MPI_Aint extent;
  MPI_Type_contiguous(5, MPI_LONG, &five);
  MPI_Type_vector(2, 1, 2, MPI_LONG, &alternate);
  OK(MPI_File_open(WORLD, "portable", NEW, MPI_INFO_NULL, &file));
  OK(MPI_File_set_view(file, 4 * rank, MPI_LONG, committed(alternate), "external32", MPI_INFO_NULL));
  OK(MPI_File_get_type_extent(file, alternate, &extent));
  OK(MPI_File_write_at_all(file, 0, given, 2, MPI_LONG, IGNORE));
  OK(MPI_File_read(file, taken, 2, MPI_LONG, IGNORE));
  long longer[] = {0, 0, 0, 0, 7};
  OK(MPI_File_read_at(file, 0, longer, 1, committed(five), &status));
  CHECK(count_of(&status, MPI_LONG) == 3 - rank && longer[1] == 258 && longer[4] == 7);
  FAILS(MPI_ERR_CONVERSION, MPI_File_write_at_all(file, 0, &(long){1L << 40 * rank}, rank, MPI_LONG, IGNORE));
  OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
  OK(MPI_File_read(file, bytes, 16, MPI_BYTE, IGNORE));
  CHECK(extent == 12 && !memcmp(given, taken, sizeof given));
  CHECK(!memcmp(bytes, "\xff\xff\xff\xfe\xff\xff\xff\xfd\0\0\1\2\0\0\1\2", 16));
  OK(MPI_File_close(&file));
}

CASE(in_atomic_mode_a_strided_write_is_seen_whole, SINGLE, 2) {
  int values[500];
  OK(MPI_File_open(WORLD, "atomic", NEW, MPI_INFO_NULL, &file));
  OK(MPI_File_set_size(file, 4000));
  OK(MPI_File_set_view(file, 0, MPI_INT, strided(500, 2), "native", MPI_INFO_NULL));
  OK(MPI_File_set_atomicity(file, 1));
  EACH(round, 100) {
    EACH(i, 500) values[i] = 2 * round + rank;
    OK(MPI_File_write_at(file, 0, values, 500, MPI_INT, IGNORE));
    OK(MPI_File_read_at(file, 0, values, 500, MPI_INT, IGNORE));
    EACH(i, 500) CHECK(values[i] == values[0]);
  }
  OK(MPI_File_close(&file));
}

CASE(a_failure_at_one_rank_is_an_error_at_all, SINGLE, 3) {
  static int data[1 << 19];
  MPI_Request request;
  FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, "absent/file", NEW, MPI_INFO_NULL, &file));
  FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, rank < 2 ? "/dev/null" : "absent/file", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
  FAILS(MPI_ERR_AMODE, MPI_File_open(WORLD, "file", MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
  CHECK(file == MPI_FILE_NULL);
  FAILS(MPI_ERR_FILE, MPI_File_sync(file));
  OK(MPI_File_open(WORLD, "small/file", NEW, MPI_INFO_NULL, &file));
  FAILS(MPI_ERR_COUNT, MPI_File_write_at_all(file, 0, data, 1 - rank, MPI_INT, IGNORE));
  FAILS(MPI_ERR_TYPE, MPI_File_set_view(file, 0, MPI_INT, rank ? MPI_INT : MPI_DATATYPE_NULL, "native", MPI_INFO_NULL));
  FAILS(MPI_ERR_ARG, MPI_File_read_at_all(file, 1 - rank, data, 1, MPI_INT, IGNORE));
  FAILS(MPI_ERR_NO_SPACE, MPI_File_write_at_all(file, 0, data, rank == 2 ? 1 << 19 : 0, MPI_INT, &status));
  CHECK(count_of(&status, MPI_INT) == 0);
  interleave(0, "native");
  FAILS(MPI_ERR_NO_SPACE, MPI_File_write_all(file, data, 1 << 17, MPI_INT, IGNORE));
  OK(MPI_File_iwrite_at_all(file, 0, data, 1 << 17, MPI_INT, &request));
  FAILS(MPI_ERR_NO_SPACE, MPI_Wait(&request, IGNORE));
  FAILS(MPI_ERR_NO_SPACE, MPI_File_preallocate(file, 1 << 22));
  OK(MPI_File_close(&file));
}
