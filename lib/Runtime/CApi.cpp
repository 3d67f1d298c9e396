//===- CApi.cpp - Runs a compiled program from C --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq-c/Runtime.h"
#include "rocq/Runtime/Prepared.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

struct RocqError {
  std::string message;
};

struct RocqGroup {
  std::shared_ptr<Group> group;
};

struct RocqProgram {
  std::unique_ptr<Program> program;
  std::string device, plan;
};

struct RocqWeights {
  Weights weights;
};

struct RocqPrepared {
  Prepared prepared;
  Tensor tensor = prepared.tensor();
};

/// As the count of a tensor's parts, says that they are a `RocqPrepared`.
static constexpr size_t preparedMark = SIZE_MAX;

static RocqError *toC(Error error) {
  return error ? new RocqError{toString(std::move(error))} : nullptr;
}

static RocqError *refuseNull(StringRef function) {
  return new RocqError{(function + " was given a null pointer").str()};
}

/// Returns false if a pointer that must be read is null.
static bool convert(const RocqTensor *tensors, size_t count,
                    SmallVectorImpl<Tensor> &converted) {
  if (!tensors && count != 0)
    return false;
  for (const RocqTensor &tensor : ArrayRef(tensors, count)) {
    if ((!tensor.shape && tensor.rank != 0) ||
        (!tensor.parts && tensor.partCount != 0))
      return false;
    if (tensor.partCount == preparedMark) {
      converted.push_back(
          reinterpret_cast<const RocqPrepared *>(tensor.parts)->tensor);
      continue;
    }
    converted.push_back({Shape(ArrayRef(tensor.shape, tensor.rank))});
    for (RocqSpan part : ArrayRef(tensor.parts, tensor.partCount))
      converted.back().parts.push_back({part.data, part.bytes});
  }
  return true;
}

static Error carryScalars(const Plan &plan, MutableArrayRef<Tensor> arguments) {
  for (size_t i : seq(std::min(arguments.size(), plan.arguments.size()))) {
    if (plan.arguments[i].scalar.empty())
      continue;
    Span number = arguments[i].parts.empty() ? Span() : arguments[i].parts[0];
    if (Error error =
            carryScalar(plan, i,
                        {static_cast<uint8_t *>(number.data), number.bytes})
                .moveInto(arguments[i]))
      return error;
  }
  return Error::success();
}

static RocqError *adopt(Expected<std::unique_ptr<Program>> loaded,
                        RocqProgram **program) {
  if (!loaded)
    return toC(loaded.takeError());
  std::string device = (*loaded)->device()->name();
  std::string plan = (*loaded)->plan().str();
  *program = new RocqProgram{std::move(*loaded), device, plan};
  return nullptr;
}

const char *rocqErrorMessage(const RocqError *error) {
  return error ? error->message.c_str() : "";
}

void rocqErrorDestroy(RocqError *error) { delete error; }

RocqError *rocqProgramLoad(const void *hsaco, size_t bytes, const char *device,
                           RocqProgram **program) {
  if (!hsaco || !device || !program)
    return refuseNull(__func__);
  *program = nullptr;
  Expected<CodeObject> object =
      CodeObject::read({static_cast<const char *>(hsaco), bytes});
  if (!object)
    return toC(object.takeError());
  Expected<std::shared_ptr<Device>> opened = openDevice(device, object->chip());
  if (!opened)
    return toC(opened.takeError());
  return adopt(Program::load(*opened, *object), program);
}

RocqError *rocqProgramLoadInGroup(const void *hsaco, size_t bytes,
                                  RocqGroup *group, RocqProgram **program) {
  if (!hsaco || !group || !program)
    return refuseNull(__func__);
  *program = nullptr;
  Expected<CodeObject> object =
      CodeObject::read({static_cast<const char *>(hsaco), bytes});
  if (!object)
    return toC(object.takeError());
  return adopt(Program::load(group->group, *object), program);
}

void rocqProgramDestroy(RocqProgram *program) { delete program; }

const char *rocqProgramDevice(const RocqProgram *program) {
  return program ? program->device.c_str() : "";
}

