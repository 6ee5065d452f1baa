/* One-sided communication. */

#include <stdlib.h>
#include <string.h>

#include "oracle.h"

enum { ARENA_BYTES = 8 << 20 };

/* MPI uses an access's buffers until its epoch ends, which is long after the step's own are freed. */
typedef struct {
  char *data;
  size_t used;
} Arena;

typedef struct {
  MPI_Win handle;
  char *memory;
  Arena given, fetched;
} Window;

static Window opened[SLOTS];

static char *take(const Step *step, Arena *arena, int count) {
  char *start = arena->data + arena->used;
  arena->used += count * step->extent;
  if (arena->used > ARENA_BYTES) fail(step, "too much for one window");
  return start;
}

static void open_window(const Step *step, Window *window) {
  int len = number(step, "len");
  *window = (Window){.memory = calloc(len + 1, step->extent),
                     .given.data = malloc(ARENA_BYTES),
                     .fetched.data = malloc(ARENA_BYTES)};
  if (!window->memory || !window->given.data || !window->fetched.data) fail(step, "no memory");
  MPI_Win_create(window->memory, len * step->extent, step->extent, MPI_INFO_NULL, step->comm, &window->handle);
}

static void close_window(Window *window) {
  MPI_Win_free(&window->handle);
  free(window->memory);
  free(window->given.data);
  free(window->fetched.data);
}

static void collect(const Step *step, Arena *fetched) {
  if (fetched->used != (size_t)(step->out.len * step->extent)) fail(step, "another number was fetched");
  memcpy(step->out.data, fetched->data, fetched->used);
  fetched->used = 0;
}

static bool synchronise(const Step *step, MPI_Win handle) {
  if (calls(step, "fence"))
    MPI_Win_fence(0, handle);
  else if (calls(step, "lock"))
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, number(step, "target"), 0, handle);
  else if (calls(step, "lock_shared"))
    MPI_Win_lock(MPI_LOCK_SHARED, number(step, "target"), 0, handle);
  else if (calls(step, "unlock"))
    MPI_Win_unlock(number(step, "target"), handle);
  else if (calls(step, "flush"))
    MPI_Win_flush(number(step, "target"), handle);
  else if (calls(step, "flush_all"))
    MPI_Win_flush_all(handle);
  else
    return false;
  return true;
}

static bool access_target(const Step *step, Window *window) {
  int target = number(step, "target"), at = number(step, "at"), count = number(step, "count");
  char *in = memcpy(take(step, &window->given, step->in.len), step->in.data, step->in.len * step->extent);
  MPI_Datatype type = step->type;
  MPI_Op op = has(step, "operator") ? reduction_operator(step) : MPI_REPLACE;
  MPI_Win handle = window->handle;
  if (calls(step, "put"))
    MPI_Put(in, count, type, target, at, count, type, handle);
  else if (calls(step, "get"))
    MPI_Get(take(step, &window->fetched, count), count, type, target, at, count, type, handle);
  else if (calls(step, "accumulate"))
    MPI_Accumulate(in, count, type, target, at, count, type, op, handle);
  else if (calls(step, "fetch_and_add") || calls(step, "fetch_and_combine") || calls(step, "swap"))
    MPI_Fetch_and_op(in, take(step, &window->fetched, 1), type, target, at, op, handle);
  else if (calls(step, "compare_and_swap"))
    MPI_Compare_and_swap(in + step->extent, in, take(step, &window->fetched, 1), type, target, at, handle);
  else
    return false;
  return true;
}

bool windows(const Step *step) {
  if (!has(step, "window")) return false;
  Window *window = &opened[number(step, "window")];
  if (calls(step, "open"))
    open_window(step, window);
  else if (calls(step, "close"))
    close_window(window);
  else if (calls(step, "collect"))
    collect(step, &window->fetched);
  else
    return synchronise(step, window->handle) || access_target(step, window);
  return true;
}
