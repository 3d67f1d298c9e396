//===- Clock.cpp - A vector clock -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Clock.h"

#include <algorithm>
#include <array>

namespace rocq::emulator {

static constexpr unsigned nodeAgents = 16, fanOut = 4;

/// It counts the first agents itself, and deals the rest out to its children.
struct Clock::Node {
  std::array<uint32_t, nodeAgents> counts = {};
  std::array<Clock, fanOut> children;

  bool operator==(const Node &) const = default;
};

/// The child that holds a later agent, and the agent's number there.
static std::pair<unsigned, Agent> descend(Agent agent) {
  uint64_t block = agent / nodeAgents - 1;
  return {block % fanOut, block / fanOut * nodeAgents + agent % nodeAgents};
}

uint32_t Clock::operator[](Agent agent) const {
  if (!root)
    return 0;
  if (agent < nodeAgents)
    return root->counts[agent];
  auto [child, number] = descend(agent);
  return root->children[child][number];
}

void Clock::raise(Agent agent, uint32_t count) {
  if (count <= (*this)[agent])
    return;
  Node raised = root ? *root : Node();
  if (agent < nodeAgents) {
    raised.counts[agent] = count;
  } else {
    auto [child, number] = descend(agent);
    raised.children[child].raise(number, count);
  }
  root = std::make_shared<Node>(std::move(raised));
}

void Clock::join(const Clock &other) {
  if (!other.root || root == other.root)
    return;
  if (!root) {
    root = other.root;
    return;
  }
  Node joined = *root;
  for (unsigned i = 0; i < nodeAgents; ++i)
    joined.counts[i] = std::max(joined.counts[i], other.root->counts[i]);
  for (unsigned i = 0; i < fanOut; ++i)
    joined.children[i].join(other.root->children[i]);
  if (joined == *other.root)
    root = other.root;
  else if (joined != *root)
    root = std::make_shared<Node>(std::move(joined));
}

} // namespace rocq::emulator
