//===- Fuse.cpp - Groups ops into kernels ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Ops are visited from the last to the first. Each joins the earliest fusion
// that uses it, or starts one. A fusion stands where its last op stood, so
// every use stays after its definition and no cycle can form.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Fusion.h"
#include "Dialect/Rocq/Transforms/Untangle.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"

#include <map>

namespace rocq {
#define GEN_PASS_DEF_FUSEPASS
#include "rocq/Conversion/KernelPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

/// The ops after which an epilogue has less to store than before, as the one
/// that joins gate and up. A kernel that needs whole rows leaves these to it.
static llvm::DenseSet<Operation *> findNarrowingOps(Block &body,
                                                    const Shapes &shapes) {
  auto getBits = [](Value tensor) {
    Type element = getElementTypeOrSelf(tensor);
    return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
  };
  llvm::DenseSet<Operation *> narrowing;
  // The narrowest tensors from which a value that follows matmuls is made.
  llvm::DenseMap<Value, SmallVector<Value, 2>> cuts;
  for (Operation &op : body) {
    OpKind kind = getKind(&op);
    if (kind == OpKind::Matmul)
      cuts[op.getResult(0)] = {op.getResult(0)};
    if (kind != OpKind::Map && kind != OpKind::Reshape)
      continue;
    Value result = op.getResult(0);
    // The gate or the up of a merged weight.
    if (isa<tensor::ExtractSliceOp>(op) && cuts.contains(op.getOperand(0))) {
      cuts[result] = {result};
      continue;
    }
    llvm::SmallSetVector<Value, 2> cut;
    for (Value operand : op.getOperands())
      if (cuts.contains(operand) &&
          shapes.getExtent(operand) == shapes.getExtent(result))
        cut.insert_range(cuts[operand]);
    unsigned bits = llvm::sum_of(llvm::map_range(cut, getBits), 0u);
    if (getBits(result) < bits || (getBits(result) == bits && cut.size() > 1)) {
      narrowing.insert(&op);
      cuts[result] = {result};
    } else if (!cut.empty() && cut.size() <= 2) {
      cuts[result] = cut.takeVector();
    }
  }
  return narrowing;
}

namespace {

class Fuser {
public:
  Fuser(Block &body, const Shapes &shapes)
      : body(body), shapes(shapes), narrowing(findNarrowingOps(body, shapes)) {}

  void run();

private:
  /// The index of a fusion's last op, or of an op that is in no fusion.
  using Place = unsigned;

  SmallVector<Place> getUserPlaces(Operation *op) const;
  bool tryJoin(Operation *op, ArrayRef<Place> users);
  bool tryMerge(Operation *op, Place early, Place late, bool hasOtherUsers);
  bool tryLead(Operation *reduction, Place place, bool hasOtherUsers);
  void wrap(const Fusion &fusion, Place place);

  Block &body;
  const Shapes &shapes;
  llvm::DenseSet<Operation *> narrowing;
  llvm::DenseMap<Operation *, Place> places;
  std::map<Place, Fusion> fusions;
};

} // namespace

SmallVector<Fuser::Place> Fuser::getUserPlaces(Operation *op) const {
  SmallVector<Place> users;
  for (Operation *user : op->getUsers())
    users.push_back(places.at(body.findAncestorOpInBlock(*user)));
  llvm::sort(users);
  users.erase(llvm::unique(users), users.end());
  return users;
}

/// Makes one fusion of `op` and two that use it, in the place of the earlier.
bool Fuser::tryMerge(Operation *op, Place early, Place late,
                     bool hasOtherUsers) {
  auto second = fusions.find(late);
  if (second == fusions.end())
    return false;
  SmallVector<Operation *> ops(second->second.getOps());
  for (Operation *member : ops)
    for (Value input : getInputs(member))
      if (auto source = places.find(input.getDefiningOp());
          source != places.end() && source->second > early &&
          source->second != late)
        return false;

  llvm::append_range(ops, fusions.at(early).getOps());
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return b->isBeforeInBlock(a); });
  Fusion merged(shapes);
  for (Operation *member : ops) {
    bool isStored = llvm::any_of(getUserPlaces(member), [&](Place user) {
      return user != early && user != late;
    });
    if (!merged.tryAdd(member, isStored))
      return false;
  }
  if (!merged.tryAdd(op, hasOtherUsers))
    return false;
  for (Operation *member : ops)
    places[member] = early;
  fusions.at(early) = std::move(merged);
  fusions.erase(second);
  return true;
}

