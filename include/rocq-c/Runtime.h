//===- Runtime.h - Runs a compiled program from C -----------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Link with -lrocq_runtime. docs/runtime.md has an example.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_C_RUNTIME_H
#define ROCQ_C_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A function that can fail returns one of these, and null on success.
typedef struct RocqError RocqError;
typedef struct RocqGroup RocqGroup;
typedef struct RocqPrepared RocqPrepared;
typedef struct RocqProgram RocqProgram;
typedef struct RocqWeights RocqWeights;

/// Bytes in the device's memory. For the emulator, that is the host's.
typedef struct RocqSpan {
  void *data;
  uint64_t bytes;
} RocqSpan;

/// A dense, row-major tensor. A plain one has one part. A quantized one has its
/// shape in elements, and its parts in the order that the plan gives.
typedef struct RocqTensor {
  const int64_t *shape;
  size_t rank;
  const RocqSpan *parts;
  size_t partCount;
} RocqTensor;

/// The text lives as long as the error.
const char *rocqErrorMessage(const RocqError *error);
void rocqErrorDestroy(RocqError *error);

/// Loads a copy of an HSACO on "auto", "emulator" or "hip:N". Any threads may
/// call a program, on any streams.
RocqError *rocqProgramLoad(const void *hsaco, size_t bytes, const char *device,
                           RocqProgram **program);
void rocqProgramDestroy(RocqProgram *program);

/// "emulator" or "hip:N", and the plan's JSON. Both live as long as the
/// program.
const char *rocqProgramDevice(const RocqProgram *program);
const char *rocqProgramPlan(const RocqProgram *program);

/// Makes a copy of a weight in the layout in which `program` reads this
/// argument, and waits. It can be the only copy: all programs that pack the
/// weight alike take it, on any stream. Here and below, `stream` is a
/// hipStream_t, or null for the default stream.
RocqError *rocqPrepare(const RocqProgram *program, size_t argument,
                       const RocqTensor *weight, void *stream,
                       RocqPrepared **prepared);
void rocqPreparedDestroy(RocqPrepared *prepared);
/// What to give for the argument while `prepared` lives. Its parts are opaque.
RocqTensor rocqPreparedTensor(const RocqPrepared *prepared);
uint64_t rocqPreparedBytes(const RocqPrepared *prepared);
/// Writes the weight back into the parts of `weight`, bit for bit, and waits.
RocqError *rocqUnprepare(const RocqPrepared *prepared, const RocqTensor *weight,
                         void *stream);

/// Prepares the weights that are given with their parts, and waits. They must
/// not change while `weights` is in use. Give a weight that does change with
/// its shape and no parts. The other arguments are ignored.
RocqError *rocqProgramPrepare(RocqProgram *program, const RocqTensor *arguments,
                              size_t argumentCount, void *stream,
                              RocqWeights **weights);
void rocqWeightsDestroy(RocqWeights *weights);

/// Issues one call, which may not have begun until `rocqProgramWait`. It first
/// prepares every weight that `weights`, which may be null, does not hold.
///
/// A scalar argument has one part, its bytes on the host. For a result that is
/// tied to an argument, give that argument again.
RocqError *rocqProgramRun(RocqProgram *program, const RocqTensor *arguments,
                          size_t argumentCount, const RocqTensor *results,
                          size_t resultCount, const RocqWeights *weights,
                          void *stream);
/// Waits for the calls on `stream`. It also reports a mask, an index or a count
/// that was wrong in a GPU's memory; that call's results are all NaN.
RocqError *rocqProgramWait(RocqProgram *program, void *stream);

/// Sends `bytes` bytes to every rank, and puts those of all ranks in `all`, in
/// order of rank, as MPI_Allgather does. Returns 0 on success.
typedef int (*RocqExchange)(const void *own, size_t bytes, void *all,
                            void *context);

/// Joins the other ranks, each a process of this machine. A kernel
/// waits `timeoutSeconds` for another rank.
RocqError *rocqGroupJoin(const char *device, unsigned rank, unsigned ranks,
                         double timeoutSeconds, RocqExchange exchange,
                         void *context, RocqGroup **group);
void rocqGroupDestroy(RocqGroup *group);

/// Loads a program with collectives as the group's rank, on its device.
RocqError *rocqProgramLoadInGroup(const void *hsaco, size_t bytes,
                                  RocqGroup *group, RocqProgram **program);

#ifdef __cplusplus
}
#endif

#endif // ROCQ_C_RUNTIME_H
