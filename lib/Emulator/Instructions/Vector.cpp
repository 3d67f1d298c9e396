//===- Vector.cpp - Decodes vector arithmetic -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Computation.h"
#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Machine/Wave.h"

using namespace llvm;

namespace rocq::emulator {
namespace {

/// A mnemonic, taken apart into an operation and the form in which it is used.
struct Form {
  Form(StringRef mnemonic);

  std::string operation;
  bool isScalar = false;
  bool isPacked = false;
  /// Whether `op_sel_hi` tells f16 sources from f32 ones.
  bool isMixed = false;
  /// The half that a mixed instruction writes.
  std::optional<unsigned> resultHalf;
  /// Whether the result is also the last source.
  bool accumulates = false;
  bool writesExec = false;
  bool readsHighHalf = false;
  /// Whether a 16-bit result clears the high half, as before there was
  /// `op_sel`.
  bool isLegacy = false;
  uint8_t relativeOperands = 0;

private:
  bool rename(StringRef from, StringRef to) {
    if (!operation.starts_with(from))
      return false;
    operation.replace(0, from.size(), to);
    return true;
  }
};

/// Builds the computations of an instruction, or of one half of a dual one.
class Binder {
public:
  Binder(const Decoding &decoding, Syntax &syntax, unsigned firstOperand)
      : decoding(decoding), syntax(syntax), form(syntax.name),
        first(firstOperand) {}

  /// Leaves everything as it was if there is no such operation.
  bool addComputations(SmallVectorImpl<Computation> &computations);

private:
  void placeOperands();
  void prepareSource(Computation::Source &source, Type type);
  void selectHalves();
  void selectSubDwords();
  void selectMixed();
  void selectDotSigns();
  Computation packedHalf(unsigned half, unsigned selects, unsigned negates);
  void describeResult();

  Operand &operandOf(const Computation::Place &place) {
    return decoding.operand(place.operand);
  }