const char *rocqProgramPlan(const RocqProgram *program) {
  return program ? program->plan.c_str() : "";
}

RocqError *rocqProgramPrepare(RocqProgram *program, const RocqTensor *arguments,
                              size_t argumentCount, void *stream,
                              RocqWeights **weights) {
  SmallVector<Tensor, 8> inputs;
  if (!program || !weights || !convert(arguments, argumentCount, inputs))
    return refuseNull(__func__);
  *weights = nullptr;
  Expected<Weights> prepared = program->program->prepare(inputs, stream);
  if (!prepared)
    return toC(prepared.takeError());
  *weights = new RocqWeights{std::move(*prepared)};
  return nullptr;
}

void rocqWeightsDestroy(RocqWeights *weights) { delete weights; }

RocqError *rocqPrepare(const RocqProgram *program, size_t argument,
                       const RocqTensor *weight, void *stream,
                       RocqPrepared **prepared) {
  SmallVector<Tensor, 1> given;
  if (!program || !prepared || !convert(weight, 1, given))
    return refuseNull(__func__);
  *prepared = nullptr;
  Expected<Prepared> made =
      Prepared::create(*program->program, argument, given[0], stream);
  if (!made)
    return toC(made.takeError());
  *prepared = new RocqPrepared{std::move(*made)};
  return nullptr;
}

void rocqPreparedDestroy(RocqPrepared *prepared) { delete prepared; }

RocqTensor rocqPreparedTensor(const RocqPrepared *prepared) {
  if (!prepared)
    return {};
  const Shape &shape = prepared->tensor.shape;
  return {shape.data(), shape.size(),
          reinterpret_cast<const RocqSpan *>(prepared), preparedMark};
}

uint64_t rocqPreparedBytes(const RocqPrepared *prepared) {
  return prepared ? prepared->prepared.bytes() : 0;
}

RocqError *rocqUnprepare(const RocqPrepared *prepared, const RocqTensor *weight,
                         void *stream) {
  SmallVector<Tensor, 1> given;
  if (!prepared || !convert(weight, 1, given))
    return refuseNull(__func__);
  return toC(prepared->prepared.unprepare(given[0], stream));
}

RocqError *rocqProgramRun(RocqProgram *program, const RocqTensor *arguments,
                          size_t argumentCount, const RocqTensor *results,
                          size_t resultCount, const RocqWeights *weights,
                          void *stream) {
  SmallVector<Tensor, 8> inputs, outputs;
  if (!program || !convert(arguments, argumentCount, inputs) ||
      !convert(results, resultCount, outputs))
    return refuseNull(__func__);
  if (Error error = carryScalars(program->program->plan(), inputs))
    return toC(std::move(error));
  return toC(program->program->run(
      inputs, outputs, weights ? &weights->weights : nullptr, stream));
}

RocqError *rocqProgramWait(RocqProgram *program, void *stream) {
  return program ? toC(program->program->wait(stream)) : refuseNull(__func__);
}

RocqError *rocqGroupJoin(const char *device, unsigned rank, unsigned ranks,
                         double timeoutSeconds, RocqExchange exchange,
                         void *context, RocqGroup **group) {
  if (!device || !exchange || !group)
    return refuseNull(__func__);
  *group = nullptr;
  Expected<std::shared_ptr<Device>> opened = openDevice(device, "");
  if (!opened)
    return toC(opened.takeError());
  auto gather = [&](StringRef own) -> Expected<std::vector<std::string>> {
    std::string all(own.size() * ranks, '\0');
    if (int status = exchange(own.data(), own.size(), all.data(), context))
      return createStringError("the exchange failed with status %d", status);
    std::vector<std::string> messages;
    for (size_t start = 0; start < all.size(); start += own.size())
      messages.push_back(all.substr(start, own.size()));
    return messages;
  };
  Expected<std::shared_ptr<Group>> joined =
      Group::join(*opened, rank, ranks, timeoutSeconds, gather);
  if (!joined)
    return toC(joined.takeError());
  *group = new RocqGroup{*joined};
  return nullptr;
}

void rocqGroupDestroy(RocqGroup *group) { delete group; }
