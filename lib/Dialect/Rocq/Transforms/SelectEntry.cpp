//===- SelectEntry.cpp - Keep the function that becomes the program -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/CheckAttributes.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

/// Calls can multiply a short text into any number of ops.
constexpr int64_t maxOps = 100'000;
constexpr size_t maxCallDepth = 64;

static func::FuncOp findEntry(ModuleOp module, StringRef name) {
  llvm::StringSet<> called;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });

  SmallVector<func::FuncOp> matches;
  SmallVector<StringRef> names;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    names.push_back(function.getName());
    if (name.empty()
            ? function.isPublic() && !called.contains(function.getName())
            : function.getName() == name)
      matches.push_back(function);
  }
  if (matches.size() == 1)
    return matches.front();

  InFlightDiagnostic error = emitError(module.getLoc());
  if (names.empty())
    error << "the module has no function to compile";
  else if (name.empty())
    error << "a code object holds one function; choose an entry from ";
  else
    error << "there is no function '" << name << "'; choose an entry from ";
  error << llvm::join(names, ", ");
  return nullptr;
}

namespace {
/// Copies a function's body with each call replaced by its callee's.
class Flattener {
public:
  Flattener(ModuleOp module, Block *destination)
      : symbols(module), builder(OpBuilder::atBlockEnd(destination)) {}

  FailureOr<SmallVector<Value>> expand(func::FuncOp function,
                                       ValueRange arguments) {
    if (!function.getBody().hasOneBlock())
      return emitError(function.getLoc()) << "function '" << function.getName()
                                          << "' needs a body of one block";
    Block &body = function.getBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), arguments);
    auto lookUp = [&](ValueRange values) {
      return llvm::map_to_vector(
          values, [&](Value value) { return mapping.lookup(value); });
    };

    for (Operation &op : body.without_terminator()) {
      op.walk([&](Operation *) { ++ops; });
      if (ops > maxOps)
        return emitError(op.getLoc()) << "the program has more than " << maxOps
                                      << " ops, with its calls inlined";
      auto call = dyn_cast<func::CallOp>(op);
      if (!call) {
        builder.clone(op, mapping);
        continue;
      }
      if (failed(rocq::checkAttributes(call)))
        return failure();
      if (++depth > maxCallDepth)
        return emitError(op.getLoc())
               << "calls are recursive, or nest more than " << maxCallDepth
               << " deep";
      FailureOr<SmallVector<Value>> results =
          expand(symbols.lookup<func::FuncOp>(call.getCallee()),
                 lookUp(call.getOperands()));
      if (failed(results))
        return failure();
      --depth;
      mapping.map(call.getResults(), *results);
    }
    if (!isa<func::ReturnOp>(body.back()))
      return body.back().emitOpError("cannot end a function; use 'return'");
    if (failed(rocq::checkAttributes(&body.back())))
      return failure();
    return SmallVector<Value>(lookUp(body.back().getOperands()));
  }

private:
  SymbolTable symbols;
  OpBuilder builder;
  int64_t ops = 0;
  size_t depth = 0;
};
} // namespace

namespace rocq {
#define GEN_PASS_DEF_SELECTENTRYPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct SelectEntry : impl::SelectEntryPassBase<SelectEntry> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp source = findEntry(module, entry);
    if (!source)
      return signalPassFailure();

    OwningOpRef<func::FuncOp> flat = source.cloneWithoutRegions();
    Block *body = flat->addEntryBlock();
    FailureOr<SmallVector<Value>> results =
        Flattener(module, body).expand(source, body->getArguments());
    if (failed(results))
      return signalPassFailure();
    auto builder = OpBuilder::atBlockEnd(body);
    func::ReturnOp::create(builder, source.front().back().getLoc(), *results);
    flat->setPublic();

    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      function.erase();
    module.push_back(flat.release());
  }
};
} // namespace
} // namespace rocq
