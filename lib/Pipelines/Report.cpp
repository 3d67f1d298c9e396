//===- Report.cpp - What was chosen, and what it costs --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Report.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::raw_ostream, llvm::SmallVector, llvm::StringRef;
namespace json = llvm::json;

static SmallVector<StringRef> getSortedKeys(const json::Object &object) {
  SmallVector<StringRef> keys(llvm::make_first_range(object));
  llvm::sort(keys);
  return keys;
}

static std::string spell(const json::Value &value) {
  if (std::optional<StringRef> text = value.getAsString())
    return text->str();
  if (!value.getAsInteger() && value.getAsNumber())
    return llvm::formatv("{0:f2}", *value.getAsNumber());
  if (const json::Array *array = value.getAsArray())
    return "[" + llvm::join(llvm::map_to_vector(*array, spell), ", ") + "]";
  if (const json::Object *object = value.getAsObject()) {
    auto spellEntry = [&](StringRef key) {
      return key.str() + " " + spell(*object->get(key));
    };
    return llvm::join(llvm::map_to_vector(getSortedKeys(*object), spellEntry),
                      ", ");
  }
  return llvm::formatv("{0}", value);
}

static void printKernel(raw_ostream &out, json::Object kernel) {
  auto take = [&](StringRef key) {
    std::string text = spell(kernel[key]);
    kernel.erase(key);
    return text;
  };
  out << "\n" << take("name") << "\n";
  const std::pair<StringRef, std::string> resources[] = {
      {"registers", llvm::formatv("{0} vector ({1} of them accumulators), {2} "
                                  "scalar",
                                  take("vgprs"), take("agprs"), take("sgprs"))},
      {"spills", llvm::formatv("{0} vector, {1} scalar, {2} bytes of scratch",
                               take("vgpr_spills"), take("sgpr_spills"),
                               take("scratch_bytes"))},
      {"LDS", take("lds_bytes") + " bytes"},
      {"occupancy",
       llvm::formatv("{0} waves per SIMD, {1} workgroups of {2} threads per "
                     "unit, limited by {3}",
                     take("waves_per_simd"), take("workgroups_per_unit"),
                     take("threads"), take("occupancy_limit"))}};

  auto printLine = [&](StringRef key, StringRef text) {
    out << llvm::formatv("  {0,-21} {1}\n", key, text);
  };
  for (StringRef key : getSortedKeys(kernel)) {
    const json::Array *list = kernel.getArray(key);
    if (!list || list->empty() || list->front().getAsNumber()) {
      printLine(key, spell(kernel[key]));
      continue;
    }
    for (auto [index, item] : llvm::enumerate(*list))
      printLine(index == 0 ? key : "", spell(item));
  }
  for (const auto &[key, text] : resources)
    printLine(key, text);
}

std::string rocq::formatReport(const json::Object &report) {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << "Compiled for " << spell(*report.get("device")) << " ("
      << spell(*report.get("chip"))
      << "). Times are modelled; resources are the machine code's.\n";
  for (const json::Value &kernel : *report.getArray("kernels"))
    printKernel(out, *kernel.getAsObject());
  return text;
}
