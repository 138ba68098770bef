#include "sdk/api/command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace dsec {

std::string Command::Describe() const {
  if (script) return *script;
  std::vector<std::string> words = argv;
  for (std::string& word : words) {
    if (word.empty() || word.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") != std::string::npos) {
      word = ShellQuote(word);
    }
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string Output::Text() const {
  return omitted == 0 ? head
                      : fmt::format("{}\n[... {} bytes omitted ...]\n{}", head, omitted, tail);
}

std::string ExecResult::Describe() const {
  switch (exit) {
    case Exit::kSignaled:
      return fmt::format("killed by signal {}", code - 128);
    case Exit::kTimedOut:
      return "timed out";
    case Exit::kOutOfMemory:
      return "out of memory";
    case Exit::kNotStarted:
      return "could not start";
    default:
      return fmt::format("exit code {}", code);
  }
}

}  // namespace dsec
