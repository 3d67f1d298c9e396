//===- Attention.cpp - The launches of attention --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Many queries fill the device by themselves, and take one launch: Prefill.cpp.
// Few do not, so their keys are split over workgroups, and a second launch
// merges the parts: Decode.cpp. A paged batch that has sequences of both kinds
// takes all three launches. Shapes alone decide the launches and their grids.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/Attention.h"

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"

using namespace mlir;
using namespace rocq;

static Attention describe(ProgramBuilder &program, FusedOp fusion) {
  AttentionOpInterface op = *fusion.getOps<AttentionOpInterface>().begin();
  Shape shape = program.getShapes().getShape(op.getQuery());
  Attention attention{
      .fusion = fusion,
      .op = op,
      .paged = dyn_cast<PagedAttentionOp>(*op),
      .problem = getProblem(op),
      .tokens = getProduct(ArrayRef(shape).drop_back(2), op.getContext()),
      .sequences = shape.front()};
  // How keys are split depends on the batch, and a gather takes whole bytes.
  attention.decodes =
      !isBatchInvariant(op) && attention.problem.query.getBits() >= 8;
  if (!attention.paged)
    return attention;
  attention.sequences = program.getDim(attention.paged.getLengths(), 0) + 1;
  attention.wrongPage =
      program.createFlag(op, "the block table names a page outside the cache");
  attention.wrongLength = program.createFlag(
      op,
      "the starts must ascend from 0 to at most the tokens, and each length "
      "must be from 0 to what its row of the block table holds");
  return attention;
}

LogicalResult rocq::lowerAttention(ProgramBuilder &program, FusedOp fusion) {
  Attention attention = describe(program, fusion);
  AttentionOpInterface op = attention.op;
  if (!op.getTilingAttr())
    return op.emitError("has no tiling; run --rocq-select-tiling first");
  Tiling tiling = getTiling(op.getTilingAttr());
  llvm::Expected<AttentionRoute> route =
      routeAttention(program.getTarget().chip, attention.problem, tiling);
  if (!route)
    return op.emitError(toString(route.takeError()));
  if (!attention.decodes) {
    launchPrefill(program, attention, tiling, *route);
    return success();
  }

  AffineExpr queries = attention.paged
                           ? attention.tokens.ceilDiv(attention.sequences)
                           : program.getDim(op.getQuery(), 1);
  int64_t few =
      attention.paged ? Attention::meanDecodeQueries : Attention::fewQueries;
  std::optional<int64_t> known = getConstant(queries);
  auto runFor = [&](ArrayRef<plan::LaunchOp> launches, int64_t least,
                    int64_t most) {
    if (!known)
      for (plan::LaunchOp launch : launches)
        launch.setWhen(queries, least, most);
  };
  if (known.value_or(0) <= few)
    runFor(launchDecode(program, attention, /*isAlone=*/true), 0, few);
  if (known.value_or(INT64_MAX) <= few)
    return success();
  runFor(launchPrefill(program, attention, tiling, *route), few + 1, INT64_MAX);
  if (attention.paged)
    runFor(launchDecode(program, attention, /*isAlone=*/false), few + 1,
           INT64_MAX);
  return success();
}
