#include "runner/agents/samples_agent.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "runner/agents/agent.h"

namespace dsec::runner {
namespace {

class SamplesAgent final : public Agent {
 public:
  explicit SamplesAgent(const Toml& table) {
    traits_.has_fixed_completion = true;
    traits_.samples = SampleFile{.file = RowFile::Of(table.Require("file"))};
    SampleFile& samples = *traits_.samples;
    samples.extractor = CodeExtractor::Of(table, ExtractMode::kRaw);
    samples.file.allows_non_finite = true;
    table.Read("id_field", samples.id_field, &Toml::String);
    table.Read("completion_field", samples.completion_field, &Toml::String);
    table.Read("missing", samples.missing, &Toml::Enum<MissingSamplePolicy>);
  }

  std::string Act(RolloutContext& context) override {
    return traits_.samples.value().extractor.Apply(context.sample());
  }
};

std::unique_ptr<Agent> ParseSamples(const Toml& manifest) {
  return std::make_unique<SamplesAgent>(manifest.Require("agent"));
}

std::string TextOfCompletion(const Json& value, const std::string& field) {
  if (IsNumber(value)) return Dump(value);  // As an answer for the `match` reward may be.
  std::optional<std::string> completion;
  Within(field, [&] { ReadJson(value, completion, UnknownKeyPolicy::kIgnore); });
  return completion.value_or("");
}

}  // namespace

void SampleFile::ForEach(const std::string& tasks_id_field,
                         const std::function<void(const std::string&, std::string)>& visit) const {
  const std::string& id_path = id_field ? *id_field : tasks_id_field;
  const auto visit_completions = [&](const std::string& id, const Json& row) {
    const Json& value = FieldAt(row, completion_field);
    if (value.is_array()) {
      for (const Json& item : value) visit(id, TextOfCompletion(item, completion_field));
    } else {
      visit(id, TextOfCompletion(value, completion_field));
    }
  };
  ForEachRow(file, [&](const Row& row) {
    const Json& fields = row.fields;
    const auto has_id = [&](const Json& each) { return Succeeds([&] { FieldAt(each, id_path); }); };
    if (fields.empty() || !std::ranges::all_of(fields, &Json::is_object) || has_id(fields)) {
      visit_completions(IdAt(fields, id_path), fields);
      return;
    }
    for (const auto& member : fields.items()) {
      const Json& sample = member.value();
      Within(member.key(), [&] {
        visit_completions(has_id(sample) ? IdAt(sample, id_path) : member.key(), sample);
      });
    }
  });
}

AgentKind SamplesAgentKind() {
  return {"samples",
          {"file", "id_field", "completion_field", "missing", "extract", "stop"},
          ParseSamples};
}

}  // namespace dsec::runner
