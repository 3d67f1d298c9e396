//===- MmaOp.cpp - The matrix instruction ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

//===----------------------------------------------------------------------===//
// InstructionAttr
//===----------------------------------------------------------------------===//

static ParseResult parseMatrixType(AsmParser &parser, MatrixType &type) {
  StringRef name;
  if (parser.parseComma())
    return failure();
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseKeyword(&name))
    return failure();
  std::optional<MatrixType> found = findMatrixType(name);
  if (!found)
    return parser.emitError(location, "no matrix instruction reads '")
           << name << "'";
  type = *found;
  return success();
}

Attribute InstructionAttr::parse(AsmParser &parser, Type) {
  StringRef mnemonic;
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseKeyword(&mnemonic))
    return {};
  const MatrixInstruction *row = findInstruction(mnemonic);
  if (!row || row->isDensified()) {
    parser.emitError(location, "unknown matrix instruction '")
        << mnemonic << "'";
    return {};
  }
  MatrixType a{}, b{};
  if (parseMatrixType(parser, a) || parseMatrixType(parser, b) ||
      parser.parseGreater())
    return {};
  if (row->getName(a, b) != mnemonic) {
    parser.emitError(location) << mnemonic << " does not multiply "
                               << getName(a) << " by " << getName(b);
    return {};
  }
  return parser.getChecked<InstructionAttr>(location, parser.getContext(), row,
                                            a, b);
}

void InstructionAttr::print(AsmPrinter &printer) const {
  printer << '<' << getRow()->getName(getAType(), getBType()) << ", "
          << getName(getAType()) << ", " << getName(getBType()) << '>';
}

LogicalResult
InstructionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                        const MatrixInstruction *row, MatrixType a,
                        MatrixType b) {
  if (row->takes(a) && row->takes(b))
    return success();
  return emitError() << row->mnemonic << " does not multiply " << getName(a)
                     << " by " << getName(b);
}

//===----------------------------------------------------------------------===//
// MmaOp
//===----------------------------------------------------------------------===//

void MmaOp::build(OpBuilder &builder, OperationState &state,
                  const MatrixInstruction &row, MatrixType aType, Value a,
                  MatrixType bType, Value b, Value accumulators, Value indices,
                  Value aScale, int aByte, Value bScale, int bByte) {
  build(builder, state, accumulators.getType(),
        InstructionAttr::get(builder.getContext(), &row, aType, bType), a, b,
        accumulators, indices, aScale, bScale, aScale ? aByte : 0,
        bScale ? bByte : 0, /*agpr=*/IntegerAttr());
}

/// Null while no module around `op` names a target that exists.
static const Chip *findChip(Operation *op) {
  while ((op = op->getParentOfType<ModuleOp>()))
    if (auto name = op->getAttrOfType<StringAttr>(RocqDialect::targetAttrName))
      if (auto target = expectedToOptional(findTarget(name.getValue())))
        return &(*target)->chip;
  return nullptr;
}

LogicalResult MmaOp::verify() {
  const MatrixInstruction &row = getRow();
  InstructionAttr instruction = getInstruction();
  auto refuse = [&] {
    return emitOpError() << instruction.getMnemonicOfTypes() << ' ';
  };
  if (const Chip *chip = findChip(*this);
      chip && !chip->features.contains(row.features))
    return refuse() << "is no instruction of " << chip->name;

  int lanes = row.getWaveSize();
  auto checkOperand = [&](StringRef name, TypedValue<VectorType> dwords,
                          MatrixType type, int elements) -> LogicalResult {
    int count = elements / (row.repeatsOperands() ? row.m : lanes),
        wanted = count * getBits(type) / 32;
    int64_t given = dwords.getType().getNumElements();
    if (given == wanted)
      return success();
    return refuse() << "takes " << wanted << " dwords a lane as " << name
                    << ", for " << count << " values of " << getName(type)
                    << ", not " << given;
  };
  if (failed(checkOperand("a", getA(), instruction.getAType(),
                          row.m * row.k / (row.isSparse() ? 2 : 1))) ||
      failed(checkOperand("b", getB(), instruction.getBType(), row.n * row.k)))
    return failure();

  Builder builder(getContext());
  int registers = row.m * row.n / lanes;
  auto wanted = VectorType::get(registers, row.takes(MatrixType::I8)
                                               ? Type(builder.getI32Type())
                                               : builder.getF32Type());
  if (getType() != wanted)
    return refuse() << "accumulates in " << wanted << ", not " << getType();

  if (row.isSparse() != bool(getIndices()))
    return refuse() << (row.isSparse() ? "is sparse, and needs indices"
                                       : "is dense, and takes no indices");
  if (!row.takesScales() && (getAScale() || getBScale()))
    return refuse() << "takes no scales";
  if ((getAScaleByte() && !getAScale()) || (getBScaleByte() && !getBScale()))
    return refuse() << "is given the byte of a scale, but not the scale";

  std::optional<uint32_t> first = getAgpr();
  if (first && row.features.contains({Feature::Wmma}))
    return refuse() << "cannot write to AGPRs";
  uint32_t last = Chip::addressableRegisters - registers;
  if (first && (*first > last || *first % 2 != 0))
    return refuse() << "writes " << registers
                    << " AGPRs from an even one up to " << last << ", not from "
                    << *first;
  return success();
}
