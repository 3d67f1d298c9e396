//===- PlanOps.cpp - The rocq_plan dialect --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Plan/IR/PlanOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bitset>
#include <cmath>

using namespace mlir;
using namespace rocq::plan;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

static ParseResult parseSizes(AsmParser &parser,
                              SmallVectorImpl<AffineExpr> &sizes) {
  static const SmallVector<std::string> names = llvm::map_to_vector(
      llvm::seq(maxSymbols), [](unsigned i) { return "s" + llvm::utostr(i); });
  SmallVector<std::pair<StringRef, AffineExpr>> symbols;
  for (auto [position, name] : llvm::enumerate(names))
    symbols.emplace_back(name,
                         getAffineSymbolExpr(position, parser.getContext()));
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseAffineExpr(symbols, sizes.emplace_back());
  });
}

static void printSizes(AsmPrinter &printer, ArrayRef<AffineExpr> sizes) {
  printer << '[';
  llvm::interleaveComma(sizes, printer.getStream());
  printer << ']';
}

Attribute SizesAttr::parse(AsmParser &parser, Type) {
  SmallVector<AffineExpr> sizes;
  if (parseSizes(parser, sizes))
    return {};
  return get(parser.getContext(), sizes);
}

void SizesAttr::print(AsmPrinter &printer) const {
  printSizes(printer, getValues());
}

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<AffineExpr> sizes;
  if (parseSizes(parser, sizes))
    return {};
  if (sizes.size() != 1) {
    parser.emitError(location, "expected one size, but got ") << sizes.size();
    return {};
  }
  return get(sizes.front());
}

void SizeAttr::print(AsmPrinter &printer) const {
  printSizes(printer, getValue());
}

static ParseResult
parseBuffers(OpAsmParser &parser,
             SmallVectorImpl<OpAsmParser::UnresolvedOperand> &buffers,
             DenseBoolArrayAttr &written) {
  SmallVector<bool> flags;
  ParseResult result =
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
        flags.push_back(succeeded(parser.parseOptionalKeyword("write")));
        return parser.parseOperand(buffers.emplace_back());
      });
  written = parser.getBuilder().getDenseBoolArrayAttr(flags);
  return result;
}

static void printBuffers(OpAsmPrinter &printer, Operation *,
                         OperandRange buffers, DenseBoolArrayAttr written) {
  printer << '(';
  llvm::interleaveComma(llvm::seq(buffers.size()), printer, [&](size_t i) {
    printer << (written[i] ? "write " : "") << buffers[i];
  });
  printer << ')';
}

#include "rocq/Dialect/Plan/IR/PlanDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Plan/IR/PlanAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Plan/IR/PlanTypes.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Plan/IR/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rocq/Dialect/Plan/IR/PlanAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "rocq/Dialect/Plan/IR/PlanTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "rocq/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// ProgramOp
//===----------------------------------------------------------------------===//

void ProgramOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                      StringRef target, ArrayRef<TensorAttr> inputs,
                      ArrayRef<TensorAttr> outputs) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.target = builder.getStringAttr(target);
  properties.inputs =
      builder.getArrayAttr(llvm::to_vector_of<Attribute>(inputs));
  properties.outputs =
      builder.getArrayAttr(llvm::to_vector_of<Attribute>(outputs));
  state.addRegion()->emplaceBlock();
}

using SymbolSet = std::bitset<maxSymbols>;

static SmallVector<AffineExpr> getSizesOf(Operation *op) {
  SmallVector<AffineExpr> sizes;
  if (auto program = dyn_cast<ProgramOp>(op)) {
    for (ArrayAttr tensors : {program.getInputs(), program.getOutputs()})
      for (auto tensor : tensors.getAsRange<TensorAttr>())
        llvm::append_range(sizes, tensor.getShape().getValues());
  } else if (auto launch = dyn_cast<LaunchOp>(op)) {
    llvm::append_range(sizes, launch.getGrid().getValues());
    if (SizesAttr scalars = launch.getScalarsAttr())
      llvm::append_range(sizes, scalars.getValues());
    if (RangeAttr when = launch.getWhenAttr())
      sizes.push_back(when.getSize().getValue());
  } else {
    for (StringRef name : {"bytes", "columns", "bound"})
      if (auto size = op->getAttrOfType<SizeAttr>(name))
        sizes.push_back(size.getValue());
  }
  return sizes;
}

