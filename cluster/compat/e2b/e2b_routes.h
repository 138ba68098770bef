// The tables of E2B's routes that dsec serves. e2b_adapter.cc authenticates a request and looks its
// route up here. Each table has a .cc file of its own name.

#pragma once

#include <map>
#include <vector>

#include "cluster/compat/e2b/e2b_request.h"
#include "cluster/compat/e2b/templates/template_build_table.h"

namespace dsec::cluster::e2b {

// These need an API key.
std::vector<E2bRoute> SandboxRoutes();

// These are the routes of the daemon that E2B has in each sandbox, and need the sandbox's token.
std::vector<E2bRoute> ProcessRoutes();
std::vector<E2bRoute> FilesystemRoutes();
std::vector<E2bRoute> FileTransferRoutes();

// The routes for templates, with their state.
class TemplateRoutes {
 public:
  // The SDK sends no key with an upload. Its URL, which starts with this, holds a secret instead.
  static constexpr std::string_view kUploadPath = "/template-uploads/";

  // `is_secure` says whether the server's own address is an https one.
  TemplateRoutes(TemplateBuildSettings settings, bool is_secure)
      : builds_(std::move(settings)), is_secure_(is_secure) {}

  // These need an API key.
  std::vector<E2bRoute> Routes();
  HttpResponse AnswerUpload(SandboxService& service, const HttpRequest& request,
                            const std::function<void()>& on_authenticated);

 private:
  struct UploadPermit {
    Digest token;
    std::string hash;
    Deadline expiry;
  };

  HttpResponse RequestBuild(const E2bRequest& request);
  HttpResponse OfferUpload(const E2bRequest& request);
  HttpResponse StartBuild(const E2bRequest& request);
  HttpResponse DescribeBuild(const E2bRequest& request);
  HttpResponse ListTags(const E2bRequest& request);

  TemplateBuildTable builds_;
  bool is_secure_;
  std::map<Digest, UploadPermit> upload_permits_;  // By the digest of the URL's secret.
};

}  // namespace dsec::cluster::e2b
