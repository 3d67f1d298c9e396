//===- BanksTest.cpp - Bank conflicts, lane by lane -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomLayouts.h"

#include "rocq/Layout/Banks.h"

#include <map>
#include <set>

using namespace rocq;
using enum Dim;
using enum LdsAccess;

namespace {
struct Lds {
  Banks banks;
  int lanes;
  /// As AMD lists them: which 16-byte read serves each four lanes.
  std::vector<int> wideReadTurns;
};

const Lds cdna3{
    {32, {1, 2, 20}}, 64, {0, 1, 2, 3, 1, 0, 3, 2, 4, 5, 6, 7, 5, 4, 7, 6}};
const Lds cdna4{
    {64, {1, 2, 12, 20}}, 64, {0, 1, 1, 0, 1, 0, 0, 1, 2, 3, 3, 2, 3, 2, 2, 3}};
const Lds rdna4{{32, {1, 2, 4}}, 32, {0, 0, 1, 1, 2, 2, 3, 3}};
const Lds *const everyLds[] = {&cdna3, &cdna4, &rdna4};

class Swizzles : public RandomLayouts {
protected:
  const Lds &pickLds() { return *everyLds[below(3)]; }

  /// Lanes anywhere in the tile, each with `vector` columns.
  Layout pickAccess(const Lds &lds, int rows, int columns, int vector) {
    Layout layout = Layout::identity(vector, Register, Column);
    for (int lane = 1; lane < lds.lanes; lane *= 2) {
      int first = below(2) ? below(rows * columns) : 1 << below(12);
      layout.append(Lane, {.row = first / columns % rows,
                           .column = first % columns / vector * vector});
    }
    return layout;
  }
};
} // namespace

/// Lists the dwords that each bank must serve in each turn.
static int countByLane(const Lds &lds, const Layout &held, const Layout &stored,
                       int bits, LdsAccess access = Read) {
  Layout addresses = held.then(stored.invert());
  int dwords =
      std::clamp(held.getVectorLength(Register, Column) * bits / 32, 1, 4);
  std::map<std::pair<int, int>, std::set<int>> wanted;
  size_t passes = 0;
  for (int lane = 0; lane < lds.lanes; ++lane) {
    int turn = dwords == 4 && access == Read ? lds.wideReadTurns[lane / 4]
                                             : lane * dwords / lds.banks.count;
    int first = addresses({.lane = lane}).offset * bits / 32;
    for (int dword = first; dword < first + dwords; ++dword) {
      std::set<int> &ofBank = wanted[{turn, dword % lds.banks.count}];
      ofBank.insert(dword);
      passes = std::max(passes, ofBank.size());
    }
  }
  return passes;
}

/// Row-major, with the columns of each row exclusive-or-ed by its bits' masks.
static Layout getSwizzled(int columns, llvm::ArrayRef<int> masks) {
  Layout layout = Layout::identity(columns, Offset, Column);
  for (size_t bit = 0; bit < masks.size(); ++bit)
    layout.append(Offset, {.row = 1 << bit, .column = masks[bit]});
  return layout;
}

static void expectWholeChunks(const Layout &stored, int rows, int columns,
                              int bits) {
  EXPECT_TRUE(stored.isInjective() && stored.isSurjective()) << stored;
  EXPECT_EQ(stored.getExtent(Row), rows);
  EXPECT_EQ(stored.getExtent(Column), columns);
  EXPECT_GE(stored.getVectorLength(Offset, Column) * bits, 128) << stored;
}

TEST_F(Swizzles, TheHeadersExampleHolds) {
  Layout reader =
      Layout::identity(16, Register, Column) * Layout::identity(32, Lane, Row);
  auto countPasses = [&](llvm::ArrayRef<int> masks) {
    return countBankPasses(rdna4.banks,
                           reader.then(getSwizzled(128, masks).invert()), 8);
  };
  EXPECT_EQ(countPasses({0, 0, 0, 0, 0}), 8);
  EXPECT_EQ(countPasses({16, 32, 64, 0, 0}), 1);
}

