// E2B's routes that build templates and look them up. A template is an image: its name is the
// image's name, and each of its tags and its build's id are versions of that name.

#include <fmt/format.h>

#include "cluster/compat/e2b/e2b_routes.h"
#include "cluster/compat/e2b/templates/template_name.h"
#include "envspec/store/image_store.h"

namespace dsec::cluster::e2b {
namespace {

constexpr size_t kMostUploadPermits = 65536;
constexpr Duration kUploadPermitLifetime = 1h;
constexpr size_t kMostTemplateTags = 64;

struct E2bBuildRequest {
  std::string name;  // "name" or "name:tag".
  std::vector<std::string> tags;
  std::optional<double> cpus;
  std::optional<uint32_t> memory_mb;
  std::optional<uint32_t> disk_mb;

  static void Fields(auto& self, auto&& field) {
    field("name", self.name);
    field("alias", self.name);
    field("tags", self.tags);
    field("cpuCount", self.cpus);
    field("memoryMB", self.memory_mb);
    field("minFreeDiskMb", self.disk_mb);
  }
};

Json DescribeLogLine(const TemplateBuild::LogLine& line) {
  return {{"timestamp", FormatTimestamp(line.time)},
          {"level", line.progress.is_error ? "error" : "info"},
          {"message", line.progress.message},
          {"step", line.progress.step}};
}

HttpResponse FindTemplateAlias(const E2bRequest& request) {
  const std::string& reference = request.parameters.at(0);
  request.service.FindImage(request.token, reference);
  return JsonResponse(
      200, {{"templateID", reference.substr(0, reference.find(':'))}, {"public", false}});
}

}  // namespace

std::vector<E2bRoute> TemplateRoutes::Routes() {
  const auto own = [this](auto method) { return std::bind_front(method, this); };
  return {{"POST", "/v3/templates", own(&TemplateRoutes::RequestBuild)},
          {"GET", "/templates/aliases/{}", FindTemplateAlias},
          {"GET", "/templates/{}/files/{}", own(&TemplateRoutes::OfferUpload)},
          {"POST", "/v2/templates/{}/builds/{}", own(&TemplateRoutes::StartBuild)},
          {"GET", "/templates/{}/builds/{}/status", own(&TemplateRoutes::DescribeBuild)},
          {"GET", "/templates/{}/tags", own(&TemplateRoutes::ListTags)}};
}

HttpResponse TemplateRoutes::RequestBuild(const E2bRequest& request) {
  request.service.RequireMayBuild(request.token);
  const std::string text = request.ReadBody();
  RefuseOtherKeys(ParseJson(text),
                  {"name", "alias", "tags", "cpuCount", "memoryMB", "minFreeDiskMb"});
  const auto body = ParseMessage<E2bBuildRequest>(text);
  const envspec::ImageName name = envspec::ImageName::Parse(body.name);
  TemplateJob job{.name = name.name, .tags = body.tags, .runtime = Runtime{.cpus = body.cpus}};
  if (!name.version.empty()) job.tags.push_back(name.version);
  if (job.tags.empty()) job.tags.emplace_back(kDefaultTemplateTag);
  if (job.tags.size() > kMostTemplateTags)
    throw Error(Code::kTooLarge, "the build has too many tags");
  for (const std::string& tag : job.tags) envspec::ImageName::Validate(tag);
  if (body.memory_mb) job.runtime.memory = MiB(*body.memory_mb);
  if (body.disk_mb) job.runtime.disk = std::max(MiB(*body.disk_mb), ResourceLimits().disk);
  ResourceLimits::Of(job.runtime);
  const TemplateBuild& build =
      builds_.Add(request.service.ProjectKeyOf(request.token), std::move(job));
  return JsonResponse(202, {{"templateID", name.name},
                            {"buildID", build.job.build_id},
                            {"public", false},
                            {"names", Json::array({name.name})},
                            {"aliases", Json::array({name.name})},
                            {"tags", build.job.tags}});
}

HttpResponse TemplateRoutes::OfferUpload(const E2bRequest& request) {
  request.service.RequireMayBuild(request.token);
  const std::string& hash = request.parameters.at(1);
  const bool is_present =
      builds_.FolderOf(request.service.ProjectKeyOf(request.token)).HasUpload(hash);
  std::erase_if(upload_permits_,
                [](const auto& permit) { return permit.second.expiry < Clock::now(); });
  if (upload_permits_.size() >= kMostUploadPermits)
    throw Error(Code::kBusy, "too many uploads are pending");
  const std::string secret = RandomHex(48);
  upload_permits_[DigestOf(secret)] = {request.token, hash, After(kUploadPermitLifetime)};
  const bool is_secure = is_secure_ || request.http.Header("x-forwarded-proto") == "https";
  const std::string url = fmt::format("{}://{}{}{}", is_secure ? "https" : "http",
                                      request.http.Header("host"), kUploadPath, secret);
  return JsonResponse(201, {{"present", is_present}, {"url", url}});
}

HttpResponse TemplateRoutes::AnswerUpload(SandboxService& service, const HttpRequest& request,
                                          const std::function<void()>& on_authenticated) {
  const auto permit = upload_permits_.extract(DigestOf(request.path().substr(kUploadPath.size())));
  if (!permit || permit.mapped().expiry < Clock::now() || request.method != "PUT") {
    throw Error(Code::kDenied, "this URL for an upload is wrong, used or expired");
  }
  service.RequireMayBuild(permit.mapped().token);
  on_authenticated();
  builds_.FolderOf(service.ProjectKeyOf(permit.mapped().token))
      .SaveUpload(permit.mapped().hash, request.read_body);
  return {};
}

HttpResponse TemplateRoutes::StartBuild(const E2bRequest& request) {
  request.service.RequireMayBuild(request.token);
  auto definition = ParseMessage<TemplateDefinition>(request.ReadBody());
  if (definition.login && definition.login->type != "registry") {
    ThrowNotServed(fmt::format("login for '{:.20}' registries: give a user name and a password",
                               definition.login->type));
  }
  builds_.Start(builds_.Find(request.service.ProjectKeyOf(request.token), request.parameters.at(1)),
                std::move(definition), request.http.Header("x-api-key"));
  return {.status = 202};
}

HttpResponse TemplateRoutes::DescribeBuild(const E2bRequest& request) {
  request.service.RequireMayBuild(request.token);
  const auto build =
      builds_.Find(request.service.ProjectKeyOf(request.token), request.parameters.at(1));
  Json lines = Json::array();
  for (size_t i = ParseNumber<size_t>(request.Query("logsOffset")).value_or(0);
       i < build->log.size(); ++i) {
    lines.push_back(DescribeLogLine(build->log[i]));
  }
  Json body = {{"templateID", build->job.name},
               {"buildID", build->job.build_id},
               {"status", std::string(NameOf(build->state))},
               {"logs", Json::array()},
               {"logEntries", std::move(lines)}};
  if (build->state == TemplateBuildState::kError) {
    body["reason"] = {{"message", build->failure.message}, {"step", build->failure.step}};
  }
  return JsonResponse(200, body);
}

HttpResponse TemplateRoutes::ListTags(const E2bRequest& request) {
  const std::string name = envspec::ImageName::Parse(request.parameters.at(0)).name;
  request.service.FindImage(request.token, name);
  Json tags = Json::array();
  for (const TemplateTag& tag :
       builds_.FolderOf(request.service.ProjectKeyOf(request.token)).TagsOf(name)) {
    // The image may have been removed since.
    if (!Succeeds([&] { request.service.FindImage(request.token, name + ":" + tag.build_id); }))
      continue;
    tags.push_back(
        {{"tag", tag.tag}, {"buildID", tag.build_id}, {"createdAt", FormatTimestamp(tag.created)}});
  }
  return JsonResponse(200, tags);
}

}  // namespace dsec::cluster::e2b