/// Ops that only work on the results of a reduction, as the division of a mean
/// does, follow it once for each of its rows.
bool Fuser::tryLead(Operation *reduction, Place place, bool hasOtherUsers) {
  Fusion led(shapes, getDomain(shapes, reduction));
  for (Operation *member : fusions.at(place).getOps())
    if (!led.tryAdd(member, getUserPlaces(member) != ArrayRef(place)))
      return false;
  if (!led.tryAdd(reduction, hasOtherUsers))
    return false;
  fusions.at(place) = std::move(led);
  return true;
}

bool Fuser::tryJoin(Operation *op, ArrayRef<Place> users) {
  auto first = fusions.find(users.front());
  if (first == fusions.end() || getKind(op) == OpKind::None ||
      (narrowing.contains(op) && first->second.needsWholeRows() &&
       getKind(first->second.getOps().front()) != OpKind::Scatter))
    return false;
  if (users.size() > 1 && tryMerge(op, users[0], users[1], users.size() > 2))
    return true;
  return first->second.tryAdd(op, users.size() > 1) ||
         (getKind(op) == OpKind::Reduction &&
          tryLead(op, users.front(), users.size() > 1));
}

void Fuser::wrap(const Fusion &fusion, Place place) {
  auto isOutside = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    while (user && !places.contains(user))
      user = user->getParentOp();
    return places.at(user) != place;
  };
  SmallVector<Value> stored;
  for (Operation *op : llvm::reverse(fusion.getOps()))
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        stored.push_back(result);

  auto builder = OpBuilder::atBlockEnd(&body);
  Location location = fusion.getOps().front()->getLoc();
  auto fused =
      FusedOp::create(builder, location, ValueRange(stored).getTypes());
  for (auto [inner, outer] : llvm::zip(stored, fused.getResults()))
    inner.replaceUsesWithIf(outer, isOutside);
  for (Operation *op : llvm::reverse(fusion.getOps()))
    op->moveBefore(fused.getBody(), fused.getBody()->end());
  builder.setInsertionPointToEnd(fused.getBody());
  YieldOp::create(builder, location, stored);
}

void Fuser::run() {
  // What is computed from no kernel's result stays at the top, in its order.
  llvm::DenseSet<Operation *> atTop;
  SmallVector<Operation *> ops;
  for (Operation &op : body) {
    bool isFree = getKind(&op) == OpKind::None && !isa<FusedOp>(op) &&
                  isMemoryEffectFree(&op) && &op != &body.back() &&
                  llvm::all_of(getInputs(&op), [&](Value input) {
                    return isa<BlockArgument>(input) ||
                           atTop.contains(input.getDefiningOp());
                  });
    if (isFree)
      atTop.insert(&op);
    else
      ops.push_back(&op);
  }

  for (Place place : llvm::reverse(llvm::seq<Place>(ops.size()))) {
    Operation *op = ops[place];
    SmallVector<Place> users = getUserPlaces(op);
    if (!users.empty() && tryJoin(op, users)) {
      places[op] = users.front();
      continue;
    }
    places[op] = place;
    if (Fusion fusion(shapes);
        getKind(op) != OpKind::Reshape && fusion.tryAdd(op, /*isStored=*/true))
      fusions.emplace(place, std::move(fusion));
  }

  for (auto [place, op] : llvm::enumerate(ops)) {
    if (auto fusion = fusions.find(place); fusion != fusions.end())
      wrap(fusion->second, place);
    else if (places.at(op) == place)
      op->moveBefore(&body, body.end());
  }
}

static void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static LogicalResult fuse(func::FuncOp function) {
  eraseDeadOps(function.front());
  FailureOr<Shapes> shapes = Shapes::infer(function);
  if (failed(shapes))
    return failure();
  untangle(function, *shapes);
  eraseDeadOps(function.front());
  if (failed(shapes = Shapes::infer(function)))
    return failure();
  Fuser(function.front(), *shapes).run();
  return success();
}

namespace {

struct FusePass : rocq::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    // Fusion forgets what the checks are derived from. They also refuse a
    // function of several blocks.
    OpPassManager checks(ModuleOp::getOperationName());
    checks.addPass(createInsertChecksPass());
    if (failed(runPipeline(checks, getOperation())))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration() && failed(fuse(function)))
        return signalPassFailure();
  }
};

} // namespace
