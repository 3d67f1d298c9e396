//===- Plan.h - How to run a code object ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The launch plan, as stored in an HSACO. docs/plan.md describes its JSON.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CODEOBJECT_PLAN_H
#define ROCQ_CODEOBJECT_PLAN_H

#include "rocq/CodeObject/CodeObject.h"
#include "rocq/CodeObject/Size.h"

#include <array>
#include <string>

namespace rocq {

struct Plan {
  static constexpr llvm::StringLiteral sectionName = ".rocq.plan";
  /// What the compiler writes. Every earlier version is read too.
  static constexpr int64_t version = 3;
  static constexpr unsigned maxStreams = 64;
  static constexpr double maxStaggerMicroseconds = 1000;
  /// Limits on the JSON text.
  static constexpr size_t maxBytes = size_t(256) << 20;
  static constexpr unsigned maxNesting = 128;

  /// A dense, row-major array.
  struct Part {
    /// Such as "data", "scales" or "zero_points"; docs/formats.md lists them.
    std::string name;
    /// As MLIR spells it, such as "bf16".
    std::string dtype;
    std::vector<Size> shape;
    /// In elements, from one entry of the first axis to the next. 0 is dense.
    int64_t stride = 0;

    /// The size of one element, or 0 for an unknown dtype.
    int64_t elementBytes() const;
    Size bytes() const;
  };

  struct Tensor {
    std::vector<Size> shape;
    /// Empty for a plain tensor, whose one part has its shape.
    std::string format;
    /// Whether it is stored 2:4.
    bool sparse = false;
    bool weight = false;
    /// Of a result: the argument whose memory it is.
    std::optional<uint32_t> tied;
    /// Of an empty argument whose sizes are the bits of a number: its type.
    std::string scalar;
    std::vector<Part> parts;

    /// For `Format::parse`: the format, or a plain tensor's element type.
    llvm::StringRef formatOrDtype() const {
      return format.empty() ? parts.front().dtype : format;
    }
  };

  struct Buffer {
    enum class Kind : uint8_t {
      Argument,
      Result,
      Constant,
      Workspace,
      Prepared,
      Peer
    };

    Kind kind = Kind::Workspace;
    /// Of an argument or a result: which tensor, and which of its parts. Of
    /// peer memory: how many ranks after this one its owner comes. With a
    /// `packing`: which argument, and which of its packed arrays.
    uint32_t index = 0;
    uint32_t part = 0;
    /// Of a workspace or a prepared buffer.
    Size bytes;
    /// Of a workspace: whether it holds zeros between calls.
    bool zeroed = false;
    /// Of a constant.
    std::string data;
    /// Of a prepared buffer that is an argument, packed: `Packing::getKey`.
    std::string packing;
  };

  /// What an op needs of the arguments' shapes. The symbols of its sizes are
  /// its own: they number its `dimensions`.
  struct Requirement {
    enum class Relation : uint8_t { Equal, AtMost, AtLeast, MultipleOf };
    static constexpr std::array<llvm::StringLiteral, 4> relationNames = {
        "equal", "at_most", "at_least", "multiple_of"};

    struct Dimension {
      uint32_t argument = 0;
      uint32_t axis = 0;
    };

    /// For people: the op's location, and what it needs.
    std::string rule;
    std::vector<Dimension> dimensions;
    Size size;
    Relation relation = Relation::Equal;
    Size bound;
    /// If one of these is 0, the op touches nothing and so needs nothing.
    std::vector<Size> unlessEmpty;
  };

  /// What an op needs of a buffer's contents.
  struct Check {
    enum class Kind : uint8_t {
      /// A byte for each column, of which two in four may be other than zero.
      Mask,
      /// Ascending 2:4 indices.
      Indices,
      /// The data of a dense argument, of whose groups `share` comply with 2:4.
      Compliance,
      /// i32 counts, none negative, whose sum is at most `bound`.
      Counts,
      /// Signed integers from 0 to below `bound`.
      Gather,
      /// An i32 that kernels set when they meet wrong data.
      Flag
    };

    Kind kind = Kind::Mask;
    uint32_t buffer = 0;
    /// The elements in each row of the tensor.
    Size columns;
    Size bound;
    /// Of a gather's integers.
    uint32_t bits = 0;
    double share = 1;
    /// For people: the op and its location. It may be empty.
    std::string origin;
  };

  /// A pointer that a kernel takes, and how it may use it.
  struct Access {
    uint32_t buffer = 0;
    bool written = false;
    /// How much of the buffer, from its start.
    Size bytes;
  };

  /// Holds where min <= size <= max.
  struct Range {
    Size size;
    int64_t min = 0;
    int64_t max = 0;
  };

  struct Launch {
    std::string kernel;
    std::vector<Access> pointers;
    /// The i32 values that follow the pointers.
    std::vector<Size> scalars;
    std::array<Size, 3> grid;
    std::array<uint32_t, 3> block = {1, 1, 1};
    std::optional<Range> when;
    uint32_t stream = 0;
    /// Positions of earlier launches.
    std::vector<uint32_t> waits;
    /// From the cost model.
    double microseconds = 0;
    int64_t wavefronts = 0;
    double fill = 1;
    /// From the start of the call. A variant that the model skips has none.
    std::optional<double> start;
    /// What the compiler chose. The runtime does not read it.
    llvm::json::Object report;
  };

  int64_t storedVersion = version;
  std::string name;
  /// The device that the compiler modelled.
  std::string target;
  std::vector<Tensor> arguments;
  std::vector<Tensor> results;
  std::vector<Buffer> buffers;
  std::vector<Requirement> requirements;
  std::vector<Check> checks;
  /// Run in order, once for each set of weights.
  std::vector<Launch> preparations;
  std::vector<Launch> launches;
  /// The least time between issuing launches to different streams.
  double staggerMicroseconds = 0;

  /// Parses and verifies a plan.
  static llvm::Expected<Plan> parse(llvm::StringRef text);
  /// The plan inside `object`, verified against its kernels too.
  static llvm::Expected<Plan> read(const CodeObject &object);
  /// The JSON. Equal plans give equal text.
  std::string str() const;

  /// The modelled schedule, for Perfetto or chrome://tracing.
  std::string chromeTrace() const;
  /// The launches and what orders them, for Graphviz.
  std::string graphviz() const;

  /// Checks all that depends neither on the kernels nor on the symbols' values.
  llvm::Error verify() const;
  /// Checks that each launch suits the kernel that it names.
  llvm::Error verifyKernels(const CodeObject &object) const;

  /// The devices that run the plan together: 1 unless it has collectives.
  unsigned ranks() const;
  /// Whether a result is tied to this argument, which launches may then write.
  bool isTied(size_t argument) const;
  /// Whether the shapes of the weights define all symbols of `size`.
  bool followsFromWeights(const Size &size) const;
  Size bytesOf(const Buffer &buffer) const;
  /// Such as "argument 1 scales" or "workspace 4".
  std::string nameOf(uint32_t buffer) const;
};

} // namespace rocq

#endif // ROCQ_CODEOBJECT_PLAN_H
