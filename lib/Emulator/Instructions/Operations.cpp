//===- Operations.cpp - Finds the operation of a mnemonic -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/OperationTable.h"

using namespace llvm;

namespace rocq::emulator {

using namespace operations;

static std::optional<u32> predicateNamed(StringRef name) {
  static constexpr StringRef names[] = {
      "f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
      "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};
  name = name == "ne" ? "lg" : name == "t" ? "tru" : name;
  const StringRef *found = find(names, name);
  return found == std::end(names) ? std::nullopt
                                  : std::optional<u32>(found - names);
}

static const Table *tableFor(StringRef type) {
  static const Table f32 = floatOperations<float>(),
                     f64 = floatOperations<double>();
  static const Table signed32 = integerOperations<i32>(),
                     signed64 = integerOperations<i64>();
  static const Table unsigned64 = integerOperations<u64>();
  static const Table unsigned32 = integerOperations<u32>();
  bool isWide = type.consume_back("64");
  if (!isWide && !type.consume_back("32") && !type.consume_back("16"))
    return nullptr;
  if (type == "f")
    return isWide ? &f64 : &f32;
  if (type == "i")
    return isWide ? &signed64 : &signed32;
  if (type == "u" || type == "b")
    return isWide ? &unsigned64 : &unsigned32;
  return nullptr;
}

static Type narrowed(Type type) {
  return type == F32 ? F16 : type == I32 ? I16 : type == U32 ? U16 : type;
}

std::optional<LaneOperation> findOperation(StringRef name, bool clamps) {
  static const Table named = [] {
    Table table;
    for (auto add : {addIrregularFloats, addIrregularIntegers, addConversions,
                     addProducts})
      add(table);
    return table;
  }();
  if (auto found = named.find(name); found != named.end())
    return found->second;

  auto [stem, type] = name.rsplit('_');
  const Table *table = tableFor(type);
  if (!table)
    return std::nullopt;
  std::optional<u32> predicate;
  if (stem.starts_with("cmp_") &&
      (predicate = predicateNamed(stem.drop_front(4))))
    stem = "cmp";
  auto found = table->find(stem);
  if (found == table->end())
    return std::nullopt;
  LaneOperation operation = found->second;
  StringRef withoutCarry = stem;
  withoutCarry.consume_back("_co");
  if (auto exact = table->find("exact_" + withoutCarry.str());
      clamps && exact != table->end()) {
    operation.kernel = exact->second.kernel;
    operation.isExact = true;
  }
  operation.immediate = predicate.value_or(0);
  operation.seesDenormals = stem == "cmp_class";
  if (type.ends_with("16")) {
    operation.result = narrowed(operation.result);
    for (Type &source : operation.sources)
      source = narrowed(source);
  }
  return operation;
}

} // namespace rocq::emulator
