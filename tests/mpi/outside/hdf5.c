/* Writes a grid in three layouts to `grid.h5`. Each of 4 ranks has every fourth column, and each cell is its own index. */

#include <hdf5.h>
#include <stdio.h>

enum { ROWS = 300, COLUMNS = 400, RANKS = 4 };

int main(int argc, char **argv) {
  static int cells[ROWS * COLUMNS / RANKS];
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int rank, len, has_failed = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Get_library_version(library, &len);
  if (rank == 0) puts(library);
  for (int at = 0; at < ROWS * COLUMNS / RANKS; at++) cells[at] = at * RANKS + rank;

  hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER), layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
  hid_t file = H5Fcreate("grid.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  hsize_t own[] = {ROWS, COLUMNS / RANKS};
  hid_t whole = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL), memory = H5Screate_simple(2, own, NULL);
  H5Sselect_hyperslab(whole, H5S_SELECT_SET, (hsize_t[]){0, rank}, (hsize_t[]){1, RANKS}, own, NULL);
  const char *names[] = {"plain", "chunked", "compressed"};
  for (int kind = 0; kind < 3; kind++) {
    if (kind == 1) H5Pset_chunk(layout, 2, (hsize_t[]){64, 64});
    if (kind == 2) H5Pset_deflate(layout, 1);
    hid_t set = H5Dcreate2(file, names[kind], H5T_NATIVE_INT, whole, H5P_DEFAULT, layout, H5P_DEFAULT);
    has_failed |= H5Dwrite(set, H5T_NATIVE_INT, memory, whole, transfer, cells) < 0 || H5Dclose(set) < 0;
  }
  has_failed |= H5Fclose(file) < 0;
  return MPI_Finalize() || has_failed;
}
