//===- MatrixOps.cpp - Matrix multiplication ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

const MatrixInstruction &MmaAttr::getInstruction() const {
  return *findInstruction(getName());
}

LogicalResult MmaAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              StringRef name, ArrayRef<int64_t> waves,
                              ArrayRef<int64_t> vector,
                              ArrayRef<int64_t> phase) {
  auto arePowersOfTwo = [](ArrayRef<int64_t> pair, int64_t most) {
    return pair.size() == 2 && llvm::all_of(pair, [&](int64_t count) {
             return count > 0 && count <= most && llvm::isPowerOf2_64(count);
           });
  };
  if (!findInstruction(name))
    return emitError() << "'" << name << "' is no matrix instruction";
  if (!arePowersOfTwo(waves, 32))
    return emitError() << "waves must be two powers of two, up to 32";
  if (!vector.empty() && !arePowersOfTwo(vector, 64))
    return emitError() << "vector must be two powers of two, up to 64";
  if (!phase.empty() && (phase.size() != 3 || *llvm::min_element(phase) < 1))
    return emitError() << "phase must be three positive sizes";
  return success();
}

static std::optional<MatrixType> findMatrixType(MmaOp op, Value operand) {
  const MatrixInstruction &instruction = op.getMethod().getInstruction();
  using enum MatrixType;
  Type element = getElementTypeOrSelf(operand);
  auto type =
      TypeSwitch<Type, std::optional<MatrixType>>(element)
          .Case<Float8E4M3FNType, Float8E4M3FNUZType>([](Type) { return FP8; })
          .Case<Float8E5M2Type, Float8E5M2FNUZType>([](Type) { return BF8; })
          .Case([](Float6E2M3FNType) { return FP6; })
          .Case([](Float6E3M2FNType) { return BF6; })
          .Case([](Float4E2M1FNType) { return FP4; })
          .Case(
              [&](Float16Type) { return instruction.takes(F16) ? F16 : BF16; })
          .Case([](BFloat16Type) { return BF16; })
          .Default(element.isInteger(8) ? std::optional(I8) : std::nullopt);
  return type && instruction.takes(*type) ? type : std::nullopt;
}

MatrixType MmaOp::getMatrixType(Value operand) {
  return *::findMatrixType(*this, operand);
}

bool MmaOp::isAppliedByInstruction(Value scales) {
  return scales && getMethod().getInstruction().takesScales() &&
         isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales)) &&
         getK() == MatrixInstruction::scaleBlock * getColumns(scales);
}

int64_t MmaOp::getPartialK() {
  int64_t k = 0;
  for (Value scales : {Value(getLhsScales()), Value(getRhsScales())})
    if (scales && !isAppliedByInstruction(scales))
      k = std::min(k ? k : getK(), getK() / getColumns(scales));
  return k;
}

bool MmaOp::takesAnyOrder() {
  const MatrixInstruction &instruction = getMethod().getInstruction();
  return !instruction.isSparse() &&
         (!instruction.takesScales() ||
          (!getLhsScales() && !getRhsScales() && getBits(getLhs()) == 8 &&
           getBits(getRhs()) == 8));
}

int64_t MmaOp::getLongestVector() {
  const MatrixInstruction &instruction = getMethod().getInstruction();
  return getLinearExtent(getPartialK() ? getPartialK() : getK()) /
         instruction.getLaneGroups();
}

static LogicalResult verifyVectors(MmaOp op) {
  const MatrixInstruction &instruction = op.getMethod().getInstruction();
  ArrayRef<int64_t> vector = op.getMethod().getVector();
  if (vector.empty())
    return success();
  // Exchanging puts the positions of either operand in order.
  if (instruction.repeatsOperands() && !instruction.isSparse())
    return *llvm::max_element(vector) <= instruction.k &&
                   *llvm::min_element(vector) * getBits(op.getLhs()) >=
                       (getBits(op.getLhs()) == 16 ? 16 : 32)
               ? success()
               : op.emitOpError("needs vectors of at most 16, and of at least "
                                "4 for bytes");
  if (op.takesAnyOrder()) {
    if (vector[0] == vector[1] && vector[0] <= op.getLongestVector())
      return success();
    return op.emitOpError("needs equal vectors of at most ")
           << op.getLongestVector();
  }
  int lhs = instruction.getB(op.getMatrixType(op.getLhs()))
                .getVectorLength(Dim::Register, Dim::Column);
  int rhs = instruction.getA(op.getMatrixType(op.getRhs()))
                .getVectorLength(Dim::Register, Dim::Column);
  if (vector[0] != lhs || vector[1] != rhs)
    return op.emitOpError("needs its instruction's own vectors, of ")
           << lhs << " and " << rhs;
  return success();
}

