/* Runs each rank's script on MPI: `oracle FOLDER`. */

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "oracle.h"

static bool (*const FAMILIES[])(const Step *) = {moving, reducing, groups, grids, windows, views};

MPI_Comm slots[SLOTS];
static FILE *values, *answers, *outputs;

void answer(int value) { fprintf(answers, "%d ", value); }

void answer_rank(int rank) { answer(rank == MPI_PROC_NULL || rank == MPI_UNDEFINED ? -1 : rank); }

void answer_status(const Step *step, const MPI_Status *status) {
  int count;
  MPI_Get_count(status, step->type, &count);
  answer_rank(status->MPI_SOURCE);
  answer(count);
}

static FILE *open_file(const char *folder, const char *name, int rank, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, rank < 0 ? "%s/%s" : "%s/%s-%d", folder, name, rank);
  FILE *file = fopen(path, mode);
  if (!file) {
    perror(path);
    exit(1);
  }
  return file;
}

static Buffer load(const Step *step, const char *key) {
  Numbers place = has(step, key) ? numbers(step, key) : (Numbers){0};
  Buffer buffer = {calloc(place.at[1] + 1, step->extent), place.at[1]};
  fseek(values, place.at[0], SEEK_SET);
  if (!buffer.data || fread(buffer.data, step->width, buffer.len, values) != (size_t)buffer.len)
    fail(step, "cannot fill a buffer");
  if (step->width != step->extent)
    for (int i = buffer.len - 1; i > 0; i--)
      memmove(buffer.data + i * step->extent, buffer.data + i * step->width, step->width);
  return buffer;
}

static void store(const Step *step) {
  const Buffer *out = &step->out;
  if (step->width != step->extent)
    for (int i = 1; i < out->len; i++) memmove(out->data + i * step->width, out->data + i * step->extent, step->width);
  fwrite(out->data, step->width, out->len, outputs);
}

static void run(char *line) {
  line[strcspn(line, "\n")] = '\0';
  char *space = strchr(line, ' ');
  *space = '\0';
  Step step = {.call = line, .arguments = space + 1};
  step.comm = slots[number(&step, "on")];
  MPI_Comm_rank(step.comm, &step.rank);
  MPI_Comm_size(step.comm, &step.size);
  step.type = has(&step, "type") ? element_type(&step) : MPI_BYTE;
  MPI_Aint lower;
  MPI_Type_size(step.type, &step.width);
  MPI_Type_get_extent(step.type, &lower, &step.extent);
  step.in = load(&step, "in");
  step.out = load(&step, "out");

  size_t family = 0;
  while (!FAMILIES[family](&step))
    if (++family == sizeof FAMILIES / sizeof *FAMILIES) fail(&step, "no such call");

  fputc('\n', answers);
  store(&step);
  free(step.in.data);
  free(step.out.data);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  slots[0] = MPI_COMM_WORLD;
  define_elements();
  FILE *script = open_file(argv[1], "script", rank, "r");
  values = open_file(argv[1], "values", -1, "rb");
  answers = open_file(argv[1], "mpi-answers", rank, "w");
  outputs = open_file(argv[1], "mpi-outputs", rank, "wb");

  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, script) > 0) run(line);
  MPI_Finalize();
  return fclose(answers) || fclose(outputs);
}
