// The instructions that make layers.

#pragma once

#include "envspec/dockerfile/copy.h"
#include "envspec/dockerfile/parser.h"
#include "envspec/workshop.h"

namespace dsec::dockerfile {

// A stage, as far as it has got.
struct StageState {
  BuiltImage built;
  Variables arguments;
  std::vector<std::string> shell = {"/bin/sh", "-c"};

  // The arguments, and over them the image's own variables.
  [[nodiscard]] Variables variables() const {
    return Runtime{.env = arguments}.With(built.image.runtime).env;
  }
  [[nodiscard]] std::string workdir() const { return built.image.runtime.workdir.value_or("/"); }
};

// What a COPY or an ADD reads.
struct CopySource {
  Stack files;
  std::vector<Digest> layers;  // Unless it is the context, whose files speak for themselves.
};

class Steps {
 public:
  Steps(Workshop& workshop, const Dockerfile& file, const Instruction& instruction,
        StageState& stage, Duration timeout)
      : workshop_(workshop),
        file_(file),
        instruction_(instruction),
        stage_(stage),
        timeout_(timeout) {}

  void Run();
  void CopyFrom(const CopySource& source);
  void Workdir();

  [[nodiscard]] std::string Expand(std::string_view word) const;

 private:
  [[nodiscard]] Command CommandToRun() const;
  [[nodiscard]] std::vector<std::string> CachesToMount() const;
  [[nodiscard]] std::string Shown() const;
  Stack Files();
  [[nodiscard]] Copy::Options CopyOptions(const std::string& dest, const Stack& image) const;
  Tree Fetch(const std::string& url);
  void AppendTree(const std::string& recipe, const Tree& tree);
  void Append(const CachedLayer& layer);

  Workshop& workshop_;
  const Dockerfile& file_;
  const Instruction& instruction_;
  StageState& stage_;
  Duration timeout_;
};

}  // namespace dsec::dockerfile
