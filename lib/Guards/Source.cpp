//===- Source.cpp - What MLIR's parser may be given -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace rocq;

namespace {
/// Measures text token by token, as if its aliases were spelled out.
class Scanner {
public:
  explicit Scanner(StringRef text) : text(text) {}
  Error run();

private:
  struct Measure {
    int depth = 0;
    size_t bytes = 0;
  };
  /// Returns how much deeper than its place the token goes.
  int scan(StringRef token);
  StringRef takeToken();

  StringRef text;
  /// Those that are open.
  std::string brackets;
  /// The parser recurses for each operator of an affine expression, too.
  int operators = 0;
  StringMap<Measure> aliases;
  /// The alias whose definition is being read.
  Measure *defined = nullptr;
};
} // namespace

/// Empty for white space, a comment or a string.
StringRef Scanner::takeToken() {
  size_t length = 0;
  if (isSpace(text.front())) {
    text = text.drop_while(isSpace);
  } else if (text.starts_with("//")) {
    text = text.substr(text.find_first_of("\r\n"));
  } else if (text.consume_front("\"")) {
    while (!text.empty() && !text.consume_front("\""))
      text = text.substr(text.front() == '\\' ? 2 : 1);
  } else if (text.starts_with("->")) {
    length = 2;
  } else {
    // Only a name that starts with a sigil may hold a dash.
    bool isName = StringRef("#!%^").contains(text.front());
    auto continues = [&](char c) {
      return isAlnum(c) || c == '_' || c == '.' || c == '$' ||
             (isName && c == '-');
    };
    length = isName || continues(text.front())
                 ? std::min(text.find_if_not(continues, 1), text.size())
                 : 1;
  }
  StringRef token = text.take_front(length);
  text = text.drop_front(length);
  return token;
}

int Scanner::scan(StringRef token) {
  switch (token.front()) {
  case '(':
  case '[':
  case '{':
  case '<':
    if (token != "<" || !text.starts_with("="))
      brackets += token;
    return 0;
  case '>':
    // In an affine set, it is half of a comparison.
    if (brackets.ends_with('<'))
      brackets.pop_back();
    return 0;
  case ')':
  case ']':
  case '}':
    brackets.resize(StringRef(brackets).rtrim('<').size());
    if (!brackets.empty())
      brackets.pop_back();
    return 0;
  case '%':
  case '@':
    defined = brackets.empty() ? nullptr : defined;
    return 0;
  case ',':
  case '=':
  case ':':
    operators = 0;
    return 0;
  case '#':
  case '!':
    break;
  default:
    if (token == "module")
      defined = nullptr;
    operators +=
        is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token);
    return 0;
  }
  if (brackets.empty() && text.ltrim().starts_with("=")) {
    defined = &aliases[token];
    return 0;
  }
  Measure used = aliases.lookup(token);
  if (defined)
    defined->bytes += used.bytes;
  return used.depth;
}

Error Scanner::run() {
  size_t codeBytes = 0;
  while (!text.empty()) {
    StringRef token = takeToken();
    if (token.empty())
      continue;
    int depth = scan(token);
    depth += static_cast<int>(brackets.size()) + operators;
    if (depth > maxSourceNesting)
      return createStringError(
          "nests brackets, operators or aliases more than %d deep",
          maxSourceNesting);
    codeBytes += token.size();
    if (defined)
      *defined = {std::max(defined->depth, depth),
                  defined->bytes + token.size()};
    if (codeBytes > maxCodeBytes || (defined && defined->bytes > maxCodeBytes))
      return createStringError("has more than %zu bytes outside its strings "
                               "and comments, or in one alias spelled out",
                               maxCodeBytes);
  }
  return Error::success();
}

Error rocq::measureText(StringRef text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return createStringError("is UTF-16; save it as UTF-8");
  return Scanner(text).run();
}

Expected<std::unique_ptr<MemoryBuffer>>
rocq::admitSource(StringRef source, StringRef name,
                  const mlir::DialectRegistry &registry) {
  if (source.size() > maxSourceBytes)
    return createStringError(name + " has more than the limit of " +
                             Twine(maxSourceBytes) + " bytes");
  // Some editors begin a file with a byte order mark.
  source.consume_front("\xEF\xBB\xBF");
  std::unique_ptr<MemoryBuffer> copy =
      MemoryBuffer::getMemBufferCopy(source, name);
  if (Error error = mlir::isBytecode(*copy) ? measureBytecode(*copy, registry)
                                            : measureText(source))
    return createStringError(name + " " + toString(std::move(error)));
  return copy;
}
