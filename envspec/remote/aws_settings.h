// Finds the region, the endpoint and the credentials for S3 where AWS's own programs look for
// them. The store in S3 uses it. Calls block.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/process/child_process.h"

namespace dsec::envspec {

struct AwsCredentials {
  std::string id;
  std::string secret;
  std::string session_token;
  std::optional<double> expires;  // Seconds since 1970.
};

class AwsSettings {
 public:
  // Reads the chosen profile from the files that `variables` name, or from those in ~/.aws.
  explicit AwsSettings(Environment variables);

  [[nodiscard]] std::string Region() const;
  // The URL of a server that takes the place of AWS's `service`, such as "S3". Empty for none.
  [[nodiscard]] std::string Endpoint(const std::string& service) const;
  // Certificate authorities in PEM that replace the host's. Empty for none.
  [[nodiscard]] std::string Authorities() const;
  // Tries the variables, a web identity, the profile, the container's endpoint and the machine's
  // role, in that order. Without any, requests are anonymous.
  [[nodiscard]] std::optional<AwsCredentials> FindCredentials() const;

 private:
  [[nodiscard]] std::string Variable(const std::string& name) const;
  // The variable, or else the key of the profile.
  [[nodiscard]] std::string Setting(const std::string& variable, const std::string& key) const;
  [[nodiscard]] std::optional<AwsCredentials> FromWebIdentity() const;
  [[nodiscard]] std::optional<AwsCredentials> FromProfile() const;
  [[nodiscard]] std::optional<AwsCredentials> FromContainer() const;
  [[nodiscard]] std::optional<AwsCredentials> FromMachineRole() const;

  Environment variables_;
  std::map<std::string, std::string> profile_;
};

// The keys of one section of an INI file, such as "profile work". Nested keys are left out.
std::map<std::string, std::string> ReadIniSection(std::string_view text, std::string_view section);

}  // namespace dsec::envspec
