/* A rank of the sensor network in `examples/sensors`, beside its Rust ranks and its boards. It makes the same calls on
 * the same types, and prints the same checksum. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

enum { SAMPLES = 512, GATEWAY = 0 };

static uint32_t mix(uint32_t hash, uint32_t word) { return ((hash << 15 | hash >> 17) ^ word) * 0x9e3779b1; }

static uint32_t bits(float value) {
  uint32_t word;
  memcpy(&word, &value, sizeof word);
  return word;
}

static float sample(int rank, uint32_t round, int moment) {
  return 15 + (float)(mix(mix(mix(mix(1, rank), round), moment), 0) >> 16) / 6553.6f;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  /* The rounds, and the milliseconds between them. */
  uint32_t settings[2] = {3, 100}, checksum = 0, archived = 0;
  MPI_Bcast(settings, 2, MPI_UINT32_T, GATEWAY, MPI_COMM_WORLD);
  float samples[SAMPLES] = {0};
  for (uint32_t round = 1; round <= settings[0]; round++) {
    thrd_sleep(&(struct timespec){settings[1] / 1000, settings[1] % 1000 * 1000000L}, NULL);
    float sum = 0;
    struct {
      float value;
      int rank;
    } hottest = {0, rank};
    for (int moment = 0; moment < SAMPLES; moment++) {
      sum += samples[moment] = sample(rank, round, moment);
      if (samples[moment] > hottest.value) hottest.value = samples[moment];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &hottest, 1, MPI_FLOAT_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    checksum = mix(mix(mix(checksum, bits(sum)), bits(hottest.value)), hottest.rank);
    printf("round %u: mean %.6f, hottest %.6f at rank %d\n", round, sum / (size * SAMPLES), hottest.value, hottest.rank);
  }

  float *archive = calloc(size * SAMPLES, sizeof *archive);
  MPI_Gather(samples, SAMPLES, MPI_FLOAT, archive, SAMPLES, MPI_FLOAT, GATEWAY, MPI_COMM_WORLD);
  for (int at = 0; at < size * SAMPLES; at++) archived = mix(archived, bits(archive[at]));
  MPI_Bcast(&archived, 1, MPI_UINT32_T, GATEWAY, MPI_COMM_WORLD);
  printf("checksum %08x\n", mix(checksum, archived));
  free(archive);
  return MPI_Finalize();
}
