//===- LayoutTest.cpp - The laws of layouts, place by place ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomLayouts.h"

#include <map>
#include <set>

using namespace rocq;
using enum Dim;
using Layouts = RandomLayouts;

static Layout getAccumulators() {
  return Layout::identity(4, Register, Column) *
         Layout::identity(16, Lane, Row) * Layout::identity(4, Lane, Column);
}

TEST_F(Layouts, TheHeadersExampleHolds) {
  EXPECT_EQ(getAccumulators()({.reg = 2, .lane = 17}),
            (Point{.row = 1, .column = 6}));
}

TEST_F(Layouts, PrintTheirBases) {
  Layout layout =
      Layout::identity(2, Register, Column) * Layout::zeros(2, Wave);
  layout.append(Wave, {.row = 2, .column = 8});
  EXPECT_EQ(layout.str(), "register: [column 1], wave: [0, row 2 ^ column 8]");
}

TEST_F(Layouts, AreLinear) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld();
    std::vector<Point> places = getPlaces(layout);
    Point p = places[below(places.size())], q = places[below(places.size())];
    ASSERT_EQ(layout(p ^ q), layout(p) ^ layout(q)) << layout;
  }
}

TEST_F(Layouts, CompositionAppliesOneAfterTheOtherAndIsAssociative) {
  for (int round = 0; round < rounds; ++round) {
    Layout a = pickHeld(), b = pickLayout({Row, Column}, {Offset, Wave}),
           c = pickLayout({Offset, Wave}, {Register, Lane});
    Layout composed = a.then(b);
    for (Point place : getPlaces(a))
      ASSERT_EQ(composed(place), b(a(place))) << a << " then " << b;
    ASSERT_EQ(composed.then(c), a.then(b.then(c)));
  }
}

TEST_F(Layouts, AProductPutsInnerTilesSideBySideAndIsAssociative) {
  for (int round = 0; round < rounds; ++round) {
    Layout inner = pickHeld(), outer = pickHeld(), product = inner * outer;
    std::vector<Point> repeats = getPlaces(outer);
    Point repeat = repeats[below(repeats.size())], first = repeat,
          corner = outer(repeat);
    for (Dim dim : allDims) {
      first[dim] *= inner.getSize(dim);
      corner[dim] *= inner.getExtent(dim);
    }
    for (Point place : getPlaces(inner))
      ASSERT_EQ(product(first + place), corner + inner(place)) << product;

    Layout third = pickHeld();
    ASSERT_EQ(product * third, inner * (outer * third));
    ASSERT_EQ(Layout() * inner * Layout(), inner);
  }
}

TEST_F(Layouts, KnowWhatTheyCover) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld();
    std::vector<Point> places = getPlaces(layout);
    std::set<Point> elements;
    int rows = 1, columns = 1;
    for (Point place : places) {
      Point element = layout(place);
      elements.insert(element);
      rows = std::max<int>(rows, std::bit_ceil(element.row + 1u));
      columns = std::max<int>(columns, std::bit_ceil(element.column + 1u));
    }
    ASSERT_EQ(layout.getExtent(Row), rows) << layout;
    ASSERT_EQ(layout.getExtent(Column), columns) << layout;
    ASSERT_EQ(layout.isSurjective(), int(elements.size()) == rows * columns);
    ASSERT_EQ(layout.isInjective(), elements.size() == places.size());
    for (int lane = 1; lane < layout.getSize(Lane); lane *= 2)
      ASSERT_EQ(bool(layout.getReplicatedMask(Lane) & lane),
                layout({.lane = lane}).isZero());
  }
}

TEST_F(Layouts, TheInverseGivesEachElementsFirstPlace) {
  for (int found = 0; found < rounds;) {
    Layout layout = pickHeld();
    if (!layout.isSurjective())
      continue;
    ++found;
    std::map<Point, Point> firstPlaces;
    for (Point place : getPlaces(layout))
      firstPlaces.try_emplace(layout(place), place);
    Layout inverse = layout.invert();
    ASSERT_EQ(getPlaces(inverse).size(), firstPlaces.size()) << layout;
    for (auto [element, place] : firstPlaces)
      ASSERT_EQ(inverse(element), place) << layout;
    if (layout.isInjective())
      ASSERT_EQ(inverse.invert(), layout);
    ASSERT_EQ(inverse.transpose().then(layout.transpose()),
              inverse.then(layout).transpose());
  }
}

TEST_F(Layouts, TransposingSwapsRowsAndColumns) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld(), transposed = layout.transpose();
    for (Point place : getPlaces(layout))
      ASSERT_EQ(transposed(place), (Point{.row = layout(place).column,
                                          .column = layout(place).row}));
    ASSERT_EQ(hash_value(transposed.transpose()), hash_value(layout));
  }
}

TEST_F(Layouts, DividingLeavesEachLaneTheScalesOfItsElements) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld();
    int factor = pickSize(3);
    Layout quotient = layout.divide(Column, factor);
    std::set<Point> needed, held;
    for (Point place : getPlaces(layout))
      needed.insert({.lane = place.lane,
                     .wave = place.wave,
                     .row = layout(place).row,
                     .column = layout(place).column / factor});
    for (Point place : getPlaces(quotient))
      held.insert(quotient(place) +
                  Point{.lane = place.lane, .wave = place.wave});
    ASSERT_EQ(held, needed) << layout << " by " << factor;
  }
}

TEST_F(Layouts, DividingUndoesAProductWithAVector) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld();
    int length = pickSize(3);
    Layout vector = Layout::identity(length, Register, Column);
    ASSERT_EQ((vector * layout).divide(Column, length), layout);
  }
}

TEST_F(Layouts, LimitingUndoesARepetitionInRegisters) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = pickHeld();
    Layout repeats = Layout::identity(pickSize(3), Register, Row);
    ASSERT_EQ((layout * repeats).limit(Row, layout.getExtent(Row)), layout);
  }
}

TEST_F(Layouts, TheVectorIsTheLongestThatIsAlwaysWholeAndAligned) {
  for (int round = 0; round < rounds; ++round) {
    Layout layout = Layout::identity(pickSize(3), Register, Column);
    if (below(2))
      layout = layout * pickHeld();
    if (below(2))
      layout.append(Lane, {.row = below(2), .column = below(16)});
    auto isVector = [&](int length) {
      return length <= layout.getSize(Register) &&
             std::ranges::all_of(getPlaces(layout), [&](Point place) {
               int index = place.reg % length;
               Point first = layout(place ^ Point{.reg = index});
               return first.column % length == 0 &&
                      layout(place) == first + Point{.column = index};
             });
    };
    int length = layout.getVectorLength(Register, Column);
    ASSERT_TRUE(isVector(length) && !isVector(2 * length)) << layout;
  }
}
