#include "runner/report/html_report.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include "runner/database/results/timeline.h"
#include "runner/database/results/transcript.h"
#include "runner/report/breakdown.h"
#include "runner/report/page.h"

namespace dsec::runner {
namespace {

constexpr Bytes kAllTranscripts = MiB(256);  // Before compression.
constexpr Bytes kLargestTranscript = MiB(4);
constexpr Bytes kLongestText = KiB(128);
constexpr size_t kShortestText = 200;
constexpr Bytes kBundleSize = KiB(512);

// Keeps both ends. A character that is cut in two shows as U+FFFD.
void CutMiddle(std::string& text, size_t most) {
  if (text.size() <= most + 64) return;
  const size_t cut = text.size() - most;
  text.replace(most / 2, cut, fmt::format("\n[... {} bytes left out of this report ...]\n", cut));
}

// Keeps the newest images that fit in `share`, and returns how much of it they take.
size_t KeepNewestImages(Transcript& transcript, size_t share) {
  size_t used = 0;
  const auto keep = [&](std::vector<ModelInputPicture>& images) {
    for (ModelInputPicture& image : images) {
      const size_t size = image.bytes.size() / 3 * 4;  // In base64.
      if (used + size > share) image.bytes.clear();
      if (!image.bytes.empty()) used += size;
    }
  };
  for (TranscriptStep& step : std::views::reverse(transcript.steps)) {
    for (TranscriptCommand& command : step.commands) keep(command.images);
  }
  keep(transcript.prompt_images);
  return used;
}

// Drops what the page does not show, and cuts the longest texts until all fit in `share`.
void Abridge(Transcript& transcript, size_t share) {
  share -= KeepNewestImages(transcript, share / 4 * 3);
  std::vector<std::string*> texts = {&transcript.prompt, &transcript.completion, &transcript.patch,
                                     &transcript.verifier_out, &transcript.verifier_err};
  for (TranscriptStep& step : transcript.steps) {
    for (TranscriptCommand& command : step.commands) {
      texts.insert(texts.end(), {&command.command, &command.out, &command.err});
    }
    std::erase_if(step.inputs,
                  [](const ProgramMessageToModel& input) { return input.role == "system"; });
    for (ProgramMessageToModel& input : step.inputs) texts.push_back(&input.text);
    for (ProgramToolResult& result : step.tool_results) texts.push_back(&result.text);
    if (!step.reply) continue;
    ModelReply& reply = *step.reply;
    reply.completion_token_ids.reset();
    reply.logprobs.reset();
    reply.trainer.reset();
    reply.request.reset();
    if (reply.content) texts.push_back(&*reply.content);
    if (reply.reasoning) texts.push_back(&*reply.reasoning);
    for (ToolCall& call : reply.tool_calls) texts.push_back(&call.arguments);
  }
  size_t most = kLongestText.count;
  const auto add = [&](size_t sum, const std::string* text) {
    return sum + std::min(text->size(), most);
  };
  while (most > kShortestText && std::accumulate(texts.begin(), texts.end(), 0UL, add) > share) {
    most -= most / 4;
  }
  for (std::string* text : texts) CutMiddle(*text, most);
}

// Compresses in the zlib format, which browsers call "deflate".
std::string Deflate(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK) {
    throw Error(Code::kInternal, "cannot compress the report");
  }
  packed.resize(size);
  return packed;
}

// Returns the hash by which a Content Security Policy allows an inline script or style.
std::string PolicySource(std::string_view text) {
  const std::string hex = HexOf(DigestOf(text));
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return fmt::format("'sha256-{}'", EncodeBase64(bytes));
}

// Returns the HTML before the {{data}} placeholder and the HTML after it.
std::pair<std::string, std::string> PageFrame() {
  const std::string policy = fmt::format(
      "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {}; "
      "script-src {}",
      PolicySource(PageStyle()), PolicySource(PageScript()));
  constexpr std::string_view kData = "{{data}}";
  const size_t data = PageHtml().find(kData);
  return {
      Replace(Replace(PageHtml().substr(0, data), "{{policy}}", policy), "{{style}}", PageStyle()),
      Replace(PageHtml().substr(data + kData.size()), "{{script}}", PageScript())};
}

class ReportWriter {
 public:
  ReportWriter(JobDatabase& jobs, const Job& job,
               const std::function<void(std::string_view)>& write)
      : database_(jobs.database()), job_(job), summary_(Summarize(jobs, job)), write_(write) {}