static LogicalResult verifyLayouts(MmaOp op) {
  LayoutAttr attribute = getLayout(op.getType());
  if (!attribute)
    return success();
  const Layout &layout = attribute.getValue();
  Layout fragment = op.getFragment();
  ArrayRef<Point> registers = fragment.getBases(Dim::Register);
  if (layout.getBases(Dim::Lane) != fragment.getBases(Dim::Lane) ||
      layout.getBases(Dim::Register).take_front(registers.size()) != registers)
    return op.emitOpError("needs accumulators whose layout starts with ")
           << LayoutAttr::get(op.getContext(), fragment);
  if (op.getMethod().getVector().empty())
    return success();
  for (OpOperand &operand : op->getOpOperands())
    if (Type type = operand.get().getType();
        getLayout(type) && type != op.getRequiredType(operand))
      return op.emitOpError("needs ")
             << op.getRequiredType(operand) << ", not " << type;
  return success();
}

static LogicalResult verifyElements(MmaOp op) {
  const MatrixInstruction &instruction = op.getMethod().getInstruction();
  for (Value operand : {op.getLhs(), op.getRhs()})
    if (!::findMatrixType(op, operand))
      return op.emitOpError() << op.getMethod().getName() << " cannot read "
                              << getElementTypeOrSelf(operand);
  if (std::string name = instruction.getName(op.getMatrixType(op.getRhs()),
                                             op.getMatrixType(op.getLhs()));
      name != op.getMethod().getName())
    return op.emitOpError("has the operands of ") << name;
  for (Value scales : {Value(op.getLhsScales()), Value(op.getRhsScales())})
    if (scales && !findScaleType(getElementTypeOrSelf(scales)))
      return op.emitOpError("cannot scale by ") << getElementTypeOrSelf(scales);

  Builder builder(op);
  bool accumulatesIntegers =
      instruction.takes(MatrixType::I8) && !op.getPartialK();
  Type sum =
      accumulatesIntegers ? Type(builder.getI32Type()) : builder.getF32Type();
  if (op.getType().getElementType() != sum)
    return op.emitOpError("accumulates in ") << sum;
  if (instruction.isSparse() != bool(op.getIndices()))
    return op.emitOpError("takes indices if its instruction is sparse, and "
                          "only then");
  if (op.getIndices() &&
      op.getIndices().getType().dropEncoding() !=
          op.getRhs().getType().dropEncoding().clone(builder.getI2Type()))
    return op.emitOpError("needs an i2 index for each element of its rhs");
  return success();
}

LogicalResult MmaOp::verify() {
  const MatrixInstruction &instruction = getMethod().getInstruction();
  int thinning = instruction.isSparse() ? 2 : 1;
  if (getRows(getLhs()) != getM() || getRows(getRhs()) != getN() ||
      getColumns(getRhs()) * thinning != getK())
    return emitOpError("needs M x K and N x K for a result of M x N");
  // Their layouts follow the instruction or the result, and not the operand.
  for (auto [scales, rows] : {std::pair<Value, int64_t>(getLhsScales(), getM()),
                              {getRhsScales(), getN()}})
    if (scales &&
        failed(verifyBlocksOf(
            *this, scales,
            RankedTensorType::get({rows, getK()}, getType().getElementType()))))
      return failure();
  if (failed(verifyElements(*this)))
    return failure();

  ArrayRef<int64_t> waves = getMethod().getWaves();
  int64_t k = getPartialK() ? getPartialK() : getK();
  int64_t leastM = waves[0] * instruction.n, leastN = waves[1] * instruction.m;
  if (getM() % leastM != 0 || getN() % leastN != 0 || k % instruction.k != 0)
    return emitOpError("multiplies ")
           << getM() << "x" << getN() << "x" << k
           << " at a time, but its waves need a multiple of " << leastM << "x"
           << leastN << "x" << instruction.k;
  ArrayRef<int64_t> phase = getMethod().getPhase();
  if (getInterleaved() && (waves[1] != 1 || getRhsScales() || getIndices() ||
                           (!phase.empty() && phase[1] != getN())))
    return emitOpError(
        "is interleaved, so neither its waves nor its phases may "
        "divide N, and its rhs has no scales or indices");
  if (!phase.empty() &&
      (getM() % phase[0] || getN() % phase[1] || getK() % phase[2]))
    return emitOpError("is not a whole number of its phases");
  if (!phase.empty() && phase[2] % instruction.k != 0)
    return emitOpError("has phases with a K of ")
           << phase[2] << ", but its instruction needs a multiple of "
           << instruction.k;
  return success(succeeded(verifyVectors(*this)) &&
                 succeeded(verifyLayouts(*this)));
}
