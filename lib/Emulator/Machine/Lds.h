//===- Lds.h - A workgroup's local data share -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_LDS_H
#define ROCQ_LIB_EMULATOR_MACHINE_LDS_H

#include "Emulator/Instructions/Atomic.h"
#include "Emulator/Machine/Transfer.h"
#include "Emulator/Machine/Wave.h"

#include <vector>

namespace rocq::emulator {

/// The bytes of LDS, and with checks on, who last wrote and read each.
///
/// An access is named by its wave, its queue and its number in that queue. It
/// is ordered before what another wave does once its own wave has waited for
/// it and both have then passed a barrier.
class Lds {
public:
  Lds(uint32_t size, unsigned waves, bool checks);

  void reset();
  /// Past the end, a read gives undefined bits and a write is a finding.
  void read(Wave &wave, Transfer &transfer);
  void write(Wave &wave, const Transfer &transfer, Queue queue = Queue::Lds);
  /// Leaves the old values in `transfer`.
  void update(Wave &wave, const Atomic &atomic, Transfer &transfer,
              const Transfer &compare);

  /// A wave signals the barrier or ends.
  void arrive(const Wave &wave);
  /// The last wave has arrived.
  void completeBarrier() { published = arrived; }
  /// A wave goes on after the barrier.
  void depart(const Wave &wave) { seen[wave.index] = published; }

private:
  struct Access {
    /// Zero if there has been none.
    uint32_t number = 0;
    uint32_t instruction : 24 = 0;
    /// Twice the wave, plus one for a load straight to LDS.
    uint32_t stream : 7 = 0;
    uint32_t isAtomic : 1 = 0;

    unsigned wave() const { return stream / 2; }
  };

  /// The history of 1 to 16 bytes that have always been accessed together.
  struct Cell {
    Access write;
    /// The last read, and the last by a different wave.
    Access read, otherRead;
    /// Set if `undefined` has bits for these bytes.
    OriginId origin = 0;
  };

  /// How far each stream had got at a barrier.
  struct Progress {
    std::vector<uint32_t> issued, completed;
  };

  template <typename Visitor>
  void forEachCell(uint32_t address, unsigned count, Visitor visit);
  void split(uint32_t line, unsigned cellSize);
  Access beginAccess(const Wave &wave, Queue queue);
  bool isOrdered(const Wave &wave, Access access) const {
    return access.number <= seen[wave.index].completed[access.stream];
  }
  OriginId conflict(Wave &wave, unsigned lane, uint32_t address, Access write);
  void checkRead(Wave &wave, Access access, unsigned lane, Transfer &transfer);
  void checkWrite(Wave &wave, Access access, unsigned lane,
                  const Transfer &transfer);
  void checkOverwrite(Wave &wave, unsigned lane, uint32_t address, Access read);
  /// Reports the others.
  uint64_t lanesInBounds(Wave &wave, const Transfer &transfer);

  const uint32_t size;
  const bool checks;
  std::vector<uint8_t> bytes, undefined;
  /// For each 16-byte line, the size of its cells. The cell at offset `i` of a
  /// line is in `planes[i]`, which exists only once some line needs it.
  std::vector<uint8_t> cellSizes;
  std::array<std::vector<Cell>, 16> planes;
  Progress arrived, published;
  std::vector<Progress> seen;
};

/// The cycles that an access loses to bank conflicts.
unsigned bankConflicts(const Chip &chip, const Transfer &transfer, bool isRead);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_LDS_H