TEST_F(Swizzles, PassesAreThoseOfTheFullestBank) {
  for (int round = 0; round < rounds; ++round) {
    const Lds &lds = pickLds();
    int bits = 2 * pickSize(4), columns = 128 / bits * pickSize(4);
    Layout held = pickAccess(lds, 8, columns, std::min(pickSize(6), columns));
    Layout stored = getSwizzled(columns, {0, 0, 0});
    for (LdsAccess access : {Read, Write})
      ASSERT_EQ(
          countBankPasses(lds.banks, held.then(stored.invert()), bits, access),
          countByLane(lds, held, stored, bits, access))
          << held << ", " << bits << " bits, " << columns << " columns";
  }
}

TEST_F(Swizzles, NoOtherHasFewerConflictsOrLesserMasks) {
  for (int round = 0; round < rounds / 3; ++round) {
    const Lds &lds = pickLds();
    int bits = 4 * pickSize(3), chunk = 128 / bits, chunks = pickSize(3),
        columns = chunk * chunks;
    Layout reader = pickAccess(lds, 8, columns, chunk / pickSize(2));
    Layout best;
    for (int choice = 0, fewest = 65; choice < chunks * chunks * chunks;
         ++choice) {
      Layout stored = getSwizzled(columns, {choice / chunks / chunks * chunk,
                                            choice / chunks % chunks * chunk,
                                            choice % chunks * chunk});
      int passes =
          countBankPasses(lds.banks, reader.then(stored.invert()), bits);
      if (passes < fewest)
        std::tie(fewest, best) = std::pair(passes, stored);
    }
    ASSERT_EQ(findSwizzle(lds.banks, reader, 8, columns, bits), best) << reader;
  }
}

TEST_F(Swizzles, FragmentsOf16BytesALaneAreReadWithNoConflict) {
  for (const Lds *lds : everyLds)
    for (int side : {16, 32})
      for (int columns = 8 * lds->lanes / side; columns <= 256; columns *= 2) {
        Layout reader = Layout::identity(8, Register, Column) *
                        Layout::identity(side, Lane, Row) *
                        Layout::identity(lds->lanes / side, Lane, Column);
        Layout stored = findSwizzle(lds->banks, reader, 128, columns, 16);
        expectWholeChunks(stored, 128, columns, 16);
        EXPECT_EQ(countByLane(*lds, reader, stored, 16), 1) << stored;
      }
}

TEST_F(Swizzles, WholeChunksAreHandedOverWithNoConflict) {
  for (int round = 0; round < rounds; ++round) {
    const Lds &lds = pickLds();
    int bits = 8 * pickSize(2), chunk = 128 / bits;
    int rows = pickSize(6), columns = chunk * pickSize(6);
    Layout writer = pickAccess(lds, rows, columns, chunk);
    Layout reader =
        pickAccess(lds, rows, columns, std::min(chunk * pickSize(1), columns));
    Layout stored = findSwizzle(lds.banks, writer, reader, rows, columns, bits);
    expectWholeChunks(stored, rows, columns, bits);
    ASSERT_EQ(countByLane(lds, reader, stored, bits), 1) << reader;
    ASSERT_EQ(countByLane(lds, writer, stored, bits, Write), 1) << writer;
  }
}

TEST_F(Swizzles, AReaderOfColumnsGetsWholeChunks) {
  for (int round = 0; round < rounds; ++round) {
    const Lds &lds = pickLds();
    int rows = 8 * pickSize(4), columns = 8 * pickSize(4);
    Layout writer = pickAccess(lds, rows, columns, 8);
    Layout reader = pickAccess(lds, columns, rows, 8).transpose();
    Layout stored = findSwizzle(lds.banks, writer, reader, rows, columns, 16);
    expectWholeChunks(stored.transpose(), columns, rows, 16);
    ASSERT_EQ(countByLane(lds, reader.transpose(), stored.transpose(), 16), 1)
        << reader;
  }
}

TEST_F(Swizzles, NarrowAccessesLeaveChunksWhole) {
  for (int round = 0; round < rounds; ++round) {
    const Lds &lds = pickLds();
    int rows = pickSize(6), columns = 8 * pickSize(5);
    expectWholeChunks(findSwizzle(lds.banks,
                                  pickAccess(lds, rows, columns, pickSize(3)),
                                  pickAccess(lds, rows, columns, pickSize(3)),
                                  rows, columns, 16),
                      rows, columns, 16);
  }
}