static LogicalResult verifySymbols(Operation *op, const SymbolSet &known,
                                   StringRef owner) {
  for (AffineExpr size : getSizesOf(op)) {
    WalkResult result = size.walk([&](AffineExpr term) {
      auto symbol = dyn_cast<AffineSymbolExpr>(term);
      if (isa<AffineDimExpr>(term))
        op->emitOpError("has a size that uses an affine dimension; only "
                        "symbols may be used");
      else if (symbol && (symbol.getPosition() >= maxSymbols ||
                          !known[symbol.getPosition()]))
        op->emitOpError("uses s")
            << symbol.getPosition() << ", which is no dimension of " << owner;
      else
        return WalkResult::advance();
      return WalkResult::interrupt();
    });
    if (result.wasInterrupted())
      return failure();
  }
  return success();
}

template <typename PartOp>
static LogicalResult verifyPart(PartOp op, size_t count,
                                DenseSet<std::pair<int64_t, int64_t>> &seen) {
  if (op.getIndex() >= count)
    return op.emitOpError("has index ")
           << op.getIndex() << ", but the program has " << count;
  if (!seen.insert({op.getIndex(), op.getPart()}).second)
    return op.emitOpError("names a part that has been named before");
  return success();
}

static LogicalResult verifyAccesses(ProgramOp program, LaunchOp launch) {
  for (auto [i, buffer] : llvm::enumerate(launch.getBuffers())) {
    Operation *source = buffer.getDefiningOp();
    auto argument = dyn_cast<ArgumentOp>(source);
    TensorAttr input =
        argument && argument.getIndex() < program.getInputs().size()
            ? program.getInput(argument.getIndex())
            : nullptr;
    bool writable = launch.getPrepare()
                        ? isa<PreparedOp>(source)
                        : isa<ResultOp, WorkspaceOp, PeerOp>(source) ||
                              (input && input.getTied());
    if (launch.getWritten()[i] && !writable)
      return launch.emitOpError("may not write buffer #")
             << i << ", which is a " << source->getName();
    bool isLasting =
        input ? input.getWeight() : isa<ConstantOp, PreparedOp>(source);
    if (launch.getPrepare() && !isLasting)
      return launch.emitOpError("runs once, so it may not read buffer #")
             << i << ", which changes with each call";
  }
  return success();
}

