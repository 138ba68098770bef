#include "cluster/kubernetes/pod_lease.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cluster/kubernetes/api_values.h"

namespace dsec::cluster {
namespace {

constexpr const char* kLeaseLabel = "dsec-lease";
// The Job records its Secret's uid, so that a gateway needs no permission to read Secrets.
constexpr const char* kSecretUidAnnotation = "dsec-secret-uid";

// A Job has the condition FailureTarget, and then Failed, once its deadline has passed.
bool HasExpired(const Json& job) {
  return !ValueAt(job, "/metadata/deletionTimestamp").is_null() ||
         std::ranges::any_of(ValueAt(job, "/status/conditions"), [](const Json& condition) {
           return TextAt(condition, "/type").starts_with("Fail");
         });
}

}  // namespace

PodLease::PodLease(KubernetesClient& client, PodLeaseOptions options)
    : client_(client), options_(std::move(options)) {
  options_.labels[kLeaseLabel] = options_.identity;
  renewing_.Spawn([this] {
    for (;;) {
      SleepFor(RenewalInterval());
      BestEffort("renew the lease without which Kubernetes deletes the nodes' pods",
                 [&] { Renew(); });
    }
  });
}

Duration PodLease::RenewalInterval() const {
  return std::clamp<Duration>(options_.lifetime / 4, 1s, 30s);
}

// Kubernetes's times are whole seconds, so the age may be one too low.
int64_t PodLease::DeadlineForAge(double age) const {
  return std::llround(std::ceil(age + Seconds(options_.lifetime + RenewalInterval()))) + 1;
}

void PodLease::TakeOverIfPresent() {
  const std::string selector =
      std::string("labelSelector=") + kLeaseLabel + "=" + options_.identity;
  for (const Json& job : client_.List(kBatchJobs, selector)) {
    const std::string uid =
        TextAt(job, std::string("/metadata/annotations/") + kSecretUidAnnotation);
    if (held_ || uid.empty() || HasExpired(job)) continue;
    held_ = {TextAt(job, "/metadata/name"), uid};
    created_ = TimeAt(job, "/metadata/creationTimestamp").value_or(client_.server_time());
    clocks_ = {client_.server_time(), Clock::now()};
    Renew();
  }
}

PodLease::Secret PodLease::Hold() {
  Renew();  // A pod whose owner has gone would be deleted at once.
  if (!held_) Create();
  return held_.value();
}

// If this fails halfway, what it has created expires.
void PodLease::Create() {
  const Json unused_pod = {
      {"restartPolicy", "Never"},
      {"containers", Json::array({{{"name", "unused"}, {"image", options_.image}}})}};
  const Json job = client_.Create(
      kBatchJobs, {{"apiVersion", "batch/v1"},
                   {"kind", "Job"},
                   {"metadata", {{"generateName", "dsec-lease-"}, {"labels", options_.labels}}},
                   {"spec",
                    {{"parallelism", 0},
                     {"activeDeadlineSeconds", DeadlineForAge(0)},
                     {"ttlSecondsAfterFinished", 0},
                     {"template", {{"spec", unused_pod}}}}}});
  clocks_ = {client_.server_time(), Clock::now()};
  created_ = TimeAt(job, "/metadata/creationTimestamp").value_or(client_.server_time());
  const std::string name = TextAt(job, "/metadata/name");
  const Json owner = {{"apiVersion", "batch/v1"},
                      {"kind", "Job"},
                      {"name", name},
                      {"uid", TextAt(job, "/metadata/uid")}};
  const Json metadata = {
      {"name", name}, {"labels", options_.labels}, {"ownerReferences", Json::array({owner})}};
  const Json secret = client_.Create(kSecrets, {{"apiVersion", "v1"},
                                                {"kind", "Secret"},
                                                {"metadata", metadata},
                                                {"immutable", true},
                                                {"data", options_.secret_data}});
  const std::string uid = TextAt(secret, "/metadata/uid");
  client_.Patch(kBatchJobs, name, {{"metadata", {{"annotations", {{kSecretUidAnnotation, uid}}}}}});
  held_ = {name, uid};
}

void PodLease::Renew() {
  if (!held_) return;
  const std::string name = held_->name;
  const double age = clocks_.first + Seconds(Clock::now() - clocks_.second) - created_;
  try {
    const Json job = client_.Patch(kBatchJobs, name,
                                   {{"spec", {{"activeDeadlineSeconds", DeadlineForAge(age)}}}});
    clocks_ = {client_.server_time(), Clock::now()};
    if (!HasExpired(job)) return;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
  }
  if (!held_ || held_->name != name) return;  // Another fiber has replaced the lease meanwhile.
  LogWarning("the lease " + name + " has expired or was deleted, so its pods are being deleted");
  held_.reset();
}

void PodLease::Release() {
  if (const auto held = std::exchange(held_, std::nullopt)) client_.Delete(kBatchJobs, held->name);
}

}  // namespace dsec::cluster
