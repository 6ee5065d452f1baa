/* The element types and operators, by their names in the script. */

#include <stdint.h>

#include "oracle.h"

static MPI_Datatype affine;
static MPI_Op compose;

/* An element stands for x -> a x + b. The left one, which MPI calls `in`, is applied first. */
static void compose_all(void *in, void *inout, int *len, MPI_Datatype *type) {
  (void)type;
  uint32_t(*left)[2] = in, (*right)[2] = inout;
  for (int i = 0; i < *len; i++) {
    right[i][1] += right[i][0] * left[i][1];
    right[i][0] *= left[i][0];
  }
}

void define_elements(void) {
  MPI_Type_contiguous(2, MPI_UINT32_T, &affine);
  MPI_Type_commit(&affine);
  MPI_Op_create(compose_all, false, &compose);
}

MPI_Datatype element_type(const Step *step) {
  const struct {
    const char *name;
    MPI_Datatype type;
  } types[] = {
      {"u8", MPI_UINT8_T}, {"u16", MPI_UINT16_T}, {"u32", MPI_UINT32_T}, {"u64", MPI_UINT64_T},
      {"i8", MPI_INT8_T}, {"i16", MPI_INT16_T}, {"i32", MPI_INT32_T}, {"i64", MPI_INT64_T},
      {"f32", MPI_FLOAT}, {"f64", MPI_DOUBLE}, {"affine", affine},
      {"located_i32", MPI_2INT}, {"located_f32", MPI_FLOAT_INT}, {"located_f64", MPI_DOUBLE_INT},
  };
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (says(step, "type", types[i].name)) return types[i].type;
  fail(step, "no such type");
}

MPI_Op reduction_operator(const Step *step) {
  const struct {
    const char *name;
    MPI_Op op;
  } operators[] = {
      {"Sum", MPI_SUM},         {"Product", MPI_PROD},  {"Min", MPI_MIN},         {"Max", MPI_MAX},
      {"LogicalAnd", MPI_LAND}, {"LogicalOr", MPI_LOR}, {"LogicalXor", MPI_LXOR}, {"BitAnd", MPI_BAND},
      {"BitOr", MPI_BOR},       {"BitXor", MPI_BXOR},   {"MinLoc", MPI_MINLOC},   {"MaxLoc", MPI_MAXLOC},
      {"compose", compose},
  };
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
    if (says(step, "operator", operators[i].name)) return operators[i].op;
  fail(step, "no such operator");
}
