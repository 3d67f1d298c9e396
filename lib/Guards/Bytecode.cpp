//===- Bytecode.cpp - The limits on MLIR bytecode -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/thread.h"

using namespace mlir;
using namespace rocq;

namespace {
/// Holds parsed IR to the limits on nesting and size. It goes no deeper than
/// the limit, and into nothing twice.
class Gauge {
public:
  bool admits(Block &block, int depth);

private:
  struct Measure {
    int depth = 1;
    /// As if nothing were shared. Each takes a byte of text at least.
    size_t parts = 1;
  };

  template <typename Element>
  bool admits(Element element, int depth, Measure *parent = nullptr);
  static void forEachPart(Type type, auto visit) {
    type.walkImmediateSubElements(visit, visit);
  }
  static void forEachPart(AffineExpr expression, auto visit) {
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(expression)) {
      visit(binary.getLHS());
      visit(binary.getRHS());
    }
  }
  static void forEachPart(Attribute attribute, auto visit) {
    attribute.walkImmediateSubElements(visit, visit);
    if (auto map = dyn_cast<AffineMapAttr>(attribute))
      llvm::for_each(map.getValue().getResults(), visit);
    if (auto set = dyn_cast<IntegerSetAttr>(attribute))
      llvm::for_each(set.getValue().getConstraints(), visit);
  }

  DenseMap<const void *, Measure> known;
};
} // namespace

template <typename Element>
bool Gauge::admits(Element element, int depth, Measure *parent) {
  Measure own = known.lookup_or(element.getAsOpaquePointer(), Measure{0});
  if (own.depth == 0) {
    own = {};
    bool fits = depth < maxSourceNesting;
    forEachPart(element, [&](auto part) {
      fits = fits && (!part || admits(part, depth + 1, &own));
    });
    if (!fits)
      return false;
    known[element.getAsOpaquePointer()] = own;
  }
  if (parent)
    *parent = {std::max(parent->depth, own.depth + 1),
               parent->parts + own.parts};
  return depth + own.depth <= maxSourceNesting && own.parts <= maxCodeBytes;
}

bool Gauge::admits(Block &block, int depth) {
  auto admitsValue = [&](Value value) {
    return admits(value.getType(), depth) &&
           admits(Attribute(value.getLoc()), depth);
  };
  if (!llvm::all_of(block.getArguments(), admitsValue))
    return false;
  for (Operation &op : block) {
    if (!admits(Attribute(op.getLoc()), depth) ||
        !admits(Attribute(op.getAttrDictionary()), depth) ||
        !llvm::all_of(op.getResults(), admitsValue))
      return false;
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        if (!admits(inner, depth + 1))
          return false;
  }
  return true;
}

static bool isWithinLimits(llvm::MemoryBufferRef bytecode,
                           const DialectRegistry &registry) {
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->allowUnregisteredDialects();
  context->getDiagEngine().registerHandler([](Diagnostic &) {});
  auto top = std::make_unique<Block>();
  ParserConfig config(context.get(), /*verifyAfterParse=*/false);
  // The reader retries what lies deep, which takes time with the square of the
  // depth. Within the limit, it makes fewer attempts than this.
  int64_t attemptsLeft = 64 * static_cast<int64_t>(bytecode.getBufferSize());
  auto attempt = [&](DialectBytecodeReader &, StringRef, auto &) {
    return success(--attemptsLeft >= 0);
  };
  config.getBytecodeReaderConfig().attachAttributeCallback(attempt);
  config.getBytecodeReaderConfig().attachTypeCallback(attempt);
  bool isRead = succeeded(readBytecodeFile(bytecode, top.get(), config));
  if (isRead ? Gauge().admits(*top, 0) : attemptsLeft >= 0)
    return true;
  // Freeing regions takes time with the square of their depth.
  llvm::BuryPointer(std::move(top));
  llvm::BuryPointer(std::move(context));
  return false;
}

llvm::Error rocq::measureBytecode(llvm::MemoryBufferRef bytecode,
                                  const DialectRegistry &registry) {
  // Only the reader can tell how deep bytecode nests, and it recurses. No guard
  // against crashes survives a stack that overflows.
  constexpr std::optional<unsigned> stackBytes = 256 << 20;
  bool fits = false;
  llvm::thread(stackBytes, [&] {
    fits = isWithinLimits(bytecode, registry);
  }).join();
  if (fits)
    return llvm::Error::success();
  return llvm::createStringError(
      "nests regions, attributes or types more than %d deep, or has one that "
      "takes more than %zu bytes spelled out",
      maxSourceNesting, maxCodeBytes);
}