  const Decoding &decoding;
  Syntax &syntax;
  Form form;
  unsigned first;
  Computation computation;
};

} // namespace

Form::Form(StringRef mnemonic) {
  isScalar = mnemonic.consume_front("v_s_") || mnemonic.consume_front("s_");
  // Scalar integer instructions have rules of their own.
  if (isScalar ? !mnemonic.contains("_f32") && !mnemonic.contains("_f16")
               : !mnemonic.consume_front("v_"))
    return;
  isPacked = mnemonic.consume_front("pk_");
  operation = mnemonic;
  if (operation.ends_with("16"))
    isLegacy = rename("mad_legacy_", "mad_") || rename("fma_legacy_", "fma_") ||
               rename("div_fixup_legacy_", "div_fixup_");
  accumulates = rename("fmac_", "fma_") || rename("mac_", "mad_") ||
                rename("dot2c_", "dot2_") || rename("dot4c_", "dot4_") ||
                rename("dot8c_", "dot8_");
  writesExec = rename("cmpx_", "cmp_");
  readsHighHalf = rename("cvt_hi_", "cvt_");
  for (StringRef withConstant : {"fmaak_", "fmamk_"})
    rename(withConstant, "fma_");
  for (StringRef withConstant : {"madak_", "madmk_"})
    rename(withConstant, "mad_");
  for (StringRef move : {"accvgpr_read_", "accvgpr_write_", "accvgpr_mov_"})
    rename(move, "mov_");
  relativeOperands = rename("movreld_", "mov_")    ? 1
                     : rename("movrels_", "mov_")  ? 2
                     : rename("movrelsd_", "mov_") ? 3
                                                   : 0;
  if (operation == "fma_mixlo_f16" || operation == "fma_mixhi_f16")
    resultHalf = operation == "fma_mixhi_f16";
  if ((isMixed = resultHalf || operation == "fma_mix_f32"))
    operation = "fma_f32";
}

static uint32_t signBitOf(Type type) {
  return bitsOf(type) == 16 ? 0x8000 : 0x80000000;
}

/// Operands are printed as result, flag and sources; implicit ones are added.
void Binder::placeOperands() {
  auto &operands = decoding.instruction.operands;
  const LaneOperation &operation = computation.operation;
  if (operation.result == Type::Mask && operands.size() == first + 2)
    operands.insert(operands.begin() + first,
                    form.isScalar ? Operand::registers(reg::scc) : Operand());
  decoding.instruction.compares = operation.result == Type::Mask;
  unsigned next = first;
  computation.target.operand = next++;
  form.accumulates ? operandOf(computation.target).updated()
                   : operandOf(computation.target).written();
  if (operation.flag) {
    computation.flagOperand = next;
    decoding.operand(next++).written();
  }
  for (auto [index, type] : enumerate(operation.sources)) {
    bool isResult = form.accumulates && index + 1 == operation.sources.size();
    if (type == Type::Mask && next == operands.size())
      decoding.addOperand(decoding.laneMask(reg::vcc));
    computation.sources.emplace_back().operand = isResult ? first : next++;
  }
  if (form.writesExec) {
    computation.execOperand = operands.size();
    decoding.addOperand(decoding.laneMask(reg::exec).updated());
  }
}

void Binder::prepareSource(Computation::Source &source, Type type) {
  Operand &operand = operandOf(source);
  bool isLiteral = operand.kind == Operand::Integer && operand.value > 64 &&
                   isUInt<32>(operand.value);
  if (type == Type::F16 || type == Type::RawF16 || type == Type::F16Pair)
    operand.resolve(half);
  else if (type == Type::BF16 || type == Type::BF16Pair)
    operand.resolve(bfloat);
  else if (type == Type::F64 && isLiteral)
    operand.value <<= 32;
  else if (type == Type::I64 && isLiteral)
    operand.value = int32_t(operand.value);
  else
    operand.resolve(/*wide=*/bitsOf(type) == 64);
  source.shift = operand.shift;
  source.width = std::min<unsigned>(operand.width, bitsOf(type));
  source.signExtends =
      operand.signExtend || (type == Type::I16 && source.width == 16);
  source.clear = operand.absolute ? signBitOf(type) : 0;
  source.flip = operand.negate ? signBitOf(type) : 0;
}

/// `op_sel` lists the sources and then the result.
void Binder::selectHalves() {
  SmallVector<unsigned, 8> halves = syntax.list("op_sel");
  if (form.readsHighHalf)
    halves = {1, 0};
  if (halves.empty())
    return;
  if (halves.pop_back_val() && bitsOf(computation.operation.result) == 16)
    operandOf(computation.target).select(1, 16);
  for (auto [isHigh, source, type] :
       zip(halves, computation.sources, computation.operation.sources))
    if (isHigh && bitsOf(type) == 16)
      operandOf(source).select(1, 16);
}

void Binder::selectSubDwords() {
  operandOf(computation.target).select(syntax.word("dst_sel"));
  static constexpr StringRef keys[] = {"src0_sel", "src1_sel"};
  for (auto [key, source] : zip(keys, computation.sources))
    operandOf(source).select(syntax.word(key));
}

void Binder::selectMixed() {
  unsigned isHigh = syntax.mask("op_sel"), isHalf = syntax.mask("op_sel_hi");
  for (auto [index, source] : enumerate(computation.sources))
    if (hasBit(isHalf, index)) {
      computation.operation.sources[index] = Type::F16;
      operandOf(source).select(hasBit(isHigh, index), 16);
    }
  if (form.resultHalf) {
    computation.operation.result = Type::F16;
    operandOf(computation.target).select(*form.resultHalf, 16);
  }
}

/// Integer products use `neg_lo` to say which sources are signed.
void Binder::selectDotSigns() {
  unsigned low = syntax.mask("neg_lo");
  if (!isFloat(computation.operation.result)) {
    computation.operation.immediate |= low;
    return;
  }
  unsigned high = syntax.mask("neg_hi");
  for (auto [index, source] : enumerate(computation.sources))
    if (index < 2) {
      source.flip ^= hasBit(low, index) << 15 | uint32_t(hasBit(high, index))
                                                    << 31;
    } else {
      source.flip ^= uint32_t(hasBit(low, index)) << 31;
      source.clear |= uint32_t(hasBit(high, index)) << 31;
    }
}

Computation Binder::packedHalf(unsigned half, unsigned selects,
                               unsigned negates) {
  Computation result = computation;
  bool isWide = bitsOf(computation.operation.result) == 32;
  auto select = [&](Computation::Place &place, unsigned index) {
    (isWide ? place.word : place.shift) = isWide ? index : 16 * index;
  };
  for (auto [index, source] : enumerate(result.sources)) {
    select(source, hasBit(selects, index));
    if (hasBit(negates, index))
      source.flip ^= signBitOf(computation.operation.sources[index]);
  }
  select(result.target, half);
  result.preserves = true;
  return result;
}

void Binder::describeResult() {
  Operand &target = operandOf(computation.target);
  unsigned bits = std::min(bitsOf(computation.operation.result), 32u);
  computation.target.shift = target.shift;
  computation.target.width = std::min<unsigned>(target.width, bits);
  if (syntax.encoding == "sdwa") {
    std::optional<StringRef> unused = syntax.word("dst_unused");
    computation.preserves = unused == "UNUSED_PRESERVE";
    computation.target.signExtends = unused == "UNUSED_SEXT";
    if (computation.preserves)
      computation.target.width = target.width;
  } else {
    // On CDNA, only the instructions that have `op_sel` keep the other half.
    computation.preserves =
        bits == 16 && (!decoding.chip.isCdna() ||
                       (syntax.encoding.empty() && !form.isLegacy));
  }
  if (!computation.preserves)
    target.select(0, 32);

  using Forwarding = Instruction::Forwarding;
  Forwarding &forwarding = decoding.instruction.forwarding;
  if (computation.operation.isTranscendental)
    forwarding = Forwarding::Transcendental;
  else if (form.operation.starts_with("dot"))
    forwarding = Forwarding::Dot;
  else if (computation.target.shift && !form.isMixed)
    forwarding = Forwarding::Shifted;
}

bool Binder::addComputations(SmallVectorImpl<Computation> &computations) {
  if (!findOperation(form.operation, /*clamps=*/false))
    return false;
  computation.clamps = syntax.flag("clamp");
  computation.operation = *findOperation(form.operation, computation.clamps);
  computation.isScalar = form.isScalar;
  computation.factor = float(syntax.number("mul").value_or(1)) /
                       syntax.number("div").value_or(1);
  computation.operation.immediate |= syntax.number("bitop3").value_or(0);
  if (computation.clamps && !isFloat(computation.operation.result) &&
      !computation.operation.isExact &&
      computation.operation.result != Type::Mask)
    return false;
  decoding.instruction.relativeOperands = form.relativeOperands;
  bool isPackedMove = form.isPacked && form.operation == "mov_b32";
  placeOperands();

  if (form.isMixed)
    selectMixed();
  else if (syntax.encoding == "sdwa")
    selectSubDwords();
  else if (!form.isPacked)
    selectHalves();
  for (auto [source, type] :
       zip(computation.sources, computation.operation.sources))
    prepareSource(source, type);
  if (form.operation.starts_with("dot"))
    selectDotSigns();
  if (syntax.encoding == "dpp") {
    if (!(computation.shuffle = Shuffle::parse(syntax)))
      return false;
    operandOf(computation.sources[0]).valuWait = crossingWait;
  }
  describeResult();
  if (!form.isPacked) {
    computations.push_back(computation);
    return true;
  }

  unsigned low = syntax.mask("op_sel"), high = syntax.mask("op_sel_hi", 7);
  computations.push_back(packedHalf(0, low, syntax.mask("neg_lo")));
  if (isPackedMove) {
    // Each source supplies one half.
    prepareSource(computation.sources[0] = {{.operand = uint8_t(first + 2)}},
                  Type::U32);
    high = low >> 1;
  }
  computations.push_back(packedHalf(1, high, syntax.mask("neg_hi")));
  return true;
}

static bool bindComputations(const Decoding &decoding,
                             SmallVector<Computation, 2> computations) {
  return decoding.bindPure([computations = std::move(computations)](
                               Wave &wave, const Instruction &self) {
    Computation::Result results[2];
    for (size_t i = 0; i < computations.size(); ++i)
      computations[i].compute(wave, self, results[i]);
    for (size_t i = 0; i < computations.size(); ++i)
      computations[i].commit(wave, self, results[i]);
  });
}

/// The manuals do not say what `neg_lo` and `neg_hi` do to an integer, yet LLVM
/// folds the negation of a float into packed integer instructions.
static bool negatesIntegers(const Computation &computation) {
  Type type = computation.operation.result;
  return (type == Type::I16 || type == Type::U16) &&
         any_of(computation.sources,
                [](const Computation::Source &s) { return s.flip; });
}

static void leaveOpen(Wave &wave, const Instruction &instruction) {
  for (unsigned lane : LanesOf(wave.exec()))
    wave.taint.add(instruction.operands[0].first, lane, ~0u,
                   wave.openQuestion("what negation does to an integer", lane));
}

bool bindVector(const Decoding &decoding) {
  SmallVector<Computation, 2> computations;
  if (!Binder(decoding, decoding.syntax, 0).addComputations(computations))
    return false;
  bool isOpen =
      computations.size() == 2 && any_of(computations, negatesIntegers);
  bindComputations(decoding, std::move(computations));
  return !isOpen || decoding.bind([run = decoding.instruction.run](
                                      Wave &wave, const Instruction &self) {
    run(wave, self);
    leaveOpen(wave, self);
  });
}

bool bindDual(const Decoding &decoding, Syntax &second) {
  SmallVector<Computation, 2> computations;
  if (!Binder(decoding, decoding.syntax, 0).addComputations(computations))
    return false;
  unsigned first = decoding.operandCount();
  decoding.instruction.operands.append(second.operands);
  return Binder(decoding, second, first).addComputations(computations) &&
         bindComputations(decoding, std::move(computations));
}

} // namespace rocq::emulator
