//===- Target.cpp - Bindings of the planner and the cost model ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "rocq/Planning/CostModel.h"
#include "rocq/Planning/LoopShape.h"

#include <pybind11/stl.h>

namespace py = pybind11;
using namespace py::literals;
using namespace rocq;
using python::unwrap;

using Terms = std::array<double, 4>;

static Route findRoute(const Target &target, const std::string &lhs,
                       const std::string &rhs, bool isSparse, int64_t depth) {
  return unwrap(planRoute(target.chip, unwrap(Format::parse(lhs)),
                          unwrap(Format::parse(rhs)), isSparse, depth));
}

static py::dict estimate(int64_t m, int64_t n, int64_t k,
                         const std::string &lhs, const std::string &rhs,
                         const std::string &targetName, bool isSparse,
                         std::optional<std::pair<int64_t, int64_t>> tile,
                         std::optional<Terms> weights) {
  const Target &target = *unwrap(findTarget(targetName));
  Route route = findRoute(target, lhs, rhs, isSparse, k);
  Problem problem{m, n, k};
  Tiling tiling = tile ? getPlainTiling(route, tile->first, tile->second)
                       : rankTilings(target, route, problem).front().tiling;
  tiling.band = chooseBand(target, StepCost(target.chip, route, tiling, 1),
                           problem, tiling);
  Estimate result = estimateMatmul(target, route, problem, tiling,
                                   weights ? std::bit_cast<CostTerms>(*weights)
                                           : getFittedWeights());
  return py::dict("microseconds"_a = result.microseconds,
                  "instruction"_a = route.getMnemonic(),
                  "tiling"_a = tiling.str(), "workgroups"_a = result.workgroups,
                  "registers"_a = result.footprint.registers,
                  "lds_bytes"_a = result.footprint.ldsBytes,
                  "waves_per_simd"_a = result.occupancy.wavesPerSimd,
                  "occupancy_limit"_a = result.occupancy.limit.str(),
                  "calibrated"_a = target.device.isCalibrated,
                  "terms"_a = std::bit_cast<Terms>(result.terms));
}

/// Every tiling that is tried, the chosen one first, with its microseconds.
static std::vector<std::pair<std::string, double>>
rank(int64_t m, int64_t n, int64_t k, const std::string &lhs,
     const std::string &rhs, const std::string &targetName) {
  const Target &target = *unwrap(findTarget(targetName));
  std::vector<std::pair<std::string, double>> ranking;
  for (const Estimate &each :
       rankTilings(target, findRoute(target, lhs, rhs, /*isSparse=*/false, k),
                   {m, n, k}))
    ranking.emplace_back(each.tiling.str(), each.microseconds);
  return ranking;
}

static py::dict describe(const OperandRoute &operand) {
  return py::dict("type"_a = getName(operand.type).str(),
                  "recipe"_a = getName(operand.recipe).str(),
                  "scaling"_a = getName(operand.scaling).str(),
                  "native"_a = operand.isNative());
}

static py::dict describeRoute(const std::string &lhs, const std::string &rhs,
                              const std::string &target, bool isSparse) {
  Route route =
      findRoute(*unwrap(findTarget(target)), lhs, rhs, isSparse, /*depth=*/1);
  return py::dict("instruction"_a = route.getMnemonic(),
                  "lhs"_a = describe(route.lhs), "rhs"_a = describe(route.rhs));
}

/// The fields are the tiling's m, n, k, wavesM, wavesN and stages.
static py::dict describeStep(const std::string &lhs, const std::string &rhs,
                             const std::string &targetName, bool isSparse,
                             const std::array<int64_t, 6> &fields) {
  const Target &target = *unwrap(findTarget(targetName));
  auto [m, n, k, wavesM, wavesN, stages] = fields;
  Tiling tiling{m, n, k, wavesM, wavesN, stages};
  Route route = findRoute(target, lhs, rhs, isSparse, k);
  if (llvm::Error error = checkTiling(target.chip, route, tiling, {m, n, k}))
    throw py::value_error(toString(std::move(error)));

  LoopShape loop(target.chip, route, tiling, /*matmuls=*/1);
  py::list activities;
  for (const Activity &each : loop.activities)
    activities.append(
        py::dict("kind"_a = getName(each.kind).str(),
                 "instructions"_a = each.instructions, "waits"_a = each.waits,
                 "registers"_a = each.registers, "lead"_a = each.lead));
  return py::dict("activities"_a = activities,
                  "unrolled_steps"_a = loop.schedule.unrolledSteps,
                  "lds_bytes"_a = loop.ldsBytes);
}

/// The row and the column in each register of each lane.
static py::list tabulate(const Layout &layout) {
  py::list lanes;
  for (int lane = 0; lane < layout.getSize(Dim::Lane); ++lane) {
    py::list registers;
    for (int reg = 0; reg < layout.getSize(Dim::Register); ++reg) {
      Point element = layout({.reg = reg, .lane = lane});
      registers.append(py::make_tuple(element.row, element.column));
    }
    lanes.append(registers);
  }
  return lanes;
}

static py::tuple getLayouts(const std::string &mnemonic, const std::string &a,
                            const std::string &b) {
  const MatrixInstruction *row = findInstruction(mnemonic);
  std::optional<MatrixType> aType = findMatrixType(a),
                            bType = findMatrixType(b);
  if (!row || !aType || !bType)
    throw py::value_error("no " + mnemonic + " takes " + a + " and " + b);
  return py::make_tuple(tabulate(row->getA(*aType)),
                        tabulate(row->getB(*bType)), tabulate(row->getC()));
}

/// Each instruction once for each pair of types that it takes.
static py::list describeInstructions(const std::string &target) {
  py::list instructions;
  for (const auto *row : getInstructions(unwrap(findTarget(target))->chip))
    for (MatrixType a : row->getTypes())
      for (MatrixType b : row->getTypes())
        if (!row->isDensified())
          instructions.append(py::dict(
              "name"_a = row->getName(a, b),
              "mnemonic"_a = row->getMnemonic(a, b), "a"_a = getName(a).str(),
              "b"_a = getName(b).str(),
              "shape"_a = py::make_tuple(row->m, row->n, row->k),
              "sparse"_a = row->isSparse(), "cycles"_a = row->getCycles(a, b)));
  return instructions;
}

static py::list describeDevices() {
  py::list devices;
  for (const Target &target : getTargets()) {
    const Device &device = target.device;
    devices.append(py::dict(
        "name"_a = device.name.str(), "chip"_a = target.chip.name.str(),
        "compute_units"_a = device.computeUnits, "xcds"_a = device.xcds,
        "gigahertz"_a = device.gigahertz,
        "terabytes_per_second"_a = device.terabytesPerSecond,
        "calibrated"_a = device.isCalibrated));
  }
  return devices;
}

void rocq::python::bindTarget(py::module_ module) {
  module.def("estimate", &estimate, "m"_a, "n"_a, "k"_a, "lhs"_a, "rhs"_a,
             "target"_a, "sparse"_a, "tile"_a, "weights"_a = py::none());
  module.def("rank", &::rank, "m"_a, "n"_a, "k"_a, "lhs"_a, "rhs"_a,
             "target"_a);
  module.def("route", &describeRoute, "lhs"_a, "rhs"_a, "target"_a, "sparse"_a);
  module.def("step", &describeStep, "lhs"_a, "rhs"_a, "target"_a, "sparse"_a,
             "tiling"_a);
  module.def("instructions", &describeInstructions, "target"_a);
  module.def("layouts", &getLayouts, "mnemonic"_a, "a"_a, "b"_a);
  module.def("devices", &describeDevices);
}
