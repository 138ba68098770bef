#include "cluster/kubernetes/pod_log_collector.h"

#include <fcntl.h>

#include <algorithm>

#include "cluster/kubernetes/node_pod.h"

namespace dsec::cluster {
namespace {

constexpr Duration kPauseAfterLogFailure = 1min;

// Each request gets the log from its start, and so writes the same bytes over those in `file`. If
// the start differs, the kubelet has rotated the log, and `file` is rotated too.
Fd OpenLogCopy(const Path& file, std::string_view start) {
  std::string stored(start.size(), '\0');
  if (exists(file)) {
    stored.resize(ReadAt(Open(file, O_RDONLY).get(), 0, stored));
    if (!start.starts_with(stored)) rename(file, Path(file).replace_extension(".1.log"));
  }
  return Open(file, O_WRONLY | O_CREAT);
}

}  // namespace

PodLogCollector::PodLogCollector(KubernetesClient& client, Path folder)
    : client_(client), folder_(std::move(folder)) {
  MakeFolders(folder_);
}

bool PodLogCollector::Copy(const std::string& pod, KubernetesClient::LogEnd end) {
  return BestEffort("copy the log of the pod " + pod, [&] {
    Fd file;
    client_.ReadLog(pod, kNodeContainerName, end, [&](std::string_view text) {
      if (!file) file = OpenLogCopy(folder_ / (pod + ".log"), text);
      WriteAll(file.get(), text);
    });
  });
}

void PodLogCollector::Follow(const std::string& pod) {
  if (!followed_.insert(pod).second) return;
  following_.Spawn([this, pod] {
    if (!Copy(pod, KubernetesClient::LogEnd::kWhenContainerExits)) SleepFor(kPauseAfterLogFailure);
    followed_.erase(pod);
  });
}

void PodLogCollector::Finish(const std::string& pod, const std::string& reason) {
  if (!followed_.contains(pod)) Copy(pod, KubernetesClient::LogEnd::kNow);
  BestEffort("record why a pod ended", [&] { WriteFile(OutputOf(pod), reason + "\n", 0600); });
}

void PodLogCollector::RemoveOldLogs(const std::set<std::string>& running, size_t kept) const {
  std::map<std::string, std::vector<Path>> files_of_ended_pods;
  for (const std::string& name : ListFolder(folder_)) {
    const std::string pod = name.substr(0, name.find('.'));
    if (pod.starts_with(kNodePodPrefix) && !running.contains(pod)) {
      files_of_ended_pods[pod].push_back(folder_ / name);
    }
  }
  std::multimap<std::filesystem::file_time_type, std::vector<Path>> by_age;
  for (const auto& [pod, files] : files_of_ended_pods) {
    by_age.emplace(last_write_time(files.back()), files);
  }
  for (; by_age.size() > kept; by_age.erase(by_age.begin())) {
    for (const Path& file : by_age.begin()->second) RemoveTree(file);
  }
}

}  // namespace dsec::cluster
