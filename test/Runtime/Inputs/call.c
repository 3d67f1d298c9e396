//===- call.c - Calls a program through the C API -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq-c/Runtime.h"

#include <stdio.h>

static int failed(RocqError *error) {
  if (!error)
    return 0;
  printf("error: %s\n", rocqErrorMessage(error));
  rocqErrorDestroy(error);
  return 1;
}

int main(int argc, char **argv) {
  static char hsaco[1 << 20];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file)
    return 1;
  size_t bytes = fread(hsaco, 1, sizeof hsaco, file);
  fclose(file);

  float x[] = {1, 2, 3}, w[] = {10, 20, 30}, y[3] = {0};
  int64_t shape[] = {3};
  RocqSpan spans[] = {{x, sizeof x}, {w, sizeof w}, {y, sizeof y}, {y, 8}};
  RocqTensor arguments[] = {{shape, 1, &spans[0], 1}, {shape, 1, &spans[1], 1}};
  RocqTensor result = {shape, 1, &spans[2], 1};
  RocqTensor tooSmall = {shape, 1, &spans[3], 1};

  RocqProgram *program = NULL;
  RocqWeights *weights = NULL;
  if (failed(rocqProgramLoad(hsaco, bytes, "emulator", &program)) ||
      failed(rocqProgramPrepare(program, arguments, 2, NULL, &weights)))
    return 1;
  failed(rocqProgramRun(program, arguments, 2, &tooSmall, 1, weights, NULL));
  failed(rocqProgramRun(program, NULL, 2, &result, 1, weights, NULL));
  if (failed(
          rocqProgramRun(program, arguments, 2, &result, 1, weights, NULL)) ||
      failed(rocqProgramWait(program, NULL)))
    return 1;
  printf("%s: %g %g %g\n", rocqProgramDevice(program), y[0], y[1], y[2]);
  rocqWeightsDestroy(weights);
  rocqProgramDestroy(program);
  return 0;
}