LogicalResult ProgramOp::verifyRegions() {
  double stagger = getStagger().convertToDouble();
  if (std::isnan(stagger) || stagger < 0 || stagger > maxStagger)
    return emitOpError("has a stagger outside 0 to ")
           << static_cast<int>(maxStagger);

  SymbolSet ofArguments, ofWeights;
  for (auto tensor : getInputs().getAsRange<TensorAttr>()) {
    if (tensor.getTied() && *tensor.getTied() >= getOutputs().size())
      return emitOpError("ties an argument to result ")
             << *tensor.getTied() << ", but has " << getOutputs().size();
    for (AffineExpr size : tensor.getShape().getValues()) {
      auto symbol = dyn_cast<AffineSymbolExpr>(size);
      if (!symbol)
        continue;
      if (symbol.getPosition() >= maxSymbols)
        return emitOpError("has more than ")
               << maxSymbols << " independent dynamic dimensions";
      ofArguments.set(symbol.getPosition());
      if (tensor.getWeight())
        ofWeights.set(symbol.getPosition());
    }
  }
  if (failed(verifySymbols(*this, ofArguments, "an argument")))
    return failure();

  DenseSet<std::pair<int64_t, int64_t>> arguments, results;
  for (Operation &op : *getBody()) {
    if (op.getDialect() != (*this)->getDialect() || isa<ProgramOp>(op))
      return op.emitOpError("is neither a buffer nor a launch");
    auto launch = dyn_cast<LaunchOp>(op);
    bool once = isa<PreparedOp>(op) || (launch && launch.getPrepare());
    if (failed(once ? verifySymbols(&op, ofWeights, "a weight")
                    : verifySymbols(&op, ofArguments, "an argument")))
      return failure();
    if (auto part = dyn_cast<ArgumentOp>(op))
      if (failed(verifyPart(part, getInputs().size(), arguments)))
        return failure();
    if (auto part = dyn_cast<ResultOp>(op))
      if (failed(verifyPart(part, getOutputs().size(), results)))
        return failure();
  }
  for (Operation &op : *getBody()) {
    for (Value operand : op.getOperands())
      if (operand.getParentBlock() != getBody() ||
          !operand.getDefiningOp()->isBeforeInBlock(&op))
        return op.emitOpError("uses a value that is not defined above it");
    auto launch = dyn_cast<LaunchOp>(op);
    if (launch && failed(verifyAccesses(*this, launch)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

LogicalResult ConstantOp::verify() {
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(getValue());
  if (!dense || !dense.getElementType().isIntOrFloat() ||
      dense.getElementType().getIntOrFloatBitWidth() % 8 != 0)
    return emitOpError("needs dense elements that take whole bytes");
  return success();
}

LogicalResult WorkspaceOp::verify() {
  if (getZeroed() && getSlot())
    return emitOpError("is zeroed, so it cannot share a slot");
  if (getSlot() && llvm::any_of((*this)->getUsers(), isCheck))
    return emitOpError("is checked, so it cannot share a slot");
  return success();
}

//===----------------------------------------------------------------------===//
// LaunchOp
//===----------------------------------------------------------------------===//

void LaunchOp::build(OpBuilder &builder, OperationState &state,
                     StringRef kernel, ValueRange buffers,
                     ArrayRef<bool> written, ArrayRef<AffineExpr> scalars,
                     ArrayRef<AffineExpr> grid, ArrayRef<int32_t> block) {
  MLIRContext *context = builder.getContext();
  SmallVector<AffineExpr> fullGrid(grid);
  fullGrid.resize(std::max<size_t>(3, grid.size()),
                  builder.getAffineConstantExpr(1));
  SmallVector<int32_t> fullBlock(block);
  fullBlock.resize(std::max<size_t>(3, block.size()), 1);

  auto &properties = state.getOrAddProperties<Properties>();
  properties.kernel = FlatSymbolRefAttr::get(context, kernel);
  properties.written = builder.getDenseBoolArrayAttr(written);
  if (!scalars.empty())
    properties.scalars = SizesAttr::get(context, scalars);
  properties.grid = SizesAttr::get(context, fullGrid);
  properties.block = builder.getDenseI32ArrayAttr(fullBlock);
  properties.operandSegmentSizes = {static_cast<int32_t>(buffers.size()), 0};
  state.addOperands(buffers);
  state.addTypes(EventType::get(context));
}

void LaunchOp::setCost(double microseconds, int64_t wavefronts, double fill) {
  Builder builder(getContext());
  setMicrosecondsAttr(builder.getF64FloatAttr(microseconds));
  setWavefrontsAttr(builder.getI64IntegerAttr(wavefronts));
  setFillAttr(builder.getF64FloatAttr(std::min(fill, 1.0)));
}

void LaunchOp::setWhen(AffineExpr size, int64_t min, int64_t max) {
  setWhenAttr(RangeAttr::get(getContext(), SizeAttr::get(size), min, max));
}

LogicalResult LaunchOp::verify() {
  if (getWritten().size() != getBuffers().size())
    return emitOpError("must say for each buffer whether it is written");
  if (getGrid().getValues().size() != 3 || getBlock().size() != 3)
    return emitOpError("needs a grid and a block of three dimensions");
  if (llvm::any_of(getBlock(), [](int32_t size) { return size < 1; }))
    return emitOpError("has an empty block");
  if (getStream() >= maxStreams)
    return emitOpError("is on a stream outside 0 to ") << maxStreams - 1;
  if (getPrepare() &&
      (getStream() != 0 || !getAfter().empty() || !getDone().use_empty()))
    return emitOpError("prepares weights, so it takes no part in the schedule");
  double microseconds = getMicroseconds().convertToDouble();
  double fill = getFill().convertToDouble();
  if (!std::isfinite(microseconds) || microseconds < 0 ||
      static_cast<int64_t>(getWavefronts()) < 0)
    return emitOpError("has a cost that is negative or not finite");
  if (std::isnan(fill) || fill < 0 || fill > 1)
    return emitOpError("has a fill outside 0 to 1");
  return success();
}
