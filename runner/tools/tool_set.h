// The tools that a manifest asks for, and those tools as one rollout has them. The `chat` agent and
// trainer sessions call them, and transcripts are read with them. docs/tools.md describes the keys.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/tools/custom_tool.h"
#include "runner/tools/mcp_server.h"

namespace dsec::runner {

struct ToolSettings {
  bool bash = true;
  bool files = false;
  bool screen = false;
  // The model writes its commands in code blocks, and is offered no tools.
  bool fenced = false;
  std::vector<CustomTool> custom;
  std::vector<McpServer> mcp_servers;
  Bytes max_output;

  // Reads `tools`, `tool` and `mcp` from the [agent] table.
  static ToolSettings Of(const Toml& table);

  // These settings and a task's MCP servers, unless the model cannot call tools.
  [[nodiscard]] ToolSettings With(const std::vector<TaskMcpServer>& servers) const;

  [[nodiscard]] bool has_templates() const { return !custom.empty() || !mcp_servers.empty(); }
  [[nodiscard]] bool empty() const { return !bash && !files && !screen && !has_templates(); }
  // Renders every template, so that a bad field is found before anything runs.
  void Check(const TemplateBindings& bindings) const;
};

class ToolSet {
 public:
  // It starts with every tool but those of MCP servers. `settings` must outlive it.
  explicit ToolSet(const ToolSettings& settings);

  // Call it before the first step. It checks that the tools can work, adds those of the MCP
  // servers, and returns the first screenshot, if any. Its commands belong to step 0. The agent has
  // not yet acted, so a failure throws UnscorableError.
  std::vector<ModelInputPicture> SetUp(const ToolContext& context);

  // A JSON list in the form of OpenAI's `tools`, or an empty string if there are no tools.
  [[nodiscard]] std::string Definitions() const;
  // A wrong call gets a result that explains the mistake. Returns nothing if the rollout has ended.
  [[nodiscard]] std::optional<ToolResult> Call(const ToolCall& call,
                                               const ToolContext& context) const;

 private:
  void Add(std::vector<Tool> tools);
  void RequirePrograms(const ToolContext& context) const;
  [[nodiscard]] ToolResult UnknownToolFailure(const std::string& name) const;

  const ToolSettings& settings_;
  std::vector<Tool> tools_;
};

// A set that has only `bash`.
const ToolSet& BashOnlyToolSet();

}  // namespace dsec::runner
