//===- VerifySchedule.cpp - Proves that a schedule has no race ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Plan/Transforms/Schedule.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"

namespace rocq::plan {
#define GEN_PASS_DEF_VERIFYSCHEDULEPASS
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace rocq::plan

using namespace mlir;
using namespace rocq::plan;

/// Checks that the launches, run one by one, read only what was written for
/// them.
static LogicalResult verifyWorkspaces(ArrayRef<LaunchOp> launches) {
  struct Tenant {
    WorkspaceOp workspace;
    LaunchOp lastUser;
  };
  DenseSet<Value> written;
  DenseMap<Attribute, Tenant> tenants;
  for (LaunchOp launch : launches) {
    for (auto [i, buffer] : llvm::enumerate(launch.getBuffers())) {
      auto workspace = buffer.getDefiningOp<WorkspaceOp>();
      if (!workspace || workspace.getZeroed())
        continue;
      bool isFirstUse = written.insert(buffer).second;
      if (isFirstUse && !launch.getWritten()[i])
        return emitError(launch.getLoc())
               << launch.getKernelAttr() << " reads buffer #" << i
               << " before any launch writes it";
      if (!workspace.getSlotAttr())
        continue;
      Tenant &tenant = tenants[workspace.getSlotAttr()];
      if (tenant.workspace && tenant.workspace != workspace &&
          (!isFirstUse || tenant.lastUser == launch)) {
        InFlightDiagnostic error = emitError(launch.getLoc());
        error << launch.getKernelAttr() << " uses buffer #" << i
              << " while another workspace is in slot "
              << workspace.getSlotAttr().getInt();
        error.attachNote(tenant.workspace.getLoc()) << "the other workspace";
        return error;
      }
      tenant = {workspace, launch};
    }
  }
  return success();
}

static LogicalResult verifyOrder(MutableArrayRef<LaunchOp> launches) {
  Order order(launches);
  for (auto [i, dependences] : llvm::enumerate(findDependences(launches))) {
    for (const Dependence &dependence : dependences) {
      if (order.precedes(dependence.launch, i))
        continue;
      LaunchOp launch = launches[i], other = launches[dependence.launch];
      OperandRange buffers = launch.getBuffers();
      InFlightDiagnostic error = emitError(launch.getLoc());
      error << launch.getKernelAttr() << " on stream " << launch.getStream()
            << " races with " << other.getKernelAttr() << " on stream "
            << other.getStream() << " for buffer #"
            << llvm::find(buffers, dependence.buffer) - buffers.begin();
      error.attachNote(other.getLoc())
          << "waiting for this launch would order them";
      return error;
    }
  }
  return success();
}

namespace {

struct VerifySchedule
    : rocq::plan::impl::VerifySchedulePassBase<VerifySchedule> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      SmallVector<LaunchOp> launches = getLaunches(program);
      if (failed(verifyWorkspaces(launches)) || failed(verifyOrder(launches)))
        signalPassFailure();
    }
  }
};

} // namespace