  void Write(const std::vector<TaskBreakdownGroup>& groups) {
    const Manifest manifest = ParseManifest(job_.manifest);
    const size_t share = std::min<size_t>(
        kLargestTranscript.count, kAllTranscripts.count / std::max<int64_t>(summary_.rollouts, 1));
    const auto [opening, closing] = PageFrame();
    write_(opening);
    ForEachTranscript(database_, job_, manifest, PromptTokenIdInclusion::kLeaveOut,
                      [&](Transcript& transcript) {
                        AddRow(transcript.result);
                        Abridge(transcript, share);
                        AddToBundle(transcript);
                      });
    WriteBundle();
    // With '<' escaped, the JSON cannot end the script element or open a comment.
    write_(fmt::format(R"(<script type="application/json" id="index">{}</script>)",
                       Replace(Index(manifest, groups), "<", "\\u003c")));
    write_(closing);
  }

 private:
  void AddRow(const RolloutResult& result) {
    Json row = {{"number", result.number}, {"bundle", bundles_}};
    const auto put = [&](const char* key, const auto& value) { WriteJson(row[key], value); };
    put("task", result.task);
    put("sample", result.sample);
    put("status", result.status);
    put("reward", result.reward);
    put("steps", result.steps);
    put("seconds", result.seconds);
    put("ending", result.ending);
    put("node", result.node);
    put("note", result.error.value_or(result.detail).substr(0, kShortestText));
    row["findings"] = Json::array();
    for (const Finding& finding : result.findings) {
      row["findings"].push_back({{"rule", finding.rule},
                                 {"severity", NameOf(finding.severity)},
                                 {"evidence", finding.evidence.substr(0, kShortestText)}});
    }
    row["spans"] = SpansOf(result.number);
    rows_ += (rows_.empty() ? "" : ",\n") + Dump(row);
  }

  // Returns four numbers for each span: activity, node, start and length. Times are in
  // milliseconds, and the start is counted from the job's creation.
  std::vector<int64_t> SpansOf(int64_t rollout) {
    const auto clock = [&](double time) { return std::llround(1e3 * (time - job_.created)); };
    std::vector<int64_t> numbers;
    for (const RolloutTimelineSpan& span : ReadSpans(database_, job_, rollout)) {
      const auto node = std::ranges::find(nodes_, span.node) - nodes_.begin();
      if (node == std::ssize(nodes_)) nodes_.push_back(span.node);
      numbers.insert(numbers.end(), {static_cast<int64_t>(span.activity), node, clock(span.start),
                                     clock(span.end) - clock(span.start)});
    }
    return numbers;
  }

  void AddToBundle(const Transcript& transcript) {
    bundle_ += (bundle_.empty() ? "" : ",") + ToJson(transcript);
    if (bundle_.size() >= kBundleSize.count) WriteBundle();
  }

  void WriteBundle() {
    if (bundle_.empty()) return;
    write_(fmt::format("<script type=\"text/plain\" id=\"bundle-{}\">{}</script>\n", bundles_++,
                       EncodeBase64(Deflate("[" + std::exchange(bundle_, {}) + "]"))));
  }

  std::string Index(const Manifest& manifest, const std::vector<TaskBreakdownGroup>& groups) {
    const Toml agent = manifest.document.Require("agent");
    Json head = {{"version", DSEC_VERSION}, {"agent", agent.Require("kind").String()}};
    WriteJson(head["summary"], summary_);
    WriteJson(head["nodes"], nodes_);
    WriteJson(head["groups"], groups);
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const int64_t task : groups[i].members) {
        head["groups"][i]["members"].push_back(TaskTable(database_, job_).Ids(task, 1).at(0));
      }
    }
    return fmt::format("{{\"rollouts\":[{}],{}", rows_, Dump(head).substr(1));
  }

  Database& database_;
  const Job& job_;
  JobSummary summary_;
  const std::function<void(std::string_view)>& write_;
  std::string rows_;
  std::vector<std::optional<std::string>> nodes_;
  std::string bundle_;
  int bundles_ = 0;
};

}  // namespace

void WriteHtmlReport(JobDatabase& jobs, const Job& job, std::vector<std::string> fields,
                     const std::function<void(std::string_view)>& write) {
  std::ranges::move(CategoryFields(jobs.database(), job), std::back_inserter(fields));
  ReportWriter(jobs, job, write).Write(BreakDown(jobs.database(), job, fields));
}

}  // namespace dsec::runner
